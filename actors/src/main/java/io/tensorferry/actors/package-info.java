/**
 * Tensor channels for Akka Typed. Start at {@link io.tensorferry.actors.Tensorferry}; {@link
 * io.tensorferry.actors.Channel} has the commands and events.
 *
 * <p>May use: {@code io.tensorferry.actors.internal.akka}, {@code
 * io.tensorferry.actors.internal.host}, {@code io.tensorferry.actors.internal.session}, {@code
 * io.tensorferry.actors.internal.send}, {@code io.tensorferry.actors.internal.receive}, {@code
 * io.tensorferry.actors.internal.requests}, {@code io.tensorferry.actors.internal.gpu}, {@code
 * io.tensorferry.actors.internal.handshake}, {@code io.tensorferry.actors.internal.fabric}, {@code
 * io.tensorferry.actors.internal.bootstrap}, {@code io.tensorferry.actors.internal.security},
 * {@code io.tensorferry.actors.internal.scope}, {@code io.tensorferry.actors.internal.stats},
 * {@code io.tensorferry.actors.internal.config}, {@code io.tensorferry.actors.internal.loop}.
 */
@NullMarked
package io.tensorferry.actors;

import org.jspecify.annotations.NullMarked;
