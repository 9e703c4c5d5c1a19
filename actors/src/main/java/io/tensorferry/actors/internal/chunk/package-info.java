/**
 * A message's bytes as scatter lists. Not for users.
 *
 * <p>May use: {@code io.tensorferry.actors.internal.gpu}, {@code
 * io.tensorferry.actors.internal.fabric}, {@code io.tensorferry.actors.internal.scope}, {@code
 * io.tensorferry.actors.internal.config}, {@code io.tensorferry.actors.internal.loop}.
 */
@NullMarked
package io.tensorferry.actors.internal.chunk;

import org.jspecify.annotations.NullMarked;
