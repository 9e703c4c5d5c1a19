package io.tensorferry.services;

import static io.tensorferry.services.ServerRig.LONG;
import static io.tensorferry.services.ServerRig.failure;
import static io.tensorferry.services.ServerRig.values;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.protocol.DType;
import io.tensorferry.services.ServerRig.Held;
import io.tensorferry.tensors.TensorMessage;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class BatchingTest {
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
  void aFullBatchRunsAtOnceAndEachCallerGetsItsRows() throws Exception {
    ServiceServer server = rig.start(rig.with(rig.held().batched(4, Duration.ofHours(1))));
    var one = rig.ask(rig.connect(server), 1);
    var three = rig.ask(rig.connect(server), 2, 3, 4);
    Held batch = rig.next();
    assertThat(batch.values()).containsExactlyInAnyOrder(1, 2, 3, 4);
    batch.answer().complete(rig.message(IntStream.of(batch.values()).map(x -> -x).toArray()));
    assertThat(values(one)).containsExactly(-1);
    assertThat(values(three)).containsExactly(-2, -3, -4);
    assertThat(rig.meters.get("tensorferry.server.batch.size").summary().max()).isEqualTo(4);
  }

  @Test
  void aLoneRequestRunsAfterTheDelayWithNoCopy() throws Exception {
    ServiceServer server = rig.start(rig.with(rig.held().batched(4, Duration.ofMillis(5))));
    var reply = rig.ask(rig.connect(server), 1);
    Held batch = rig.next();
    assertThat(Requests.isRequest(batch.request())).isTrue();
    batch.echo();
    assertThat(values(reply)).containsExactly(1);
    assertThat(rig.meters.get("tensorferry.server.queue.time").timer().totalTime(NANOSECONDS))
        .isGreaterThanOrEqualTo(5e6);
  }

  @Test
  void theDelayDoesNotOutlastADeadline() {
    ServiceMethod echo = ServiceMethod.blocking(x -> x).batched(4, Duration.ofHours(1));
    AsyncChannel channel = rig.connect(rig.start(rig.with(echo)));
    // A loaded machine may miss a short deadline, but not each of these.
    TensorMessage reply = null;
    for (long ms = 100; reply == null && ms < 30_000; ms *= 2) {
      reply = channel.ask(rig.message(1), Duration.ofMillis(ms)).exceptionally(e -> null).join();
    }
    assertThat(values(completedFuture(reply))).containsExactly(1);
  }

  @Test
  void onlyEqualShapesAndMetadataMix() throws Exception {
    AsyncChannel channel =
        rig.connect(rig.start(rig.with(rig.held().batched(2, Duration.ofHours(1)))));
    List<Supplier<TensorMessage>> kinds =
        List.of(
            () -> rig.message(1),
            () -> TensorMessage.of("y", rig.pool.allocate(DType.I32, 1)),
            () -> TensorMessage.of("x", rig.pool.allocate(DType.F32, 1)),
            () -> TensorMessage.of("x", rig.pool.allocate(DType.I32, 1, 2)),
            () ->
                TensorMessage.builder()
                    .add("x", rig.pool.allocate(DType.I32, 1))
                    .metadata("temperature", "2")
                    .build());
    var firsts = kinds.stream().map(kind -> channel.ask(kind.get(), LONG)).toList();
    for (int i = kinds.size() - 1; i >= 0; i--) {
      var second = channel.ask(kinds.get(i).get(), LONG);
      Held batch = rig.next();
      assertThat(batch.request().metadata().containsKey("temperature")).isEqualTo(i == 4);
      batch.echo();
      second.join().close();
      firsts.get(i).join().close();
    }
    assertThat(rig.meters.get("tensorferry.server.batch.size").summary().mean()).isEqualTo(2);
  }

  @Test
  void aRequestThatFitsNoBatchIsInvalid() {
    AsyncChannel channel = rig.connect(rig.start(rig.with(rig.held().batched(2, Duration.ZERO))));
    for (TensorMessage request :
        List.of(
            rig.message(1, 2, 3),
            TensorMessage.of("x", rig.pool.allocate(DType.I32, 0)),
            TensorMessage.of("x", rig.pool.allocate(DType.I32)),
            TensorMessage.of(Map.of()),
            TensorMessage.of(
                Map.of(
                    "a", rig.pool.allocate(DType.I32, 1), "b", rig.pool.allocate(DType.I32, 2))))) {
      assertThat(failure(channel.ask(request, LONG), Code.INVALID).reason())
          .contains("same first dimension, from 1 to 2");
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void oneBadRequestFailsAlone(boolean byItsRows) {
    AtomicInteger runs = new AtomicInteger();
    ServiceMethod picky =
        ServiceMethod.blocking(
            batch -> {
              runs.incrementAndGet();
              int[] values = batch.tensor("x").toIntArray();
              // A retry must not see this.
              batch.tensor("x").ints().put(0, 99);
              if (!byItsRows && IntStream.of(values).anyMatch(x -> x == 5)) {
                throw new IllegalArgumentException("five");
              }
              return rig.message(IntStream.of(values).filter(x -> x != 5).toArray());
            });
    AsyncChannel channel = rig.connect(rig.start(rig.with(picky.batched(16, LONG))));
    var replies = IntStream.range(0, 16).mapToObj(i -> rig.ask(channel, i)).toList();
    for (int i = 0; i < 16; i++) {
      if (i == 5) {
        assertThat(failure(replies.get(i), Code.INTERNAL).reason())
            .contains(byItsRows ? "needs the batch's 1 rows" : "five");
      } else {
        assertThat(values(replies.get(i))).containsExactly(i);
      }
    }
    assertThat(runs).hasValue(9);
  }

  @Test
  void aHandlerThatFailsEveryBatchButNoLoneRequestIsLogged() {
    ServiceMethod oneRowOnly =
        ServiceMethod.blocking(
            batch -> {
              if (batch.tensor("x").shape()[0] > 1) {
                throw new IllegalArgumentException("the model takes one row");
              }
              return batch;
            });
    AsyncChannel channel = rig.connect(rig.start(rig.with(oneRowOnly.batched(2, LONG))));
    PrintStream standardError = System.err;
    ByteArrayOutputStream log = new ByteArrayOutputStream();
    System.setErr(new PrintStream(log, true, UTF_8));
    try {
      List.of(rig.ask(channel, 1), rig.ask(channel, 2)).forEach(ServerRig::values);
    } finally {
      System.setErr(standardError);
    }
    assertThat(log.toString(UTF_8)).contains("the model takes one row");
  }

  @Test
  void aBatchTakesFromEachCallerInTurn() throws Exception {
    ServiceServer server = rig.start(rig.with(rig.held().batched(3, Duration.ZERO)));
    AsyncChannel greedy = rig.connect(server);
    AsyncChannel modest = rig.connect(server);
    List<CompletableFuture<TensorMessage>> replies = new ArrayList<>();
    IntStream.range(0, 5).forEach(i -> replies.add(rig.ask(greedy, i)));
    rig.flush(greedy);
    replies.add(rig.ask(modest, 10));
    rig.flush(modest);
    for (int[] expected : new int[][] {{0}, {1, 10, 2}, {3, 4}}) {
      Held batch = rig.next();
      assertThat(batch.values()).containsExactly(expected);
      batch.echo();
    }
    replies.forEach(ServerRig::values);
  }

  @Test
  void randomCallsEachGetTheirOwnReplyOrAReason() {
    ServiceMethod echo =
        ServiceMethod.blocking(
            batch ->
                IntStream.of(batch.tensor("x").toIntArray()).anyMatch(x -> x < 0) ? null : batch);
    ServiceServer server =
        rig.start(rig.with(echo.batched(8, Duration.ofMillis(1))).concurrency(3).maxQueued(40));
    List<AsyncChannel> channels = Stream.generate(() -> rig.connect(server)).limit(4).toList();
    Random random = new Random(17);
    for (int round = 0; round < 20; round++) {
      Map<int[], CompletableFuture<TensorMessage>> calls = new LinkedHashMap<>();
      for (int i = random.nextInt(100); i > 0; i--) {
        int[] sent = random.ints(1 + random.nextInt(4), -20, 1000).toArray();
        var reply = rig.ask(channels.get(random.nextInt(4)), sent);
        if (random.nextInt(10) > 0 || !reply.cancel(false)) {
          calls.put(sent, reply);
        }
      }
      calls.forEach(
          (sent, reply) -> {
            Throwable thrown = catchThrowable(reply::join);
            if (thrown != null && thrown.getMessage().contains("OVERLOADED")) {
              return;
            }
            if (IntStream.of(sent).anyMatch(x -> x < 0)) {
              failure(reply, Code.INTERNAL);
            } else {
              assertThat(values(reply)).containsExactly(sent);
            }
          });
    }
    assertThat(rig.count("ok")).isGreaterThan(200);
  }
}
