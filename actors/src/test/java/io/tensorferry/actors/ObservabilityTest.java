package io.tensorferry.actors;

import static io.tensorferry.actors.internal.stats.ChannelStatistics.SAMPLING_INTERVAL;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.tuple;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import akka.actor.testkit.typed.javadsl.TestProbe;
import akka.actor.typed.ActorSystem;
import io.micrometer.core.instrument.Meter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tags;
import io.micrometer.core.instrument.search.RequiredSearch;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.actors.direct.AsyncListener;
import io.tensorferry.actors.direct.Transfer;
import io.tensorferry.actors.testkit.ChannelPair;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.locks.LockSupport;
import java.util.function.DoubleSupplier;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordingFile;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Meters, snapshots and flight-recorder events, against traffic whose figures are known. */
class ObservabilityTest {
  private static final int SMALL = 100;
  private static final int LARGE = 3 << 20;

  private final ActorTestKit kit = ActorTestKit.create();
  private final ActorSystem<?> system = kit.system();
  private final Tensorferry ferry = Tensorferry.get(system);
  private final ChannelSettings tcp = ferry.settings().withProvider("tcp");
  private final MeterRegistry registry = new SimpleMeterRegistry();

  ObservabilityTest() {
    new TensorferryMetrics(system).bindTo(registry);
  }

  @AfterEach
  void terminate() {
    kit.shutdownTestKit();
  }

  @ParameterizedTest
  @ValueSource(strings = {"shm", "tcp"})
  void trafficIsCountedOnceAndOutlivesItsChannels(String provider) throws Exception {
    ChannelSettings settings = ferry.settings().withProvider(provider);
    new TensorferryMetrics(system).bindTo(registry); // A second time changes nothing.
    int smalls = 2 * SAMPLING_INTERVAL;
    long bytes = (long) smalls * SMALL + LARGE;
    try (var pair = ChannelPair.openAsync(system, settings, settings)) {
      assertThat(value("channels", "provider", provider, "state", "established")).isEqualTo(2);
      assertThat(value("channels")).isEqualTo(2);
      for (int i = 0; i < smalls; i++) {
        move(pair, SMALL);
      }
      move(pair, LARGE);

      ChannelInfo sender = get(pair.client().inspect());
      ChannelInfo receiver = get(pair.server().inspect());
      assertThat(List.of(sender.messagesSent(), receiver.messagesReceived()))
          .containsOnly(smalls + 1L);
      assertThat(List.of(sender.bytesSent(), receiver.bytesReceived())).containsOnly(bytes);
      assertThat(List.of(sender.messagesReceived(), receiver.bytesSent())).containsOnly(0L);
      assertThat(value("bytes", "provider", provider)).isEqualTo(2 * bytes);
      get(pair.client().close());
      assertThat(get(pair.client().inspect()).bytesSent()).isEqualTo(bytes);
    }
    for (String direction : List.of("send", "receive")) {
      assertThat(value("bytes", "provider", provider, "direction", direction)).isEqualTo(bytes);
      assertThat(value("messages", "direction", direction)).isEqualTo(smalls + 1);
    }
    assertThat(value("send.latency", "size", "small", "until", "sent")).isEqualTo(2);
    assertThat(value("send.latency", "size", "large", "until", "delivered")).isEqualTo(1);
    assertThat(value("send.latency", "provider", provider)).isEqualTo(3);
    assertThat(value("handshakes", "provider", provider)).isEqualTo(2);
    assertThat(value("channels")).isZero();
    assertThat(value("channels.closed", "reason", "closed")).isPositive();
    assertThat(value("channels.closed")).isEqualTo(2);
    assertThat(value("sends.failed")).isZero();
  }

  @Test
  void aFullBudgetShowsAsAWaitAtBothEndsAndInTheLatency() throws Exception {
    try (var pair = ChannelPair.openAsync(system, tcp, tcp.withBudget(LARGE))) {
      get(pair.client().send(message(LARGE)).result());
      Transfer<Outcome> second = pair.client().send(message(LARGE));
      awaitValue(2, () -> value("channels.waiting", "provider", "tcp"));
      ChannelInfo sender = get(pair.client().inspect());
      long heldUpSinceNs = System.nanoTime();
      ChannelInfo receiver = get(pair.server().inspect());
      assertThat(List.of(sender, receiver))
          .extracting(
              ChannelInfo::isWaitingForCredit,
              ChannelInfo::isWaitingForMemory,
              ChannelInfo::waitingBytes)
          .containsExactly(tuple(true, false, (long) LARGE), tuple(false, true, 0L));
      long heldUpNs = System.nanoTime() - heldUpSinceNs;

      get(pair.server().receive()).orElseThrow().close();
      get(second.result());
      awaitValue(0, () -> value("channels.waiting"));
      for (RequiredSearch timer :
          List.of(
              find("waits", "provider", "tcp", "direction", "send"),
              find("waits", "provider", "tcp", "direction", "receive"),
              find("send.latency", "provider", "tcp", "size", "large", "until", "delivered"))) {
        assertThat(timer.timer().totalTime(NANOSECONDS)).isGreaterThanOrEqualTo(heldUpNs);
      }
    }
  }

  @Test
  void aFullWindowIsAWaitForCreditThatEndsWithTheChannel() {
    try (var pair = ChannelPair.openAsync(system, tcp, tcp.withReceiveMode(ReceiveMode.POSTED))) {
      for (int i = 0; i < 4096; i++) {
        pair.client().send(message(1024));
      }
      awaitValue(2, () -> value("channels.waiting"));
    }
    assertThat(value("channels.waiting")).isZero();
    assertThat(value("waits", "direction", "send")).isPositive();
    assertThat(value("messages", "direction", "receive")).isZero();
  }

  @Test
  void failuresAreCountedByKindAndNotAsTraffic() throws Exception {
    try (var pair = ChannelPair.openAsync(system, tcp, tcp.withReceiveMode(ReceiveMode.OFFERS))) {
      Transfer<Outcome> declined = pair.client().send(message(LARGE));
      get(pair.server().nextOffer()).orElseThrow().decline("no");
      Transfer<Outcome> cancelled = pair.client().send(message(SMALL));
      cancelled.cancel();
      assertThatThrownBy(() -> get(declined.result())).hasMessageContaining("DECLINED");
      assertThatThrownBy(() -> get(cancelled.result())).hasMessageContaining("NOT_SENT");
    }
    failToConnect();
    assertThat(value("sends.failed", "outcome", "declined")).isOne();
    assertThat(value("sends.failed", "outcome", "not_sent")).isOne();
    assertThat(value("bytes") + value("send.latency")).isZero();
    awaitValue(2, () -> value("channels.closed", "reason", "incompatible"));
    assertThat(value("handshakes")).isEqualTo(2);
  }

  @Test
  void aSendThatFailsForWantOfAConnectionIsCounted() throws Exception {
    TestProbe<Channel.Event> handler = kit.createTestProbe();
    TestProbe<Channel.Answer> answers = kit.createTestProbe();
    try (var neverAccepts = get(AsyncListener.listen(system, Endpoint.parse("127.0.0.1:0")))) {
      ferry
          .keepConnected(neverAccepts.endpoint(), handler.ref())
          .tell(Channel.send(message(SMALL)).answerTo(answers.ref(), 0).within(Duration.ZERO));

      assertThat(answers.receiveMessage(Duration.ofSeconds(60)).succeeded()).isFalse();
      assertThat(value("sends.failed", "outcome", "not_sent")).isOne();
    }
  }

  @Test
  void thePoolsGaugesFollowItsTensorsAndTagsTellSystemsApart() {
    ActorTestKit other = ActorTestKit.create();
    try (Tensor tensor = ferry.allocate(DType.U8, LARGE)) {
      new TensorferryMetrics(other.system(), Tags.of("system", "other")).bindTo(registry);
      assertThat(value("pool.used")).isEqualTo(LARGE);
      assertThat(value("pool.used", "system", "other")).isZero();
      assertThat(value("pool.reserved")).isEqualTo(LARGE);
    } finally {
      other.shutdownTestKit();
    }
    assertThat(value("pool.used")).isZero();
  }

  @Test
  void theManualListsEveryMeterAndNoOther() throws Exception {
    assertThat(
            Pattern.compile("(?m)^\\| `(tensorferry\\.[a-z.]+)` ")
                .matcher(Files.readString(Path.of("../docs/tasks/observability.md")))
                .results()
                .map(match -> match.group(1)))
        .containsExactlyInAnyOrderElementsOf(
            registry.getMeters().stream()
                .map(meter -> meter.getId().getName())
                .distinct()
                .toList());
  }

  @Test
  void aRecordingHasHandshakesLargeTransfersAndASampleOfSmallOnes(@TempDir Path folder)
      throws Exception {
    Path file = folder.resolve("recording.jfr");
    try (Recording recording = new Recording()) {
      Stream.of("Handshake", "Send", "Receive")
          .forEach(name -> recording.enable("io.tensorferry." + name).withThreshold(Duration.ZERO));
      recording.start();
      try (var pair = ChannelPair.openAsync(system, tcp, tcp)) {
        for (int i = 0; i < SAMPLING_INTERVAL; i++) {
          move(pair, SMALL);
        }
        move(pair, LARGE);
      }
      failToConnect();
      awaitValue(4, () -> value("channels.closed"));
      recording.dump(file);
    }
    List<RecordedEvent> events =
        RecordingFile.readAllEvents(file).stream()
            .filter(event -> event.getEventType().getName().startsWith("io.tensorferry."))
            .toList();
    assertThat(events)
        .extracting(
            event -> event.getEventType().getLabel(),
            event -> event.getString("provider"),
            event -> event.getString("outcome"),
            event -> event.hasField("bytes") ? (int) event.getLong("bytes") : 0)
        .containsExactlyInAnyOrder(
            tuple("Handshake", "tcp", "ESTABLISHED", 0),
            tuple("Handshake", "tcp", "ESTABLISHED", 0),
            tuple("Handshake", "none", "INCOMPATIBLE", 0),
            tuple("Handshake", "none", "INCOMPATIBLE", 0),
            tuple("Send", "tcp", "SENT", SMALL),
            tuple("Send", "tcp", "DELIVERED", LARGE),
            tuple("Receive", "tcp", "DELIVERED", SMALL),
            tuple("Receive", "tcp", "DELIVERED", LARGE));
    assertThat(events)
        .allSatisfy(
            event -> {
              assertThat(event.getString("peer")).contains("127.0.0.1:");
              assertThat(event.getString("channel")).startsWith("tensorferry-channel-");
            })
        .anySatisfy(event -> assertThat(event.getDuration()).isPositive());
  }

  private void failToConnect() {
    assertThatThrownBy(() -> ChannelPair.openAsync(system, tcp, tcp.withProvider("shm")))
        .hasMessageContaining("provider");
  }

  private void move(ChannelPair<AsyncChannel> pair, int bytes) throws Exception {
    get(pair.client().send(message(bytes)).result());
    get(pair.server().receive()).orElseThrow().close();
  }

  private TensorMessage message(int bytes) {
    return TensorMessage.of("x", ferry.allocate(DType.U8, bytes));
  }

  private RequiredSearch find(String name, String... tags) {
    return registry.get("tensorferry." + name).tags(tags);
  }

  /** The sum of the matching meters' values or counts. */
  private double value(String name, String... tags) {
    return find(name, tags).meters().stream()
        .map(Meter::measure)
        .mapToDouble(measurements -> measurements.iterator().next().getValue())
        .sum();
  }

  // A gauge raises no event.
  private static void awaitValue(double expected, DoubleSupplier gauge) {
    long startNs = System.nanoTime();
    while (gauge.getAsDouble() != expected) {
      assertThat(System.nanoTime() - startNs)
          .as("the wait for %s, now %s", expected, gauge.getAsDouble())
          .isLessThan(SECONDS.toNanos(60));
      LockSupport.parkNanos(1_000_000);
    }
  }

  private static <T> T get(CompletionStage<T> stage) throws Exception {
    return stage.toCompletableFuture().get(60, SECONDS);
  }
}
