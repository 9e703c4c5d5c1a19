/**
 * Waits, copies and routes on GPUs. Not for users.
 *
 * <p>May use: {@code io.tensorferry.actors.internal.fabric}, {@code
 * io.tensorferry.actors.internal.scope}, {@code io.tensorferry.actors.internal.config}, {@code
 * io.tensorferry.actors.internal.loop}, {@code io.tensorferry.actors.CloseReason.Kind}.
 */
@NullMarked
package io.tensorferry.actors.internal.gpu;

import org.jspecify.annotations.NullMarked;
