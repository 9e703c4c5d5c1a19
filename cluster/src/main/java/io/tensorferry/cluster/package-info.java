/**
 * Channels between Akka Cluster members, {@link io.tensorferry.cluster.TensorRef} and broadcast.
 * Start from {@link io.tensorferry.cluster.TensorCluster}.
 */
@NullMarked
package io.tensorferry.cluster;

import org.jspecify.annotations.NullMarked;
