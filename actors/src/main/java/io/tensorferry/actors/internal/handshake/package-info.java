/**
 * The rounds that build the matrix of queue pairs. Not for users.
 *
 * <p>May use: {@code io.tensorferry.actors.internal.fabric}, {@code
 * io.tensorferry.actors.internal.bootstrap}, {@code io.tensorferry.actors.internal.security},
 * {@code io.tensorferry.actors.internal.scope}, {@code io.tensorferry.actors.internal.config},
 * {@code io.tensorferry.actors.internal.loop}, {@code io.tensorferry.actors.CloseReason.Kind},
 * {@code io.tensorferry.actors.ReceiveMode}.
 */
@NullMarked
package io.tensorferry.actors.internal.handshake;

import org.jspecify.annotations.NullMarked;
