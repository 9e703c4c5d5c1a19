package io.tensorferry.services;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import akka.actor.testkit.typed.javadsl.TestProbe;
import com.typesafe.config.ConfigFactory;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.TensorferryMetrics;
import io.tensorferry.protocol.DType;
import io.tensorferry.services.ScriptedReplica.Act;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The client against replicas that misbehave, over real channels. */
class ServiceClientTest {
  private static final Duration LONG = Duration.ofSeconds(50);
  private static final int LARGE = 1 << 16;

  private final ActorTestKit kit =
      ActorTestKit.create(
          ConfigFactory.parseString(
                  "akka.actor.testkit.typed { single-expect-default = 60s, system-shutdown-default = 60s }")
              .withFallback(ConfigFactory.load()));
  private final Tensorferry ferry = Tensorferry.get(kit.system());
  private final TestProbe<CallResult> probe = kit.createTestProbe();
  private final MeterRegistry meters = new SimpleMeterRegistry();
  private final ScriptedReplica a = new ScriptedReplica(kit.system());
  private final ScriptedReplica b = new ScriptedReplica(kit.system());
  private ChannelSettings settings = ferry.settings();
  private ServiceClient client;

  @AfterEach
  void nothingHasLeaked() throws Exception {
    try {
      client.close();
      get(client.whenClosed());
      eventually(
          () -> {
            Stream.of(a, b).forEach(each -> each.held.forEach(held -> held.message().close()));
            assertThat(ferry.pool().bytesInUse()).isZero();
          });
    } finally {
      kit.shutdownTestKit();
    }
  }

  @Test
  void aCallGoesToTheReplicaWithTheFewestOpenCalls() throws Exception {
    connect(a.always(Act.HOLD), b.always(Act.HOLD));
    var calls = IntStream.range(0, 6).mapToObj(i -> client.call(request(1, 1), LONG)).toList();
    for (int i = 0; i < 3; i++) {
      b.answer(b.nextHeld());
    }
    eventually(() -> assertThat(calls).filteredOn(CompletableFuture::isDone).hasSize(3));
    b.always(Act.ANSWER);
    for (int i = 0; i < 5; i++) {
      assertThat(value(client.callAndWait(request(1, i), LONG))).isEqualTo(-i);
    }
    for (int i = 0; i < 3; i++) {
      a.answer(a.nextHeld());
    }

    for (var call : calls) {
      assertThat(value(get(call))).isEqualTo(-1);
    }
    assertThat(a.arrivals).hasValue(3);
    assertThat(meters.get("tensorferry.client.latency").functionTimer().count()).isEqualTo(11);
  }

  @Test
  void aRefusedRequestIsHandedOverAgainWithNoCopy() throws Exception {
    new TensorferryMetrics(kit.system()).bindTo(meters);
    settings = settings.withProvider("shm");
    connect(a.always(Act.HOLD), b.always(Act.HOLD));
    var call = client.method("m").call(request(LARGE, 7), LONG);
    Channel.Received refused = a.nextHeld();
    refused.channel().tell(Channel.send(Requests.fail(refused.message(), Code.UNAVAILABLE, "no")));
    Channel.Received retried = b.nextHeld();
    assertThat(retried.message().metadata()).containsEntry("tensorferry.method", "m");
    assertThat(Requests.timeLeft(retried.message()).orElseThrow()).isLessThanOrEqualTo(LONG);
    eventually(() -> assertThat(count("tensorferry.handed.over")).isEqualTo(2 * 4 * LARGE));
    refused.message().close();
    b.answer(retried);

    assertThat(value(get(call))).isEqualTo(-7);
  }

  @Test
  void memoryThatTheCallerStillSharesIsNeverHandedOver() throws Exception {
    connect(a);
    try (TensorMessage kept = request(LARGE, 7)) {
      assertThat(value(client.callAndWait(kept.share(), LONG))).isEqualTo(-7);
      assertThat(kept.tensor("x").ints().get(0)).isEqualTo(7);
    }
  }

  @ParameterizedTest
  @CsvSource({"DIE, INTERNAL", "INTERNAL, INTERNAL", "INVALID, INVALID"})
  void whatMayHaveRunIsNotRetried(Act act, Code code) throws Exception {
    connect(a.always(act), b);
    RequestFailedException failed = failure(client.call(request(1, 1), LONG));

    assertThat(failed.code()).isEqualTo(code);
    assertThat(failed.didNotRun()).isFalse();
    assertThat(b.arrivals).hasValue(0);
  }

  @ParameterizedTest
  @CsvSource({"DIE", "INTERNAL"})
  void anIdempotentCallIsRetriedWithItsRequestIntact(Act act) throws Exception {
    connect(a.always(act), b);

    assertThat(value(client.idempotent().callAndWait(request(LARGE, 1), LONG))).isEqualTo(-1);
    assertThat(a.ran).containsExactly(1);
    assertThat(count("tensorferry.client.retries")).isOne();
  }

  @Test
  void aRequestThatKillsItsReplicasIsGivenUp() throws Exception {
    connect(a.always(Act.DIE), b.always(Act.DIE));

    assertThat(failure(client.idempotent().call(request(1, 1), LONG)).didNotRun()).isFalse();
    assertThat(a.ran.size() + b.ran.size()).isEqualTo(3);
  }

  @Test
  void aRefusalDoesNotHideThatAnEarlierAttemptRan() throws Exception {
    connect(a.always(Act.DIE), b.always(Act.OVERLOADED));
    a.stopListening();

    assertThat(failure(client.idempotent().call(request(1, 1), LONG)).didNotRun()).isFalse();
    assertThat(b.arrivals).hasValue(1);
  }

  @Test
  void aFrozenReplicaIsPassedSetAsideAndTakenBack() throws Exception {
    connect(a, b);
    value(client.callAndWait(request(1, 1), LONG));
    value(client.callAndWait(request(1, 1), LONG));
    a.always(Act.HOLD).stopListening();

    assertThat(value(client.idempotent().callAndWait(request(LARGE, 2), LONG))).isEqualTo(-2);
    get(Requests.whenCancelled(a.held.element().message()));
    for (int i = 0; i < 10; i++) {
      assertThat(value(client.callAndWait(request(1, i), LONG))).isEqualTo(-i);
    }
    assertThat(client.availableReplicas()).doesNotContain(a.endpoint);
    a.always(Act.ANSWER).listenAgain();
    callUntilItServes(a);
  }

  @Test
  void aCallThatIsStuckReturnsToAReplicaThatRefusedIt() throws Exception {
    connect(a, b);
    value(client.callAndWait(request(1, 1), LONG));
    value(client.callAndWait(request(1, 1), LONG));
    a.script = () -> a.arrivals.get() <= 3 ? Act.UNAVAILABLE : Act.ANSWER;
    b.always(Act.HOLD).stopListening();

    assertThat(value(client.idempotent().callAndWait(request(1, 2), LONG))).isEqualTo(-2);
    assertThat(b.held).hasSize(1);
  }

  @Test
  void shortCallsAlsoShowThatAReplicaIsFrozen() throws Exception {
    connect(a, b);
    for (int i = 0; i < 200; i++) {
      value(client.callAndWait(request(1, 1), LONG));
    }
    a.always(Act.HOLD).stopListening();

    eventually(
        () -> {
          client
              .call(request(1, 1), Duration.ofMillis(25))
              .thenAccept(TensorMessage::close)
              .exceptionally(late -> null)
              .join();
          assertThat(client.availableReplicas()).containsExactly(b.endpoint);
        });
  }

  @Test
  void aFailingReplicaIsSetAsideAndTakenBack() throws Exception {
    connect(a.always(Act.INTERNAL), b);
    while (count("tensorferry.client.set.aside") == 0) {
      value(client.idempotent().callAndWait(request(1, 1), LONG));
    }
    assertThat(a.arrivals).hasValueLessThanOrEqualTo(3);
    callUntilItServes(a.always(Act.ANSWER));
  }

  @Test
  void theOnlyReplicaGetsCallsHoweverOftenItHasFailed() throws Exception {
    connect(a.always(Act.INTERNAL));
    for (int i = 0; i < 5; i++) {
      failure(client.call(request(1, 1), LONG));
    }
    a.script = () -> a.arrivals.get() < 8 ? Act.UNAVAILABLE : Act.ANSWER;

    assertThat(value(client.callAndWait(request(1, 1), LONG))).isEqualTo(-1);
    assertThat(client.availableReplicas()).hasSize(1);
  }

  @Test
  void overloadIsNotAmplified() throws Exception {
    connect(a.always(Act.OVERLOADED), b.always(Act.OVERLOADED));
    var calls = IntStream.range(0, 300).mapToObj(i -> client.call(request(1, 1), LONG)).toList();
    for (var call : calls) {
      assertThat(failure(call).code()).isEqualTo(Code.OVERLOADED);
    }

    assertThat(a.arrivals.get() + b.arrivals.get()).isBetween(300, 310);
    assertThat(
            meters
                .get("tensorferry.client.calls")
                .tag("outcome", "overloaded")
                .functionCounter()
                .count())
        .isEqualTo(300);
  }

  @Test
  void aFullSendQueueNeedsNoResume() throws Exception {
    settings = settings.withOverrides(ConfigFactory.parseString("max-queued-sends = 1"));
    connect(a);
    List<CompletableFuture<Integer>> calls = new ArrayList<>();
    do {
      calls.add(client.call(request(LARGE, 1), LONG).thenApply(ServiceClientTest::value));
    } while (!calls.get(calls.size() - 1).isCompletedExceptionally());
    for (var call : calls) {
      get(call.handle((value, failure) -> value));
    }

    assertThat(value(client.callAndWait(request(1, 1), LONG))).isEqualTo(-1);
  }

  @Test
  void aRollingRestartFailsNoCall() throws Exception {
    connect(a, b);
    AtomicBoolean over = new AtomicBoolean();
    var callers = IntStream.range(0, 4).mapToObj(i -> callUntil(over, i)).toList();
    for (ScriptedReplica replica : List.of(a, b, a)) {
      replica.drain();
      eventually(() -> assertThat(replica.channels).isEmpty());
      replica.listenAgain();
    }
    over.set(true);

    for (var caller : callers) {
      get(caller);
    }
  }

  @Test
  void aCallWaitsForAReplicaAndSaysWhyNoneCame() throws Exception {
    a.stopListening();
    client = ServiceClient.create(kit.system(), Replicas.of(a.endpoint));
    var patient = client.call(request(1, 1), LONG);
    eventually(
        () ->
            assertThatThrownBy(() -> client.callAndWait(request(1, 2), Duration.ofMillis(20)))
                .isInstanceOfSatisfying(
                    RequestFailedException.class, e -> assertThat(e.didNotRun()).isTrue())
                .hasMessageContaining("check that a listener runs"));
    a.listenAgain();

    assertThat(value(get(patient))).isEqualTo(-1);
    assertThat(a.ran).containsExactly(1);
  }

  @Test
  void aTimeoutAnInterruptAndACancelEndTheCall() throws Exception {
    connect(a.always(Act.HOLD));
    var cancelled = client.call(request(LARGE, 1), LONG);
    try (TensorMessage request = a.nextHeld().message()) {
      cancelled.cancel(false);
      get(Requests.whenCancelled(request));
    }
    assertThatThrownBy(() -> client.callAndWait(request(1, 1), Duration.ofMillis(20)))
        .isInstanceOf(TimeoutException.class)
        .hasMessageContaining("20 ms");
    Thread.currentThread().interrupt();
    assertThatThrownBy(() -> client.callAndWait(request(1, 1), LONG))
        .isInstanceOf(InterruptedException.class);
    try (TensorMessage request = request(1, 1)) {
      assertThatThrownBy(() -> client.call(request, Duration.ZERO)).hasMessageContaining("range");
      assertThat(request.isOpen()).isTrue();
    }
  }

  @Test
  void aReplicaThatLeavesTheListFinishesItsCallsAndSoDoesAClosedClient() throws Exception {
    connect(a.always(Act.HOLD));
    var first = client.call(request(1, 1), LONG);
    client.setReplicas(List.of(b.always(Act.HOLD).endpoint));
    var second = client.call(request(1, 2), LONG);
    Channel.Received open = b.nextHeld();
    client.close();
    assertThat(failure(client.call(request(1, 3), LONG))).hasMessageContaining("closed");
    a.answer(a.nextHeld());
    b.answer(open);

    assertThat(List.of(value(get(first)), value(get(second)))).containsExactly(-1, -2);
  }

  @Test
  void aSourceIsReadAgainOffTheLoopAndMayFail() throws Exception {
    AtomicReference<Endpoint> listed = new AtomicReference<>(a.endpoint);
    var failed = new CompletableFuture<String>();
    client =
        ServiceClient.create(
            kit.system(),
            Replicas.from(
                () -> {
                  if (listed.get() == null) {
                    failed.complete(Thread.currentThread().getName());
                    throw new IllegalStateException("no list");
                  }
                  return List.of(listed.getAndSet(null));
                }));
    assertThat(get(failed)).contains("blocking");
    assertThat(value(client.callAndWait(request(1, 1), LONG))).isEqualTo(-1);
    listed.set(b.endpoint);

    eventually(() -> assertThat(client.availableReplicas()).containsExactly(b.endpoint));
    assertThatThrownBy(() -> client.setReplicas(List.of())).hasMessageContaining("Replicas.of");
  }

  @Test
  void aNameStandsForItsAddresses() throws Exception {
    client =
        ServiceClient.create(
            kit.system(), Replicas.dns(Endpoint.of("localhost", a.endpoint.port())));
    get(client.whenReady());

    assertThat(client.availableReplicas()).containsExactly(a.endpoint);
  }

  @Test
  void anActorGetsItsResultAndAStoppedOneLeaksNothing() throws Exception {
    connect(a);
    client.call(request(1, 1), LONG, probe.ref(), "token");
    CallResult result = probe.receiveMessage();
    assertThat(result.token()).isEqualTo("token");
    assertThat(value(result.reply())).isEqualTo(-1);

    TestProbe<CallResult> gone = kit.createTestProbe();
    gone.stop();
    probe.expectTerminated(gone.ref());
    client.call(request(1, 1), LONG, gone.ref(), "token");
    client.close();
    client.call(request(1, 1), LONG, probe.ref(), "late");
    assertThatThrownBy(probe.receiveMessage()::reply).isInstanceOf(RequestFailedException.class);
  }

  @Test
  void theEndOfTheActorSystemEndsEveryCall() throws Exception {
    a.stopListening();
    client = ServiceClient.create(kit.system(), Replicas.of(a.endpoint));
    ActorTestKit other = ActorTestKit.create();
    ServiceClient doomed = ServiceClient.create(other.system(), Replicas.of(a.endpoint));
    var waiting = doomed.call(request(1, 1), LONG);
    other.shutdownTestKit();

    assertThat(failure(waiting).code()).isEqualTo(Code.UNAVAILABLE);
    assertThat(failure(doomed.call(request(1, 1), LONG)).code()).isEqualTo(Code.UNAVAILABLE);
    get(doomed.whenClosed());
  }

  @ParameterizedTest
  @CsvSource({"1, shm", "2, shm", "3, tcp"})
  void underRandomFaultsNoReplyIsWrongAndNothingUnsafeRunsTwice(long seed, String provider)
      throws Exception {
    settings = settings.withProvider(provider);
    connect(a, b);
    Random random = new Random(seed);
    for (ScriptedReplica replica : List.of(a, b)) {
      Random faults = new Random(random.nextLong());
      Act[] acts = Act.values();
      replica.script =
          () -> faults.nextInt(6) == 0 ? acts[faults.nextInt(acts.length)] : Act.ANSWER;
    }
    List<CompletableFuture<TensorMessage>> calls = new ArrayList<>();
    for (int i = 0; i < 300; i++) {
      ServiceClient way = i % 2 == 0 ? client : client.idempotent();
      var call = way.call(request(random.nextBoolean() ? 1 : LARGE / 8, i), Duration.ofMillis(300));
      if (random.nextInt(20) == 0) {
        call.cancel(false);
      }
      calls.add(call);
      get(calls.get(Math.max(0, i - 30)).handle((reply, failure) -> 0));
    }
    List<Integer> unrun = new ArrayList<>();
    for (int i = 0; i < calls.size(); i++) {
      Throwable failure = get(calls.get(i).handle((reply, thrown) -> thrown));
      if (failure == null) {
        assertThat(value(calls.get(i).join())).isEqualTo(-i);
      } else if (failure instanceof RequestFailedException failed && failed.didNotRun()) {
        unrun.add(i);
      }
    }

    List<Integer> ran = Stream.concat(a.ran.stream(), b.ran.stream()).toList();
    assertThat(ran).isNotEmpty().noneMatch(i -> i < 0 || unrun.contains(i));
    assertThat(ran).filteredOn(i -> i % 2 == 0).doesNotHaveDuplicates();
  }

  /** The first call then goes to the first of these. */
  private void connect(ScriptedReplica... replicas) {
    var endpoints = Stream.of(replicas).map(replica -> replica.endpoint).toList();
    client = ServiceClient.create(kit.system(), Replicas.of(endpoints), settings);
    new ClientMetrics(client).bindTo(meters);
    eventually(() -> assertThat(client.availableReplicas()).hasSameSizeAs(endpoints));
  }

  private CompletableFuture<Void> callUntil(AtomicBoolean over, int value) {
    CompletableFuture<Void> done = new CompletableFuture<>();
    callUntil(over, value, done);
    return done;
  }

  private void callUntil(AtomicBoolean over, int value, CompletableFuture<Void> done) {
    client
        .call(request(value % 2 == 0 ? 1 : LARGE, value), LONG)
        .thenAccept(reply -> assertThat(value(reply)).isEqualTo(-value))
        .whenCompleteAsync(
            (right, failure) -> {
              if (failure != null) {
                done.completeExceptionally(failure);
              } else if (over.get()) {
                done.complete(null);
              } else {
                callUntil(over, value, done);
              }
            },
            kit.system().executionContext());
  }

  private void callUntilItServes(ScriptedReplica replica) {
    replica.ran.clear();
    eventually(
        () -> {
          value(client.call(request(1, 1), LONG).join());
          assertThat(replica.ran).isNotEmpty();
        });
  }

  private void eventually(Runnable assertion) {
    probe.awaitAssert(
        Duration.ofSeconds(60),
        Duration.ofMillis(10),
        () -> {
          assertion.run();
          return null;
        });
  }

  private double count(String meter) {
    return meters.get(meter).functionCounter().count();
  }

  private TensorMessage request(int ints, int value) {
    Tensor x = ferry.allocate(DType.I32, ints);
    x.ints().put(0, value);
    return TensorMessage.of("x", x);
  }

  private static int value(TensorMessage reply) {
    try (reply) {
      return reply.tensor("x").ints().get(0);
    }
  }

  private static <T> T get(CompletionStage<T> stage) throws Exception {
    return stage.toCompletableFuture().get(60, SECONDS);
  }

  private static RequestFailedException failure(CompletionStage<?> call) throws Exception {
    Throwable thrown = get(call.handle((reply, failure) -> failure));
    assertThat(thrown).isInstanceOf(RequestFailedException.class);
    return (RequestFailedException) thrown;
  }
}
