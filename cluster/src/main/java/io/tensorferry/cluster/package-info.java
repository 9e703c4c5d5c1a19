/**
 * Channels between Akka Cluster members, {@link io.tensorferry.cluster.TensorRef} and broadcast.
 * Start from {@link io.tensorferry.cluster.TensorCluster}.
 *
 * <p>May use: {@code io.tensorferry.cluster.internal.members}, {@code
 * io.tensorferry.cluster.internal.fetch}, {@code io.tensorferry.cluster.internal.broadcast}.
 */
@NullMarked
package io.tensorferry.cluster;

import org.jspecify.annotations.NullMarked;
