package io.tensorferry.examples.monitoring;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import akka.actor.typed.ActorSystem;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.TensorferryMetrics;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.actors.testkit.ChannelPair;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.TensorMessage;
import java.util.concurrent.CompletionStage;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** How a service exports meters and reports on one channel. */
class MonitoringTest {
  private final ActorTestKit kit = ActorTestKit.create();
  private final ActorSystem<?> system = kit.system();

  @AfterEach
  void terminate() {
    kit.shutdownTestKit();
  }

  static CompletionStage<String> report(AsyncChannel channel) {
    return channel.inspect().thenApply(MonitoringTest::describe);
  }

  static String describe(ChannelInfo info) {
    String waits = info.isWaitingForCredit() ? ", " + info.waitingBytes() + " held up" : "";
    return info.peer() + " over " + info.provider() + ": " + info.bytesSent() + " sent" + waits;
  }

  @Test
  void theMetersAndTheSnapshotAgree() throws Exception {
    MeterRegistry registry = new SimpleMeterRegistry();
    new TensorferryMetrics(system).bindTo(registry);

    var tcp = Tensorferry.get(system).settings().withProvider("tcp");
    try (var pair = ChannelPair.openAsync(system, tcp, tcp)) {
      pair.client().send(TensorMessage.of("x", Tensorferry.get(system).allocate(DType.F32, 25)));
      pair.server().receive().get(60, SECONDS).orElseThrow().close();
      assertThat(report(pair.client()).toCompletableFuture().get(60, SECONDS))
          .endsWith("over tcp: 100 sent");
      var sent = registry.get("tensorferry.bytes").tags("provider", "tcp", "direction", "send");
      assertThat(sent.functionCounter().count()).isEqualTo(100);
    }
  }
}
