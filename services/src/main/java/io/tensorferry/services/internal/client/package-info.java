/**
 * Which replica gets a call, and when it is tried again. Not for users.
 *
 * <p>A {@link io.tensorferry.services.internal.client.Call} may take its router's lock under its
 * own, and never the other way round. No user's code runs under either.
 *
 * <p>May use: nothing else of this module.
 */
@NullMarked
package io.tensorferry.services.internal.client;

import org.jspecify.annotations.NullMarked;
