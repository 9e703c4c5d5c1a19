package io.tensorferry.examples.serving;

import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.Behaviors;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.testkit.LeakCheck;
import io.tensorferry.services.Replicas;
import io.tensorferry.services.ServerMetrics;
import io.tensorferry.services.ServiceCall;
import io.tensorferry.services.ServiceClient;
import io.tensorferry.services.ServiceMethod;
import io.tensorferry.services.ServiceServer;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** A server with a method of each form, as the manual shows it. */
class ServingTest {
  private static final Duration TIMEOUT = Duration.ofMinutes(1);

  private final ActorTestKit kit = ActorTestKit.create();
  private final ActorSystem<?> system = kit.system();
  private final TensorPool pool = Tensorferry.get(system).pool();

  record Count(ServiceCall call) {}

  @AfterEach
  void terminate() {
    kit.shutdownTestKit();
  }

  private TensorMessage predict(TensorMessage request) {
    float[] values = request.tensor("x").toFloatArray();
    for (int i = 0; i < values.length; i++) {
      values[i] *= 2;
    }
    return TensorMessage.of("y", pool.copyOf(values, request.tensor("x").shape()));
  }

  private Behavior<Count> counting(int calls) {
    return Behaviors.receiveMessage(
        count -> {
          count.call().reply(TensorMessage.of("y", pool.copyOf(new float[] {calls + 1})));
          return counting(calls + 1);
        });
  }

  @Test
  void eachMethodAnswers() throws Exception {
    ActorRef<Count> counter = kit.spawn(counting(0));
    ServiceServer server =
        ServiceServer.builder(system)
            .method(ServiceMethod.blocking(this::predict).batched(32, Duration.ofMillis(2)))
            .method("echo", ServiceMethod.async(CompletableFuture::completedFuture))
            .method("count", ServiceMethod.actor(counter, Count::new))
            .concurrency(2)
            .listen(Endpoint.parse("127.0.0.1:0"))
            .join();
    MeterRegistry registry = new SimpleMeterRegistry();
    new ServerMetrics(server).bindTo(registry);

    try (var leaks = LeakCheck.start(system);
        server;
        ServiceClient client = ServiceClient.create(system, Replicas.of(server.endpoint()))) {
      assertThat(call(client, "y")).containsExactly(42);
      assertThat(call(client.method("echo"), "x")).containsExactly(21);
      assertThat(call(client.method("count"), "y")).containsExactly(1);
    }
    var ok = registry.get("tensorferry.server.requests").tags("method", "echo", "outcome", "ok");
    assertThat(ok.functionCounter().count()).isEqualTo(1);
  }

  private float[] call(ServiceClient client, String output) throws Exception {
    TensorMessage request = TensorMessage.of("x", pool.copyOf(new float[] {21}));
    try (TensorMessage reply = client.callAndWait(request, TIMEOUT)) {
      return reply.tensor(output).toFloatArray();
    }
  }
}
