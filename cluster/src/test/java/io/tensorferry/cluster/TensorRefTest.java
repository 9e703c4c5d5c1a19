package io.tensorferry.cluster;

import static io.tensorferry.cluster.Member.PATIENCE;
import static io.tensorferry.cluster.Member.assertFails;
import static io.tensorferry.cluster.Member.await;
import static io.tensorferry.cluster.Member.pattern;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import akka.actor.testkit.typed.javadsl.TestProbe;
import akka.actor.typed.ActorRefResolver;
import akka.actor.typed.javadsl.Behaviors;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.cluster.TensorClusterException.Kind;
import io.tensorferry.cluster.internal.fetch.Rows;
import io.tensorferry.cluster.internal.members.LocalMember;
import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.TensorMessage;
import java.io.NotSerializableException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class TensorRefTest extends OnCluster {
  public static final class Job {
    public TensorRef input;
  }

  @Test
  void aRefCrossesArteryAndEveryMemberFetchesIt() throws Exception {
    TestProbe<TensorRef> consumer = b.probe();
    try (TensorLease lease = a.cluster().lease(table(), PATIENCE)) {
      ActorRefResolver.get(a.system)
          .resolveActorRef(ActorRefResolver.get(b.system).toSerializationFormat(consumer.ref()))
          .tell(lease.ref());
      TensorRef ref = consumer.receiveMessage();
      assertThat(ref).isEqualTo(lease.ref()).isNotSameAs(lease.ref());
      for (Member member : all) {
        try (TensorMessage copy = await(member.cluster().fetch(ref, PATIENCE))) {
          assertThat(copy.tensors().keySet()).containsExactly("table", "scale");
          assertThat(copy.tensor("table").bytes()).isEqualTo(pattern(1, 4000 * 1024));
          assertThat(copy.metadata()).isEqualTo(Map.of("version", "7"));
          copy.tensor("table").floats().put(0, 0); // The next member still gets the original.
        }
      }
    }
  }

  @Test
  void aRangeOfRowsIsFetchedAloneAndABadOneIsRefused() throws Exception {
    try (TensorLease lease = a.cluster().lease(table(), PATIENCE);
        TensorMessage rows = await(b.cluster().fetchRows(lease.ref(), "table", 10, 3, PATIENCE))) {
      assertThat(rows.tensors()).containsOnlyKeys("table");
      assertThat(rows.tensor("table").spec()).isEqualTo(TensorSpec.of(DType.F32, 3, 256));
      assertThat(rows.tensor("table").bytes())
          .isEqualTo(pattern(1, 4000 * 1024).slice(10 * 1024, 3 * 1024));
      for (Rows bad :
          List.of(
              new Rows("table", 3999, 2),
              new Rows("table", -1, 1),
              new Rows("table", 1, Long.MAX_VALUE),
              new Rows("scale", 0, 1),
              new Rows("absent", 0, 1))) {
        assertFails(
            b.cluster().fetchRows(lease.ref(), bad.tensor(), bad.first(), bad.count(), PATIENCE),
            Kind.BAD_RANGE,
            "fetch rows that it has");
      }
    }
  }

  @Test
  void aReleasedExpiredOrGuessedRefGivesATypedError() {
    TensorLease released = a.cluster().lease(a.message(1, 64), PATIENCE);
    released.close();
    TensorLease expired = a.cluster().lease(a.message(2, 64), Duration.ofMillis(1));
    a.awaitEmptyPool();
    assertThat(expired.renew(PATIENCE)).isFalse();
    try (TensorLease other = a.cluster().lease(a.message(3, 64), PATIENCE)) {
      TensorRef guessed = new TensorRef(a.address, "0".repeat(32));
      TensorRef misplaced = new TensorRef(c.address, other.ref().id);
      for (TensorRef ref : List.of(released.ref(), expired.ref(), guessed, misplaced)) {
        assertFails(b.cluster().fetch(ref, PATIENCE), Kind.NOT_LEASED, "ask its owner");
      }
    }
  }

  @Test
  void aRenewalMovesTheEnd() {
    TensorLease lease = a.cluster().lease(a.message(1, 64), Duration.ofDays(1));
    assertThat(lease.renew(Duration.ofMillis(1))).isTrue();
    a.awaitEmptyPool();
    assertThat(lease.isOpen()).isFalse();
  }

  @Test
  void aFetchUnderWayOutlivesItsLease() throws Exception {
    int bytes = 16 << 20;
    TensorLease lease = a.cluster().lease(a.message(5, bytes), PATIENCE);
    CountDownLatch begun = new CountDownLatch(1);
    // On the loop, which so cannot finish the transfer first.
    b.system.systemActorOf(
        Behaviors.<String>setup(
            context -> {
              context.getSelf().tell("look");
              return Behaviors.receiveMessage(
                  look -> {
                    if (b.pool().bytesInUse() < bytes) {
                      context.getSelf().tell(look);
                      return Behaviors.same();
                    }
                    lease.close();
                    try (var reuse = a.pool().allocate(DType.U8, bytes)) {
                      reuse.bytes().putLong(bytes - 8, 0);
                    }
                    begun.countDown();
                    return Behaviors.stopped();
                  });
            }),
        "releaser",
        Tensorferry.get(b.system).loopProps());
    try (TensorMessage copy = await(b.cluster().fetch(lease.ref(), PATIENCE))) {
      assertThat(begun.getCount()).isZero();
      assertThat(copy.tensor("w").bytes().equals(pattern(5, bytes))).isTrue();
    }
  }

  @Test
  void manyFetchesInBothDirectionsEachGetTheirOwn() throws Exception {
    List<TensorLease> leases =
        IntStream.range(0, 100)
            .mapToObj(
                i -> all.get(i % 2).cluster().lease(all.get(i % 2).message(i, i * 999), PATIENCE))
            .toList();
    List<CompletableFuture<TensorMessage>> copies =
        IntStream.range(0, 100)
            .mapToObj(i -> all.get(1 - i % 2).cluster().fetch(leases.get(i).ref(), PATIENCE))
            .toList();
    for (int i = 0; i < 100; i++) {
      try (TensorMessage copy = await(copies.get(i))) {
        assertThat(copy.tensor("w").bytes()).isEqualTo(pattern(i, i * 999));
      }
    }
    leases.forEach(TensorLease::close);
  }

  @Test
  void fetchesDoNotFillTheirChannelsSendQueue() throws Exception {
    int bytes = 4 << 20;
    try (Guest guest = guest("tensorferry.channel { max-queued-sends = 1, max-queued-bytes = 1 }");
        TensorLease lease =
            guest.member().cluster().lease(guest.member().message(1, bytes), PATIENCE)) {
      List<CompletableFuture<TensorMessage>> copies =
          IntStream.range(0, 8).mapToObj(i -> a.cluster().fetch(lease.ref(), PATIENCE)).toList();
      for (CompletableFuture<TensorMessage> fetched : copies) {
        try (TensorMessage copy = await(fetched)) {
          assertThat(copy.tensor("w").bytes().equals(pattern(1, bytes))).isTrue();
        }
      }
    }
  }

  @Test
  void theCopyForACancelledFetchIsClosed() throws Exception {
    try (TensorLease lease = a.cluster().lease(table(), PATIENCE)) {
      CompletableFuture<TensorMessage> abandoned = b.cluster().fetch(lease.ref(), PATIENCE);
      if (!abandoned.cancel(false)) {
        abandoned.join().close();
      }
      await(b.cluster().fetch(lease.ref(), PATIENCE)).close();
      b.awaitEmptyPool();
    }
  }

  @Test
  void aFetchThatCannotFitOrFinishSaysSo() throws Exception {
    try (Guest guest = guest("tensorferry.max-native-memory = 64MiB");
        TensorLease lease =
            a.cluster()
                .lease(TensorMessage.of("w", a.pool().allocate(DType.U8, 80 << 20)), PATIENCE)) {
      TensorCluster small = guest.member().cluster();
      assertFails(small.fetch(lease.ref(), PATIENCE), Kind.NOT_DELIVERED, "out of memory");
      TensorRef nobodys = TensorRef.parse("tensorref:akka://test@127.0.0.1:1/" + lease.ref().id);
      assertFails(small.fetch(nobodys, Duration.ofMillis(1)), Kind.TIMED_OUT, "allow longer");
    }
  }

  @Test
  void jacksonBindsARefAsAString() throws Exception {
    Job job = new Job();
    job.input = new TensorRef(a.address, LocalMember.randomId());
    ObjectMapper mapper = new ObjectMapper();
    String json = mapper.writeValueAsString(job);
    assertThat(json).isEqualTo("{\"input\":\"" + job.input + "\"}");
    assertThat(mapper.readValue(json, Job.class).input).isEqualTo(job.input);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "",
        "tensorref:akka://test@host:1/123",
        "tensorref:akka://test/00000000000000000000000000000000",
        "tensorref:akka://test@host:port/00000000000000000000000000000000",
        "tensorref:akka://te\nst@host:1/00000000000000000000000000000000"
      })
  void otherTextIsNotARef(String text) {
    assertThatIllegalArgumentException().isThrownBy(() -> TensorRef.parse(text));
    assertThatThrownBy(() -> new ClusterSerializer().fromBinary(text.getBytes(), "REF"))
        .isInstanceOf(NotSerializableException.class);
  }

  @Test
  void aRefusedLeaseLeavesTheMessageWithItsOwner() {
    try (TensorMessage message = a.message(1, 8)) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> a.cluster().lease(message, Duration.ZERO));
      assertThat(message.isOpen()).isTrue();
    }
  }

  private static TensorMessage table() {
    return TensorMessage.builder()
        .add("table", a.tensor(1, DType.F32, 4000, 256))
        .add("scale", a.tensor(2, DType.F64))
        .metadata("version", "7")
        .build();
  }
}
