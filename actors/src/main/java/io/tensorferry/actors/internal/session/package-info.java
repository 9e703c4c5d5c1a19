/**
 * One channel, from its first state to its last answer. Not for users.
 *
 * <p>May use: {@code io.tensorferry.actors.internal.send}, {@code
 * io.tensorferry.actors.internal.receive}, {@code io.tensorferry.actors.internal.requests}, {@code
 * io.tensorferry.actors.internal.chunk}, {@code io.tensorferry.actors.internal.gpu}, {@code
 * io.tensorferry.actors.internal.handshake}, {@code io.tensorferry.actors.internal.fabric}, {@code
 * io.tensorferry.actors.internal.bootstrap}, {@code io.tensorferry.actors.internal.security},
 * {@code io.tensorferry.actors.internal.scope}, {@code io.tensorferry.actors.internal.stats},
 * {@code io.tensorferry.actors.internal.config}, {@code io.tensorferry.actors.internal.loop},
 * {@code io.tensorferry.actors.ChannelState}, {@code io.tensorferry.actors.CloseReason.Kind}.
 */
@NullMarked
package io.tensorferry.actors.internal.session;

import org.jspecify.annotations.NullMarked;
