package io.tensorferry.examples.embeddings;

import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import akka.actor.testkit.typed.javadsl.TestProbe;
import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.testkit.ChannelPair;
import io.tensorferry.actors.testkit.LeakCheck;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** How a service tests one of its handlers. */
class LookupsTest {
  private final ActorTestKit kit = ActorTestKit.create();
  private final Tensorferry ferry = Tensorferry.get(kit.system());

  @AfterEach
  void terminate() {
    kit.shutdownTestKit();
  }

  @Test
  void answersWithTheRowsAndLeaksNothing() {
    ActorRef<Channel.Event> lookups = kit.spawn(Lookups.create(new Table()));
    TestProbe<Channel.Event> client = kit.createTestProbe();
    try (var leaks = LeakCheck.start(kit.system());
        var pair = ChannelPair.open(kit.system(), client.ref(), lookups)) {
      Tensor ids = ferry.pool().copyOf(new int[] {7});
      pair.client().tell(Channel.send(TensorMessage.of("ids", ids)));
      try (TensorMessage reply = nextMessage(client)) {
        assertThat(reply.tensor("rows").floats().get(3)).isEqualTo(Table.valueAt(7, 3));
      }
    }
  }

  private static TensorMessage nextMessage(TestProbe<Channel.Event> handler) {
    while (true) {
      if (handler.receiveMessage(Duration.ofSeconds(60)) instanceof Channel.Received received) {
        return received.message();
      }
    }
  }
}
