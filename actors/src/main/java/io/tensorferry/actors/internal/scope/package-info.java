/**
 * What every part of one channel is handed, and the values that they share. Not for users.
 *
 * <p>May use: {@code io.tensorferry.actors.internal.config}, {@code
 * io.tensorferry.actors.internal.loop}, {@code io.tensorferry.actors.CloseReason.Kind}.
 */
@NullMarked
package io.tensorferry.actors.internal.scope;

import org.jspecify.annotations.NullMarked;
