package io.tensorferry.cluster;

import static io.tensorferry.cluster.Member.PATIENCE;
import static io.tensorferry.cluster.Member.await;
import static io.tensorferry.cluster.Member.pattern;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import akka.actor.Address;
import akka.actor.testkit.typed.javadsl.TestProbe;
import akka.actor.typed.ActorRef;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.testkit.ChannelPair;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Safetensors;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.internal.TensorAccess;
import io.tensorferry.tensors.internal.payload.Payload;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletionStage;
import java.util.stream.Stream;
import org.assertj.core.api.Condition;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class BroadcastTest extends OnCluster {
  private static final int BYTES = 5 << 20;
  private static final String ONE_AT_A_TIME = "tensorferry.cluster.broadcast.budget = 1";

  @Test
  void everyKindOfTensorReachesEveryMemberAndTheSourceSendsItOnce() throws Exception {
    var inboxes = List.of(subscribe(b, "kinds"), subscribe(c, "kinds"));
    TensorMessage.Builder builder = TensorMessage.builder().metadata("step", "the user's own");
    try (Tensor parent = a.tensor(1, DType.U8, 3, 100_000)) {
      builder.add("blocks", parent.blocks(1, 2, 0));
    }
    builder.add("empty", a.tensor(2, DType.F32, 0, 4)).add("scalar", a.tensor(3, DType.F64));
    builder.add("one long row", a.tensor(4, DType.BF16, 1, 1 << 20));
    for (int i = 0; i < 3000; i++) {
      builder.add("small " + i, a.tensor(i, DType.U8, i % 7));
    }
    try (TensorMessage sent = builder.build()) {
      Broadcast.Report report = await(a.cluster().broadcast("kinds", sent, of(c, b, c), PATIENCE));
      assertThat(report.delivered()).containsExactly(b.address, c.address);
      assertThat(report.bytesSent()).isEqualTo(sent.byteSize());
      for (var inbox : inboxes) {
        try (Broadcast.Received received = inbox.receiveMessage()) {
          assertThat(received.source()).isEqualTo(a.address);
          assertSame(received.message(), sent);
        }
      }
    }
  }

  @Test
  void theSourceMayBeARecipientAndTheMessageOrTheListEmpty() throws Exception {
    var inboxes = all.stream().map(member -> subscribe(member, "empty")).toList();
    try (TensorMessage note = TensorMessage.builder().metadata("say", "hello").build()) {
      Broadcast.Report toNobody = await(b.cluster().broadcast("empty", note, of(), PATIENCE));
      assertThat(toNobody.succeeded()).isFalse();
      assertThat(toNobody.toString()).contains("no member");
      assertThat(await(b.cluster().broadcast("empty", note, of(a, b, c), PATIENCE)).delivered())
          .hasSize(3);
    }
    for (var inbox : inboxes) {
      try (Broadcast.Received received = inbox.receiveMessage()) {
        assertThat(received.message().metadata()).isEqualTo(Map.of("say", "hello"));
      }
    }
  }

  @Test
  void aSubscriberCannotWriteToWhatItGets() throws Exception {
    var inbox = subscribe(b, "shared");
    await(broadcast(a, "shared", 1, of(b), PATIENCE));
    try (TensorMessage message = take(inbox, 1).keep();
        Tensor share = message.tensor("w").share();
        Tensor slice = share.slice(1, 2);
        Tensor blocks = share.blocks(2, 3);
        Tensor other = b.tensor(2, DType.U8, 2)) {
      for (Tensor part : List.of(slice, blocks)) {
        assertThat(part.isWritable()).isFalse();
        assertThat(part.bytes().isReadOnly()).isTrue();
        assertThatThrownBy(() -> other.copyTo(part)).hasMessageContaining("writable");
      }
      // Posts and accepted offers both ask this.
      Payload target = TensorAccess.get().pin(message);
      assertThat(target.problemAsTarget()).contains("read-only");
      target.release();
    }
  }

  @Test
  void aSubscriberThatHoardsLeavesHalfOfTheNativeMemory() throws Exception {
    try (Guest guest =
        guest(
            "tensorferry { max-native-memory = 64MiB, cluster.broadcast.budget-timeout = 1ms }")) {
      var hoarder = subscribe(guest.member(), "hoard");
      int delivered = 0;
      while (await(broadcast(a, "hoard", 1, of(guest.member()), PATIENCE)).succeeded()) {
        delivered++;
      }
      assertThat(delivered).isEqualTo((32 << 20) / BYTES);
      guest.member().pool().allocate(DType.U8, 16 << 20).close();
      for (int i = 0; i < delivered; i++) {
        take(hoarder, 1).close();
      }
    }
  }

  @Test
  void theChainGoesRoundAMemberWithNoMemory() throws Exception {
    try (Guest guest = guest("tensorferry.max-native-memory = 64MiB");
        TensorMessage large = TensorMessage.of("w", a.pool().allocate(DType.U8, 80 << 20).seal())) {
      subscribe(guest.member(), "large");
      Broadcast.Report report =
          await(a.cluster().broadcast("large", large, of(guest.member()), PATIENCE));
      assertThat(report.failed().get(guest.member().address)).contains("max-native-memory");
      guest.member().awaitEmptyPool();
    }
  }

  @Test
  void aFileWithMoreThanAChannelCarriesIsNeitherBroadcastNorSent(@TempDir Path folder)
      throws Exception {
    String header =
        "{\"" + "n".repeat(70_000) + "\":{\"dtype\":\"U8\",\"shape\":[0],\"data_offsets\":[0,0]}}";
    ByteBuffer file = ByteBuffer.allocate(8 + header.length()).order(ByteOrder.LITTLE_ENDIAN);
    Path path =
        Files.write(
            folder.resolve("long"),
            file.putLong(header.length()).put(header.getBytes(UTF_8)).array());
    try (TensorMessage message = Safetensors.read(path, a.pool());
        var pair = ChannelPair.openAsync(a.system)) {
      assertThatThrownBy(() -> a.cluster().broadcast("long", message, of(b), PATIENCE))
          .isInstanceOf(IllegalArgumentException.class)
          .hasMessageContaining("above the limit");
      assertThatThrownBy(() -> await(pair.client().send(message).result()))
          .hasMessageContaining("above the limit");
      pair.client().send(a.message(1, 8));
      await(pair.server().receive()).orElseThrow().close();
    }
  }

  @Test
  void aMemberForgetsTheLayoutLongBeforeTheTimeout() throws Exception {
    var inbox = subscribe(b, "forgotten");
    try (TensorMessage note = TensorMessage.builder().metadata("say", "hello").build()) {
      await(a.cluster().broadcast("forgotten", note, of(b), Duration.ofDays(1)));
    }
    WeakReference<String> said = takeWeakly(inbox, "say");
    b.awaitTrue(
        () -> {
          System.gc();
          return said.refersTo(null);
        });
  }

  @Test
  void theChainGoesRoundAMemberWithNoSubscriber() throws Exception {
    var inboxes = List.of(subscribe(a, "gap"), subscribe(c, "gap"));
    Broadcast.Report report = await(broadcast(c, "gap", 1, of(a, b, c), PATIENCE));
    assertThat(report.failed()).containsOnlyKeys(b.address);
    assertThat(report.failed().get(b.address)).contains("call TensorCluster.subscribe(\"gap\"");
    inboxes.forEach(inbox -> take(inbox, 1).close());
  }

  @Test
  void broadcastsFromAllMembersAtOnceDoNotBlockEachOther() throws Exception {
    all.forEach(member -> member.cluster().subscribe("all", ignoring(member)));
    var reports =
        Stream.of(a, b, c, c, b, a)
            .map(source -> broadcast(source, "all", 1, of(c, a, b), PATIENCE))
            .toList();
    for (var report : reports) {
      assertThat(await(report).failed()).isEmpty();
    }
  }

  @Test
  void aSubscriberThatHoldsItsBudgetHoldsUpTheNextUntilItKeepsOrCloses() throws Exception {
    var inbox = subscribe(b, "held");
    await(broadcast(a, "held", 1, of(b), PATIENCE));
    try (TensorMessage first = take(inbox, 1)) {
      Broadcast.Report late = await(broadcast(a, "held", 2, of(b), Duration.ofMillis(300)));
      assertThat(late.failed().get(b.address)).contains("allow longer");
      assertThat(late.bytesSent()).isZero();
      var waiting = broadcast(a, "held", 3, of(b), PATIENCE);
      first.keep();
      assertThat(await(waiting).succeeded()).isTrue();
      take(inbox, 3).close();
    }
  }

  @Test
  void aMemberRefusesWhatIsPastItsLimitsOrItsBudget() throws Exception {
    String limits =
        "tensorferry { cluster.broadcast.budget-timeout = 1ms, channel.max-message-size = 6MiB }";
    try (Guest guest = guest(ONE_AT_A_TIME + ", " + limits);
        TensorMessage large = a.message(1, 7 << 20)) {
      var hoarder = subscribe(guest.member(), "full");
      assertThat(await(a.cluster().broadcast("full", large, of(guest.member()), PATIENCE)).failed())
          .hasValueSatisfying(
              new Condition<>(why -> why.contains("max-message-size"), "the limit"));
      await(broadcast(a, "full", 1, of(guest.member()), PATIENCE));
      var inbox = subscribe(c, "full");
      Broadcast.Report report = await(broadcast(a, "full", 2, of(guest.member(), c), PATIENCE));
      assertThat(report.failed().get(guest.member().address)).contains("close or keep() them");
      take(inbox, 2).close();
      take(hoarder, 1).close();
    }
  }

  @Test
  void limitsThatTheMessageKeepsToDoNotStopItsPieces() throws Exception {
    String limits = "max-queued-sends = 1, max-queued-bytes = 1, max-metadata-entries = 0";
    try (Guest guest = guest("tensorferry.channel { " + limits + " }")) {
      Member strict = guest.member();
      var inboxes = List.of(subscribe(strict, "strict"), subscribe(b, "strict"));
      assertThat(await(broadcast(strict, "strict", 1, of(strict, b), PATIENCE)).failed()).isEmpty();
      inboxes.forEach(inbox -> take(inbox, 1).close());
    }
  }

  @Test
  void aMemberThatReceivesOnAGpuTakesBroadcastsOnTheHost() throws Exception {
    try (Guest guest = guest("tensorferry.channel.receive-device = \"cuda:0\"")) {
      var inbox = subscribe(guest.member(), "host");
      assertThat(await(broadcast(a, "host", 1, of(guest.member()), PATIENCE)).failed()).isEmpty();
      take(inbox, 1).close();
    }
  }

  @Test
  void membersLetGoOfABroadcastWhoseSourceIsDowned() throws Exception {
    var tail = subscribe(c, "orphan");
    var head = subscribe(b, "orphan");
    await(broadcast(a, "orphan", 1, of(c), PATIENCE));
    try (Guest source = guest("");
        TensorMessage blocking = take(tail, 1)) {
      broadcast(source.member(), "orphan", 2, of(b, c), Duration.ofHours(1));
      take(head, 2).close();
      assertThat(b.pool().bytesInUse())
          .as("what is held for the tail")
          .isGreaterThanOrEqualTo(BYTES);
      a.down(source.member());
      b.awaitEmptyPool();
      assertThat(blocking.isOpen()).isTrue();
      tail.stop();
    }
  }

  @Test
  void aMemberThatStopsWithAllItHadToPassOnIsGoneRound() throws Exception {
    // By name, so that it sorts after the others.
    try (Guest last = guest("akka.remote.artery.canonical.hostname = localhost, " + ONE_AT_A_TIME);
        Guest middle = guest("")) {
      var tail = subscribe(last.member(), "repair");
      var dying = subscribe(middle.member(), "repair");
      await(broadcast(a, "repair", 1, of(last.member()), PATIENCE));
      var report = broadcast(a, "repair", 2, of(middle.member(), last.member()), PATIENCE);
      take(dying, 2).close();
      middle.close();
      take(tail, 1).close();
      assertThat(await(report).delivered()).contains(last.member().address);
      assertThat(await(report).bytesSent()).isEqualTo(2L * BYTES);
      take(tail, 2).close();
      last.member().awaitEmptyPool();
      tail.expectNoMessage(Duration.ZERO);
    }
  }

  private static ActorRef<Broadcast.Received> ignoring(Member member) {
    // Unhandled, so that only the dead letters close them.
    return member.system.systemActorOf(
        Behaviors.receiveMessage(received -> Behaviors.unhandled()), "ignoring", Props.empty());
  }

  private static void assertSame(TensorMessage got, TensorMessage sent) {
    assertThat(got.metadata()).isEqualTo(sent.metadata());
    assertThat(List.copyOf(got.tensors().keySet())).isEqualTo(List.copyOf(sent.tensors().keySet()));
    sent.tensors()
        .forEach(
            (name, tensor) -> {
              assertThat(got.tensor(name).spec()).isEqualTo(tensor.spec());
              // A view of a block list covers one block.
              for (long from = 0; from < tensor.byteSize(); from += 100_000) {
                int bytes = (int) Math.min(100_000, tensor.byteSize() - from);
                assertThat(got.tensor(name).bytes(from, bytes))
                    .isEqualTo(tensor.bytes(from, bytes));
              }
            });
  }

  private static CompletionStage<Broadcast.Report> broadcast(
      Member source, String topic, long seed, List<Address> members, Duration timeout) {
    try (TensorMessage message = source.message(seed, BYTES)) {
      return source.cluster().broadcast(topic, message, members, timeout);
    }
  }

  private static TensorMessage take(TestProbe<Broadcast.Received> inbox, long seed) {
    TensorMessage message = inbox.receiveMessage().message();
    assertThat(message.tensor("w").bytes()).isEqualTo(pattern(seed, BYTES));
    return message;
  }

  private static WeakReference<String> takeWeakly(TestProbe<Broadcast.Received> inbox, String key) {
    try (Broadcast.Received received = inbox.receiveMessage()) {
      assertThat(received.message().metadata()).containsKey(key);
      return new WeakReference<>(received.message().metadata().get(key));
    }
  }

  private static TestProbe<Broadcast.Received> subscribe(Member member, String topic) {
    TestProbe<Broadcast.Received> inbox = member.probe();
    member.cluster().subscribe(topic, inbox.ref());
    return inbox;
  }

  private static List<Address> of(Member... members) {
    return Stream.of(members).map(member -> member.address).toList();
  }
}
