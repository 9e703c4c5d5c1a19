package io.tensorferry.examples.embeddings;

import static io.tensorferry.examples.Programs.check;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.nio.FloatBuffer;
import java.util.Map;
import java.util.Random;

/** Asks for random rows, one look-up after another, and checks every value. */
final class Client {
  private static final int LOOKUPS = 20;
  private static final int MAX_IDS = 256;

  private final Tensorferry ferry;
  private final ActorRef<Channel.Command> channel;
  private final Random random;
  private int[] ids = {};
  private int checked;

  private Client(ActorContext<Channel.Event> context, Endpoint server, String tenant, int seed) {
    ferry = Tensorferry.get(context.getSystem());
    ChannelSettings settings = ferry.settings().withMetadata(Map.of("tenant", tenant));
    channel = ferry.connect(server, context.getSelf(), settings);
    random = new Random(seed);
  }

  /** How a client ended. */
  record Report(Channel.Closed closed, int checked) {}

  static Behavior<Channel.Event> create(
      Endpoint server, String tenant, int seed, ActorRef<Report> reportTo) {
    return Behaviors.setup(context -> new Client(context, server, tenant, seed).start(reportTo));
  }

  private Behavior<Channel.Event> start(ActorRef<Report> reportTo) {
    ask();
    return Behaviors.receive(Channel.Event.class)
        .onMessage(Channel.Received.class, this::onRows)
        .onMessage(
            Channel.Closed.class,
            closed -> Behaviors.stopped(() -> reportTo.tell(new Report(closed, checked))))
        .build();
  }

  private void ask() {
    ids = random.ints(1 + random.nextInt(MAX_IDS), 0, Table.ROWS).toArray();
    channel.tell(Channel.send(TensorMessage.of("ids", ferry.pool().copyOf(ids))));
  }

  private Behavior<Channel.Event> onRows(Channel.Received received) {
    try (TensorMessage reply = received.message()) {
      Tensor rows = reply.tensor("rows");
      check(rows.spec().equals(TensorSpec.of(DType.F32, ids.length, Table.WIDTH)), "wrong shape");
      FloatBuffer values = rows.floats();
      for (int id : ids) {
        for (int column = 0; column < Table.WIDTH; column++) {
          check(Float.compare(values.get(), Table.valueAt(id, column)) == 0, "wrong value");
        }
      }
    }
    if (++checked < LOOKUPS) {
      ask();
    } else {
      channel.tell(Channel.close());
    }
    return Behaviors.same();
  }
}
