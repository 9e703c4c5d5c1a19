package io.tensorferry.services;

import static io.tensorferry.services.ServerRig.LONG;
import static io.tensorferry.services.ServerRig.failure;
import static io.tensorferry.services.ServerRig.values;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import akka.actor.testkit.typed.javadsl.TestProbe;
import akka.actor.typed.ActorRef;
import akka.actor.typed.javadsl.Behaviors;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.TensorferryMetrics;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.protocol.DType;
import io.tensorferry.services.ServerRig.Held;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class ServiceServerTest {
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
  void methodsOfEachFormAnswerByName() {
    ActorRef<ServiceCall> echo =
        KIT.spawn(
            Behaviors.receiveMessage(
                call -> {
                  call.reply(call.request());
                  return Behaviors.same();
                }));
    AtomicReference<String> thread = new AtomicReference<>();
    ServiceMethod blocking =
        ServiceMethod.blocking(
            request -> {
              thread.set(Thread.currentThread().getName());
              assertThat(Requests.timeLeft(request)).isPresent();
              return rig.message(1);
            });
    ServiceServer server =
        rig.start(
            ServiceServer.builder(KIT.system())
                .method(blocking)
                .method("stage", ServiceMethod.async(request -> completedFuture(rig.message(2))))
                .method("echo", ServiceMethod.actor(echo, call -> call)));
    AsyncChannel channel = rig.connect(server);

    assertThat(values(rig.ask(channel, 7))).containsExactly(1);
    assertThat(thread.get()).contains("-handler-");
    assertThat(values(channel.ask(named("stage"), LONG))).containsExactly(2);
    assertThat(values(channel.ask(named("echo"), LONG))).containsExactly(7);
    assertThat(failure(channel.ask(named("a\nb"), LONG), Code.INVALID).reason())
        .contains("no method \"a\\u000ab\"", "\"stage\" or method \"echo\"");
    assertThat(rig.count("ok")).isEqualTo(3);
    assertThat(rig.meters.get("tensorferry.server.unknown.methods").functionCounter().count())
        .isEqualTo(1);
  }

  @Test
  void aRequestThatIsReturnedIsHandedBackWithNoCopy() {
    AsyncChannel channel = rig.connect(rig.start(rig.with(ServiceMethod.blocking(x -> x))));
    assumeTrue(channel.inspect().toCompletableFuture().join().handOverProblem().isEmpty());
    Tensor large = rig.pool.allocate(DType.I32, 1 << 20);
    try (TensorMessage reply = channel.ask(TensorMessage.of("x", large), LONG).join()) {
      assertThat(reply.byteSize()).isEqualTo(4 << 20);
    }
    new TensorferryMetrics(KIT.system()).bindTo(rig.meters);
    assertThat(rig.meters.get("tensorferry.handed.over").functionCounter().count())
        .isGreaterThanOrEqualTo(8 << 20);
  }

  @Test
  void whateverAHandlerDoesTheCallFailsAndTheNextOneRuns() {
    List<ServiceMethod.Handler<TensorMessage>> bad =
        List.of(
            request -> null,
            request -> {
              throw new StackOverflowError();
            },
            request -> {
              Thread.currentThread().interrupt();
              throw new InterruptedException();
            },
            request -> {
              request.close();
              return request;
            },
            request -> {
              TensorMessage half =
                  TensorMessage.of(
                      Map.of("a", request.tensor("x").share(), "b", request.tensor("x").share()));
              half.tensor("b").close();
              return half;
            },
            // From a nested call, this must not have the client run the handler again.
            request -> {
              throw RequestFailedException.of(Code.OVERLOADED, "downstream");
            });
    for (ServiceMethod.Handler<TensorMessage> handler : bad) {
      ServiceServer.Builder builder =
          rig.with(ServiceMethod.blocking(handler))
              .method("stage", ServiceMethod.async(x -> completedFuture(handler.handle(x))))
              .method("batch", ServiceMethod.blocking(handler).batched(2, Duration.ZERO))
              .method("nothing", ServiceMethod.async(x -> null))
              .method("echo", ServiceMethod.blocking(x -> x));
      AsyncChannel channel = rig.connect(rig.start(builder));
      for (String method : List.of("", "stage", "batch", "nothing")) {
        failure(channel.ask(named(method), LONG), Code.INTERNAL);
      }
      assertThat(values(channel.ask(named("echo"), LONG))).containsExactly(7);
    }
  }

  @Test
  void aHandlerChoosesItsCode() throws Exception {
    AsyncChannel channel = rig.connect(rig.start(rig.with(rig.held())));
    var invalid = rig.ask(channel, 1);
    rig.next().answer().completeExceptionally(RequestFailedException.of(Code.INVALID, "odd"));
    assertThat(failure(invalid, Code.INVALID).reason()).isEqualTo("odd");
    var busy = rig.ask(channel, 1);
    Held call = rig.next();
    call.answer().complete(Requests.fail(call.request(), Code.OVERLOADED, "busy"));
    assertThat(failure(busy, Code.OVERLOADED).reason()).isEqualTo("busy");
  }

  @ParameterizedTest
  @ValueSource(ints = {1000, 100_000})
  void aReplyThatTheCallerDeclinesFailsTheCall(int length) {
    ServiceServer server =
        rig.start(rig.with(ServiceMethod.blocking(request -> rig.message(new int[length]))));
    AsyncChannel channel = rig.connect(server, settings("max-message-size = 1KiB"));
    assertThat(failure(rig.ask(channel, 1), Code.INTERNAL).reason()).contains("max-message-size");
  }

  @Test
  void aReplyThatFindsTheSendQueueFullFailsItsCallOnceThereIsRoom() throws Exception {
    ServiceServer server =
        rig.start(
            rig.with(rig.held()).concurrency(4).settings(settings("max-queued-bytes = 1MiB")));
    AsyncChannel channel = rig.connect(server, settings("budget = 8MiB"));
    var replies = IntStream.range(0, 4).mapToObj(i -> rig.ask(channel, i)).toList();
    List<Held> calls = List.of(rig.next(), rig.next(), rig.next(), rig.next());
    int[] large = new int[2 << 20];
    calls.get(0).answer().complete(rig.message(large));
    try (TensorMessage fillsTheBudget = replies.get(0).join()) {
      assertThat(fillsTheBudget.byteSize()).isEqualTo(8 << 20);
      // One of these two waits in the queue, unless the first reply has yet to leave that.
      calls.get(1).answer().complete(rig.message(large));
      calls.get(2).answer().complete(rig.message(large));
      calls.get(3).echo();
    }
    List<String> endings =
        replies.stream()
            .skip(1)
            .map(reply -> reply.thenAccept(TensorMessage::close))
            .map(reply -> reply.handle((done, e) -> e == null ? "ok" : e.getMessage()).join())
            .filter(ending -> !ending.equals("ok"))
            .toList();
    assertThat(endings).hasSizeGreaterThan(1).allMatch(text -> text.contains("max-queued-bytes"));
    assertThat(endings).noneMatch(text -> text.contains("resume"));
  }

  @Test
  void aRequestWhoseIdLeavesNoRoomForAReplyEndsOnlyItsChannel() {
    ServiceServer server = rig.start(rig.with(ServiceMethod.blocking(x -> x)));
    AsyncChannel channel = rig.connect(server);
    channel.send(
        TensorMessage.builder()
            .metadata("tensorferry.request", "x".repeat((16 << 20) - 100))
            .metadata(ServiceKeys.METHOD, "none")
            .build());
    Throwable end = catchThrowable(channel.receive().toCompletableFuture()::join);
    assertThat(server.isReady()).isTrue();
    assertThat(end).hasMessageContaining("at most 512 characters");
    assertThat(values(rig.ask(rig.connect(server), 1))).containsExactly(1);
  }

  @Test
  void aPlainSendIsToldToAsk() {
    AsyncChannel channel = rig.connect(rig.start(rig.with(rig.held())));
    channel.send(rig.message(1));
    assertThatThrownBy(() -> channel.receive().toCompletableFuture().join())
        .hasMessageContaining("use ask");
  }

  @Test
  void noMoreRunThanTheConcurrency() throws Exception {
    AsyncChannel channel = rig.connect(rig.start(rig.with(rig.held()).concurrency(2)));
    var replies = IntStream.range(0, 3).mapToObj(i -> rig.ask(channel, i)).toList();
    List<Held> first = List.of(rig.next(), rig.next());
    rig.flush(channel);
    assertThat(rig.meters.get("tensorferry.server.running").gauge().value()).isEqualTo(2);
    assertThat(rig.meters.get("tensorferry.server.queued").gauge().value()).isEqualTo(1);
    first.forEach(Held::echo);
    rig.next().echo();
    assertThat(replies).map(reply -> values(reply)[0]).containsExactly(0, 1, 2);
    assertThat(rig.meters.get("tensorferry.server.queue.time").timer().count()).isEqualTo(3);
  }

  @Test
  void callersTakeTurnsAndTheGreediestIsRefused() throws Exception {
    ServiceServer server = rig.start(rig.with(rig.held()).maxQueued(4));
    AsyncChannel greedy = rig.connect(server);
    AsyncChannel modest = rig.connect(server);
    var many = IntStream.range(0, 6).mapToObj(i -> rig.ask(greedy, i)).toList();
    assertThat(failure(many.get(5), Code.OVERLOADED).reason()).contains("maxQueued");
    var few = List.of(rig.ask(modest, 10), rig.ask(modest, 11), rig.ask(modest, 12));
    failure(many.get(4), Code.OVERLOADED);
    failure(many.get(3), Code.OVERLOADED);
    failure(few.get(2), Code.OVERLOADED);

    List<Integer> order = new ArrayList<>();
    for (int i = 0; i < 5; i++) {
      Held call = rig.next();
      order.add(call.values()[0]);
      call.echo();
    }
    assertThat(order).containsExactly(0, 1, 10, 2, 11);
    Stream.concat(many.stream().limit(3), few.stream().limit(2)).forEach(ServerRig::values);
  }

  @Test
  void workThatNobodyWaitsForIsNotStarted() throws Exception {
    ServiceServer server = rig.start(rig.with(rig.held()));
    AsyncChannel channel = rig.connect(server);
    var first = rig.ask(channel, 0);
    Held running = rig.next();
    var cancelled = rig.ask(channel, 1);
    var expired = channel.ask(rig.message(2), Duration.ofMillis(50));
    var wanted = rig.ask(channel, 3);
    rig.flush(channel);
    cancelled.cancel(false);
    first.cancel(false);
    assertThatThrownBy(expired::join).hasCauseInstanceOf(TimeoutException.class);
    rig.flush(channel);
    assertThat(Requests.isCancelled(running.request())).isTrue();

    running.echo();
    Held next = rig.next();
    assertThat(next.values()).containsExactly(3);
    next.echo();
    values(wanted);
    assertThat(rig.count("late")).isEqualTo(1);
    assertThat(rig.count("dropped")).isPositive();
  }

  @Test
  void workThatWouldBeLateIsRefusedUnlessTheServerIsFree() throws Exception {
    ServiceServer server = rig.start(rig.with(rig.held()));
    AsyncChannel channel = rig.connect(server);
    learn(server, Duration.ofHours(1));
    var free = rig.ask(channel, 0);
    Held running = rig.next();
    assertThat(failure(rig.ask(channel, 1), Code.OVERLOADED).reason()).contains("too busy");
    // After the hour that runs, there is time for two more, with the margin.
    Duration hours = Duration.ofHours(4);
    var patient = IntStream.range(0, 3).mapToObj(i -> channel.ask(rig.message(i), hours)).toList();
    failure(patient.get(2), Code.OVERLOADED);

    running.echo();
    running = rig.next();
    learn(server, hours);
    running.echo();
    failure(patient.get(1), Code.OVERLOADED);
    values(free);
    values(patient.get(0));
  }

  @Test
  void slowFirstRunsAndOnePauseDoNotCount() {
    RunTimes times = new RunTimes();
    for (long runNs : new long[] {9000, 9000, 10, 10}) {
      times.add(runNs);
      assertThat(times.estimateNs()).isZero();
    }
    times.add(10);
    assertThat(times.estimateNs()).isBetween(10L, 25L);
    IntStream.range(0, 16).forEach(i -> times.add(i == 15 ? 1_000_000 : 100));
    assertThat(times.estimateNs()).isBetween(100L, 125L);
  }

  @Test
  void aCallThatIsNeverAnsweredLosesItsPlace() throws Exception {
    AsyncChannel channel = rig.connect(rig.start(rig.with(rig.held()).abandonAfter(Duration.ZERO)));
    var lost = rig.ask(channel, 1);
    Held forgotten = rig.next();
    var next = rig.ask(channel, 2);
    lost.cancel(false);
    rig.next().echo();
    assertThat(values(next)).containsExactly(2);
    assertThat(forgotten.values()).containsExactly(1);
    forgotten.answer().complete(rig.message(3));
  }

  @Test
  void anActorThatStopsFailsItsCalls() {
    TestProbe<ServiceCall> actor = KIT.createTestProbe();
    ServiceServer server = rig.start(rig.with(ServiceMethod.actor(actor.ref(), call -> call)));
    AsyncChannel channel = rig.connect(server);
    var open = rig.ask(channel, 1);
    ServiceCall call = actor.receiveMessage(LONG);
    actor.stop();
    failure(open, Code.INTERNAL);
    failure(rig.ask(channel, 2), Code.UNAVAILABLE);
    assertThat(server.isReady()).isFalse();
    call.reply(rig.message(3));
  }

  @Test
  void aServerThatIsNotReadyRefuses() {
    AtomicBoolean loaded = new AtomicBoolean();
    ServiceServer server =
        rig.start(rig.with(ServiceMethod.blocking(x -> x)).readyWhen(loaded::get));
    AsyncChannel channel = rig.connect(server);
    assertThat(server.isReady()).isFalse();
    failure(rig.ask(channel, 1), Code.UNAVAILABLE);
    loaded.set(true);
    assertThat(rig.meters.get("tensorferry.server.ready").gauge().value()).isEqualTo(1);
    assertThat(values(rig.ask(channel, 1))).containsExactly(1);
  }

  @Test
  void aPortInUseIsAnError() {
    ServiceServer first = rig.start(rig.with(rig.held()));
    assertThatThrownBy(() -> rig.with(rig.held()).listen(first.endpoint()).join())
        .hasCauseInstanceOf(IOException.class);
  }

  private static ChannelSettings settings(String overrides) {
    return Tensorferry.get(KIT.system())
        .settings()
        .withOverrides(ConfigFactory.parseString(overrides));
  }

  private static void learn(ServiceServer server, Duration runTime) {
    synchronized (server.state.runner.scheduler) {
      IntStream.range(0, 16).forEach(i -> server.state.routes.get("").times.add(runTime.toNanos()));
    }
  }

  private TensorMessage named(String method) {
    return TensorMessage.builder()
        .add("x", rig.pool.copyOf(new int[] {7}))
        .metadata(ServiceKeys.METHOD, method)
        .build();
  }
}
