package io.tensorferry.examples.embeddings;

import static io.tensorferry.examples.Programs.check;

import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.Objects;

/**
 * Answers one client: a message of {@code ids} gets a message of {@code rows}. A bad request makes
 * this actor fail, which closes its channel and no other.
 */
final class Lookups {
  private static final int MAX_IDS = 1024;

  private final Tensorferry ferry;
  private final Table table;

  private Lookups(Tensorferry ferry, Table table) {
    this.ferry = ferry;
    this.table = table;
  }

  static Behavior<Channel.Event> create(Table table) {
    return Behaviors.setup(
        context -> new Lookups(Tensorferry.get(context.getSystem()), table).serving());
  }

  private Behavior<Channel.Event> serving() {
    return Behaviors.receive(Channel.Event.class)
        .onMessage(Channel.Received.class, this::onLookup)
        // Only a reply that failed is answered here, as when the client has stopped reading.
        .onMessage(Channel.Answer.class, failed -> Behaviors.stopped())
        .onMessage(Channel.Closed.class, closed -> Behaviors.stopped())
        .build();
  }

  private Behavior<Channel.Event> onLookup(Channel.Received received) {
    try (TensorMessage request = received.message()) {
      IntBuffer ids = request.tensor("ids").ints();
      check(ids.remaining() <= MAX_IDS, "too many ids");
      try (Tensor rows = ferry.allocate(DType.F32, ids.remaining(), Table.WIDTH)) {
        FloatBuffer target = rows.floats();
        while (ids.hasRemaining()) {
          table.copyRow(Objects.checkIndex(ids.get(), Table.ROWS), target);
        }
        received.channel().tell(Channel.send(TensorMessage.of("rows", rows)));
      }
    }
    return Behaviors.same();
  }
}
