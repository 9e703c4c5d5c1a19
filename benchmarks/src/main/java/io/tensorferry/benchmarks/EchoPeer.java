package io.tensorferry.benchmarks;

import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Requests;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.nio.LongBuffer;

/** The JVM of {@code benchmarks/python/run}. It prints its address, and echoes as work.py does. */
final class EchoPeer {
  private final TensorPool pool;
  private long number;

  private EchoPeer(TensorPool pool) {
    this.pool = pool;
  }

  public static void main(String[] arguments) {
    Node node = new Node("auto");
    EchoPeer echo = new EchoPeer(node.ferry.pool());
    var handler = node.spawnOnLoop(Behaviors.receiveMessage(echo::onEvent));
    var listener = node.ferry.listen(Endpoint.of("127.0.0.1", 0), handler);
    System.out.println(listener.toCompletableFuture().join().endpoint());
  }

  private Behavior<Channel.Event> onEvent(Channel.Event event) {
    if (event instanceof Channel.Received received) {
      try (TensorMessage request = received.message()) {
        event.channel().tell(Channel.send(answer(request)));
      }
    }
    return Behaviors.same();
  }

  private TensorMessage answer(TensorMessage request) {
    String name = request.tensors().keySet().iterator().next();
    boolean onlyEnds = name.equals("given");
    LongBuffer in = request.tensor(name).longs();
    int last = in.capacity() - 1;
    number++;
    if (!(onlyEnds
        ? in.get(0) == number && in.get(last) == number
        : FreshWords.areIn(in, number))) {
      return Requests.fail(request, "message " + number + " arrived with the wrong contents");
    }
    Tensor out = pool.allocateUninitialized(request.tensor(name).spec());
    number++;
    if (onlyEnds) {
      out.longs().put(0, number).put(last, number);
    } else {
      FreshWords.write(out.longs(), number);
    }
    return Requests.reply(request, TensorMessage.of(name, out));
  }
}
