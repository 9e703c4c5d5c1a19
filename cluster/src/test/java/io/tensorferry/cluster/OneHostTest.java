package io.tensorferry.cluster;

import static io.tensorferry.cluster.Member.PATIENCE;
import static io.tensorferry.cluster.Member.await;
import static io.tensorferry.cluster.Member.pattern;
import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.testkit.typed.javadsl.TestProbe;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletionStage;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/** How many copies the members of one host end up with. */
@EnabledOnOs(value = OS.LINUX, disabledReason = "only Linux has the shm provider")
class OneHostTest extends OnCluster {
  /** Two are past a topic's budget. */
  private static final int BYTES = 5 << 20;

  private static final String TOPIC = "one-host";

  private final List<TestProbe<Broadcast.Received>> inboxes = new ArrayList<>();

  @Test
  void everyFetchOfASealedMessageMapsItAndOutlivesTheLease() throws Exception {
    TensorMessage message = a.message(1, BYTES).seal();
    Pages original = Pages.of(message);
    List<TensorMessage> fetched = new ArrayList<>();
    try (TensorLease lease = a.cluster().lease(message, PATIENCE)) {
      for (Member member : List.of(a, b, b, c)) {
        fetched.add(await(member.cluster().fetch(lease.ref(), PATIENCE)));
      }
    }
    a.message(2, BYTES).close();
    for (TensorMessage each : fetched) {
      try (each) {
        assertThat(Pages.of(each)).isEqualTo(original);
        assertThat(each.tensor("w").isWritable()).isFalse();
        assertThat(each.tensor("w").bytes().equals(pattern(1, BYTES))).isTrue();
      }
    }
  }

  @Test
  void aFetchOfAnUnsealedMessageIsAWritableCopy() throws Exception {
    TensorMessage message = a.message(1, BYTES);
    Pages original = Pages.of(message);
    try (TensorLease lease = a.cluster().lease(message, PATIENCE);
        TensorMessage copy = await(b.cluster().fetch(lease.ref(), PATIENCE))) {
      assertThat(Pages.of(copy)).isNotEqualTo(original);
      assertThat(copy.tensor("w").isWritable()).isTrue();
    }
  }

  @Test
  void everyMemberMapsASealedBroadcast() throws Exception {
    try (TensorMessage message =
        TensorMessage.builder()
            .add("scale", b.tensor(2, DType.F64))
            .add("w", b.tensor(1, DType.U8, BYTES))
            .add("bias", b.tensor(3, DType.U8, 100_000))
            .build()
            .seal()) {
      assertThat(await(broadcast(b, message, a, b, c)).bytesSent()).isEqualTo(message.byteSize());
      assertThat(takeAll()).containsExactly(Pages.of(message));
    }
  }

  @Test
  void membersShareOneCopyOfWhatTheSourceMayWriteToAgain() throws Exception {
    try (TensorMessage message = a.message(1, BYTES)) {
      await(broadcast(a, message, a, b, c));
      message.tensor("w").bytes().put(pattern(2, BYTES));
      assertThat(takeAll()).hasSize(1).doesNotContain(Pages.of(message));
    }
  }

  @Test
  void whatTheSourceHasClosedIsNotCopiedAndCountsAgainstTheBudget() throws Exception {
    try (TensorMessage first = a.message(2, BYTES).seal()) {
      await(broadcast(a, first, b));
    }
    TensorMessage held = inboxes.get(0).receiveMessage().message();
    TensorMessage second = a.message(1, BYTES);
    Pages original = Pages.of(second);
    var report = a.cluster().broadcast(TOPIC, second, List.of(b.address), PATIENCE);
    second.close();
    // It takes the same channel, so the second has been opened by the time that this has failed.
    try (TensorMessage note = TensorMessage.builder().build()) {
      await(a.cluster().broadcast("nobodys", note, List.of(b.address), PATIENCE));
    }
    inboxes.get(0).expectNoMessage(Duration.ZERO);
    held.close();
    assertThat(await(report).failed()).isEmpty();
    assertThat(takeAll()).containsExactly(original);
  }

  @Test
  void membersBetweenTwoOtherHostsShareOneCopy() throws Exception {
    try (Guest far =
            guest(
                "akka.remote.artery.canonical.hostname = localhost,"
                    + " tensorferry.channel.providers = [tcp]");
        TensorMessage message = far.member().message(1, BYTES).seal()) {
      await(broadcast(far.member(), message, a, b, c, far.member()));
      var last = inboxes.remove(3);
      assertThat(takeAll()).hasSize(1).doesNotContain(Pages.of(message));
      inboxes.add(last);
      assertThat(takeAll()).hasSize(1);
    }
  }

  private CompletionStage<Broadcast.Report> broadcast(
      Member source, TensorMessage message, Member... members) {
    for (Member member : members) {
      TestProbe<Broadcast.Received> inbox = member.probe();
      member.cluster().subscribe(TOPIC, inbox.ref());
      inboxes.add(inbox);
    }
    return source
        .cluster()
        .broadcast(TOPIC, message, Stream.of(members).map(each -> each.address).toList(), PATIENCE);
  }

  /** All are open at once, so that none can lie where another did. */
  private Set<Pages> takeAll() throws IOException {
    List<TensorMessage> messages =
        inboxes.stream().map(inbox -> inbox.receiveMessage().message()).toList();
    inboxes.clear();
    Set<Pages> copies = new HashSet<>();
    for (TensorMessage message : messages) {
      assertThat(message.tensor("w").bytes().equals(pattern(1, BYTES))).isTrue();
      assertThat(message.tensor("w").isWritable()).isFalse();
      copies.add(Pages.of(message));
    }
    messages.forEach(TensorMessage::close);
    return copies;
  }
}
