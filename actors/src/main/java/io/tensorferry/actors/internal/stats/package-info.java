/**
 * Counts and samples, for snapshots, meters, the log and the flight recorder. Not for users.
 *
 * <p>May use: {@code io.tensorferry.actors.internal.loop}, {@code
 * io.tensorferry.actors.ChannelState}, {@code io.tensorferry.actors.CloseReason.Kind}, {@code
 * io.tensorferry.actors.Outcome}, {@code io.tensorferry.actors.CopyReason}.
 */
@NullMarked
package io.tensorferry.actors.internal.stats;

import org.jspecify.annotations.NullMarked;
