package io.tensorferry.cluster.internal.broadcast;

import akka.actor.Address;
import java.util.Map;
import java.util.Set;

/**
 * How a broadcast ended: who has the message, and why the others have not, in the chain's order.
 */
public record BroadcastResult(
    Set<Address> delivered, Map<Address, String> failed, long bytesSent) {}
