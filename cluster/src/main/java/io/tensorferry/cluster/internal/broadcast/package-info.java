/**
 * Passes a message along a chain of members, and goes round those that fail. It uses Akka's actors,
 * addresses and cluster events.
 *
 * <p>May use: {@code io.tensorferry.cluster.internal.members}.
 */
@NullMarked
package io.tensorferry.cluster.internal.broadcast;

import org.jspecify.annotations.NullMarked;
