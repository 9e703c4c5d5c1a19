/**
 * The first connection: dialling, accepting, and proving the secret. Not for users.
 *
 * <p>May use: {@code io.tensorferry.actors.internal.security}, {@code
 * io.tensorferry.actors.internal.scope}, {@code io.tensorferry.actors.internal.config}, {@code
 * io.tensorferry.actors.internal.loop}, {@code io.tensorferry.actors.CloseReason.Kind}, {@code
 * io.tensorferry.actors.Endpoint}.
 */
@NullMarked
package io.tensorferry.actors.internal.bootstrap;

import org.jspecify.annotations.NullMarked;
