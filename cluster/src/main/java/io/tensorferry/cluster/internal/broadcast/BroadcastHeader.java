package io.tensorferry.cluster.internal.broadcast;

import static java.util.stream.Collectors.joining;

import akka.actor.Address;
import io.tensorferry.cluster.internal.members.Fields;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.DescriptorCodec;
import io.tensorferry.protocol.internal.Limits;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.Map;

/**
 * What one member knows of a broadcast, all but its bytes.
 *
 * @param route the members after this one, in the chain's order
 */
record BroadcastHeader(
    String id,
    String topic,
    Address source,
    Descriptor layout,
    List<Address> route,
    long deadlineNs) {

  /** Reads an {@link Step#OPEN}. Throws if a field is missing or bad. */
  static BroadcastHeader from(TensorMessage open) {
    Fields fields = new Fields(open.metadata());
    ByteBuffer view = open.tensor("layout").bytes();
    if (view.remaining() > Limits.MAX_DESCRIPTOR_BYTES) {
      throw new IllegalArgumentException("the layout is above the limit of a descriptor");
    }
    byte[] layout = new byte[view.remaining()];
    view.get(layout);
    return new BroadcastHeader(
        fields.text("id"),
        fields.text("topic"),
        fields.address("source"),
        DescriptorCodec.decode(layout, layout.length),
        fields.text("route").lines().map(Fields::parseAddress).toList(),
        System.nanoTime() + fields.duration("timeoutMs").toNanos());
  }

  /** For a member that is done, since a layout may take megabytes of the heap. */
  BroadcastHeader withoutLayout() {
    Descriptor none = new Descriptor(new String[0], new TensorSpec[0], Map.of());
    return new BroadcastHeader(id, topic, source, none, route, deadlineNs);
  }

  int rank() {
    return route.size();
  }

  /** Never zero, so that it can be a deadline. */
  Duration remaining() {
    return Duration.ofNanos(Math.max(1_000_000, deadlineNs - System.nanoTime()));
  }

  /** The {@link Step#OPEN} for the member at that place in the route. */
  TensorMessage openFor(int place, TensorPool pool) {
    String rest = route.stream().skip(place + 1L).map(Address::toString).collect(joining("\n"));
    Map<String, String> fields =
        Map.of(
            "topic",
            topic,
            "source",
            source.toString(),
            "route",
            rest,
            "timeoutMs",
            Fields.millis(remaining()));
    return Step.OPEN
        .message(id, rank(), fields)
        .add("layout", pool.copyOf(DescriptorCodec.encode(layout)))
        .build();
  }
}
