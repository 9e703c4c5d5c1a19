/**
 * A send, from its command to its answer. Not for users.
 *
 * <p>May use: {@code io.tensorferry.actors.internal.requests}, {@code
 * io.tensorferry.actors.internal.chunk}, {@code io.tensorferry.actors.internal.gpu}, {@code
 * io.tensorferry.actors.internal.fabric}, {@code io.tensorferry.actors.internal.scope}, {@code
 * io.tensorferry.actors.internal.stats}, {@code io.tensorferry.actors.internal.config}, {@code
 * io.tensorferry.actors.internal.loop}, {@code io.tensorferry.actors.CloseReason.Kind}, {@code
 * io.tensorferry.actors.Outcome}, {@code io.tensorferry.actors.CopyReason}.
 */
@NullMarked
package io.tensorferry.actors.internal.send;

import org.jspecify.annotations.NullMarked;
