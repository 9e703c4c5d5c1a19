package io.tensorferry.services;

import static io.tensorferry.services.ServerRig.LONG;
import static io.tensorferry.services.ServerRig.failure;
import static io.tensorferry.services.ServerRig.values;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.javadsl.Behaviors;
import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.services.ServerRig.Held;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class DrainTest {
  private static final ActorTestKit KIT = ActorTestKit.create();

  private final ServerRig rig = new ServerRig(KIT.system());

  @AfterEach
  void checkForLeaks() {
    rig.close();
  }

  @AfterAll
  static void stop() {
    KIT.shutdownTestKit();
  }

  @Test
  void aServiceClientIsToldFirstAndServedUntilItCloses() throws Exception {
    ServiceServer server = rig.start(rig.with(rig.held()));
    AsyncChannel client = asServiceClient(server);
    var before = rig.ask(client, 1);
    Held running = rig.next();

    CompletableFuture<Void> drained = server.drain(LONG);
    assertThat(server.isReady()).isFalse();
    awaitNotice(client);
    var onItsWay = rig.ask(client, 2);
    running.echo();
    rig.next().echo();
    assertThat(values(before)).containsExactly(1);
    assertThat(values(onItsWay)).containsExactly(2);
    assertThat(drained).isNotDone();
    var unused = client.close();
    drained.join();
    rig.with(rig.held()).listen(server.endpoint()).join().close();
  }

  @Test
  void aPlainAskerIsAnsweredAndThenClosed() throws Exception {
    ServiceServer server = rig.start(rig.with(rig.held()));
    AsyncChannel channel = rig.connect(server);
    var before = rig.ask(channel, 1);
    Held running = rig.next();
    CompletableFuture<Void> drained = server.drain(LONG);
    failure(rig.ask(channel, 2), Code.UNAVAILABLE);
    running.echo();
    assertThat(values(before)).containsExactly(1);
    assertThat(channel.receive().toCompletableFuture().join()).isEmpty();
    drained.join();
  }

  @Test
  void atItsTimeoutItRefusesWhatWaitsAndInterruptsWhatRuns() throws Exception {
    CountDownLatch started = new CountDownLatch(1);
    CountDownLatch interrupted = new CountDownLatch(1);
    ServiceMethod stuck =
        ServiceMethod.blocking(
            request -> {
              started.countDown();
              try {
                new CountDownLatch(1).await();
              } catch (InterruptedException e) {
                assertThat(request.isOpen()).isTrue();
                interrupted.countDown();
              }
              return rig.message(1);
            });
    ServiceServer server = rig.start(rig.with(stuck));
    AsyncChannel client = asServiceClient(server);
    var running = rig.ask(client, 1);
    var queued = rig.ask(client, 2);
    started.await();
    rig.flush(client);
    var unused = server.drain(LONG);
    server.drain(Duration.ZERO).join();
    interrupted.await();
    failure(running, Code.INTERNAL);
    assertThatThrownBy(queued::join).hasCauseInstanceOf(RequestFailedException.class);
    assertThat(rig.count("unavailable")).isEqualTo(1);
  }

  @Test
  void aCoordinatedShutdownDrains() throws Exception {
    Config patient =
        ConfigFactory.parseString(
            "akka.coordinated-shutdown.phases.service-requests-done.timeout = 2m");
    ActorSystem<Void> system = ActorSystem.create(Behaviors.empty(), "drains", patient);
    ServiceServer server =
        ServiceServer.builder(system).method(rig.held()).listen(ServerRig.ANY).join();
    AsyncChannel client = asServiceClient(server);
    var running = rig.ask(client, 1);
    var queued = rig.ask(client, 2);
    rig.flush(client);
    system.terminate();
    awaitNotice(client);
    rig.next().echo();
    rig.next().echo();
    assertThat(values(running)).containsExactly(1);
    assertThat(values(queued)).containsExactly(2);
    var unused = client.close();
    system.getWhenTerminated().toCompletableFuture().join();
    assertThat(server.whenClosed()).succeedsWithin(LONG);
  }

  @Test
  void aRollingRestartFailsNoCallAndRunsNoneTwice() {
    AtomicInteger runs = new AtomicInteger();
    ServiceServer.Builder builder =
        rig.with(
            ServiceMethod.blocking(
                request -> {
                  runs.incrementAndGet();
                  return request;
                }));
    List<ServiceServer> servers =
        new ArrayList<>(Stream.generate(() -> rig.start(builder)).limit(3).toList());
    int calls = 0;
    try (ServiceClient client = ServiceClient.create(KIT.system(), Replicas.of())) {
      for (int restart = 0; restart < 6; restart++) {
        client.setReplicas(servers.stream().map(ServiceServer::endpoint).toList());
        CompletableFuture<Void> drained = null;
        for (int round = 0; drained == null || !drained.isDone(); round++) {
          var open =
              IntStream.range(0, 30).mapToObj(i -> client.call(rig.message(i), LONG)).toList();
          drained = round == 3 ? servers.remove(0).drain(LONG) : drained;
          for (int i = 0; i < open.size(); i++, calls++) {
            assertThat(values(open.get(i))).containsExactly(i);
          }
        }
        servers.add(rig.start(builder));
      }
    }
    assertThat(runs).hasValue(calls);
  }

  private AsyncChannel asServiceClient(ServiceServer server) {
    ChannelSettings settings = Tensorferry.get(KIT.system()).settings();
    return rig.connect(server, settings.withMetadata(Map.of(ServiceKeys.SERVICE, "")));
  }

  private static void awaitNotice(AsyncChannel client) {
    try (TensorMessage notice = client.receive().toCompletableFuture().join().orElseThrow()) {
      assertThat(notice.metadata()).containsKey(ServiceKeys.DRAINING);
    }
  }
}
