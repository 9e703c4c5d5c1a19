/**
 * One member's settings, its view of the cluster, and its channels with the others. It uses Akka's
 * actors, addresses and cluster events.
 *
 * <p>May use: nothing else of this module.
 */
@NullMarked
package io.tensorferry.cluster.internal.members;

import org.jspecify.annotations.NullMarked;
