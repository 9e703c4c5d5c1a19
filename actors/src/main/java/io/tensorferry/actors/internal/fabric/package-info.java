/**
 * The matrix of queue pairs, and its buffers. Not for users.
 *
 * <p>May use: {@code io.tensorferry.actors.internal.scope}, {@code
 * io.tensorferry.actors.internal.config}, {@code io.tensorferry.actors.internal.loop}.
 */
@NullMarked
package io.tensorferry.actors.internal.fabric;

import org.jspecify.annotations.NullMarked;
