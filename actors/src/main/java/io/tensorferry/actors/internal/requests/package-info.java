/**
 * Requests, replies and records, as conventions in a message's metadata. Not for users.
 *
 * <p>May use: nothing else of this module.
 */
@NullMarked
package io.tensorferry.actors.internal.requests;

import org.jspecify.annotations.NullMarked;
