/**
 * Requests, replies and records, as conventions in a message's metadata. Not for users.
 *
 * <p>May use: {@code io.tensorferry.actors.internal.loop}.
 */
@NullMarked
package io.tensorferry.actors.internal.requests;

import org.jspecify.annotations.NullMarked;
