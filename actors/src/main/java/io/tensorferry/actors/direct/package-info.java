/**
 * Tensor channels outside actors. {@link io.tensorferry.actors.direct.AsyncChannel} answers with
 * stages, in an actor system that you have. {@link
 * io.tensorferry.actors.direct.BlockingTensorferry} brings its own, for a plain {@code main}.
 *
 * <p>May use: {@code io.tensorferry.actors}, {@code io.tensorferry.actors.internal.akka}, {@code
 * io.tensorferry.actors.internal.scope}, {@code io.tensorferry.actors.internal.config}.
 */
@NullMarked
package io.tensorferry.actors.direct;

import org.jspecify.annotations.NullMarked;
