/**
 * Holds messages for other members, answers their fetches, and fetches theirs. It uses Akka's
 * actors, addresses and timers.
 *
 * <p>May use: {@code io.tensorferry.cluster.internal.members}.
 */
@NullMarked
package io.tensorferry.cluster.internal.fetch;

import org.jspecify.annotations.NullMarked;
