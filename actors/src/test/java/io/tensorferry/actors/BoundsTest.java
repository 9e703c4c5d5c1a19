package io.tensorferry.actors;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.internal.bootstrap.PeerLink;
import io.tensorferry.actors.internal.receive.HeapAllowance;
import io.tensorferry.protocol.internal.BootstrapCodec;
import io.tensorferry.protocol.internal.BootstrapMessage;
import io.tensorferry.protocol.internal.Frames;
import io.tensorferry.protocol.internal.Limits;
import io.tensorferry.verbs.internal.memory.MemoryException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** What a peer can make one end hold, or wait for. */
class BoundsTest {
  private final SimPair pair = new SimPair(4);
  private final SimEnd sender = pair.dialler;
  private final SimEnd receiver = pair.listener;

  @Test
  void withdrawnOffersDoNotPileUpAtASlowHandler() {
    receiver.configure("receive-mode = offers, window = 1000");
    pair.establish();
    for (int i = 0; i < 100; i++) {
      sender.tell(Channel.send(Patterns.message(sender.pool, i, 10)).within(Duration.ofMillis(1)));
      pair.world.runFor(Duration.ofMillis(5));
    }
    List<Channel.Offer> withdrawn = receiver.events(Channel.Offer.class);
    assertThat(withdrawn).hasSizeBetween(1, 2000 / 256);
    sender.send(Patterns.message(sender.pool, 100, 10), "last");
    withdrawn.forEach(offer -> offer.decline("too late"));
    receiver.onEvent =
        event -> {
          if (event instanceof Channel.Offer offer) {
            offer.acceptIntoPool();
          }
        };
    pair.world.runUntil(() -> sender.outcomes().contains(Outcome.DELIVERED));
    assertThat(Patterns.check(receiver.events(Channel.Received.class).get(0).message()))
        .isEqualTo(100);
    pair.close();
  }

  @Test
  void pushedMessagesPastTheBudgetStopAtTheWindow() {
    pair.world.ends.forEach(end -> end.provider().holdsEarlySends = true);
    receiver.configure("budget = 1, window = 350000");
    pair.establish();
    for (int i = 0; i < 10; i++) {
      sender.send(Patterns.message(sender.pool, i, 100_000), i);
      pair.world.runFor(Duration.ofMillis(10));
    }
    assertThat(receiver.info().pairs().get(0).bytesReceived()).isEqualTo(100_000 + 3 * 100_000);
    List<Long> seeds = new ArrayList<>();
    receiver.onEvent =
        event -> {
          if (event instanceof Channel.Received received) {
            seeds.add(Patterns.check(received.message().keep()));
          }
        };
    receiver.onEvent.accept(receiver.events(Channel.Received.class).get(0));
    pair.close();
    assertThat(seeds).isSorted().hasSize(10);
  }

  @Test
  void aLargeDescriptorIsSentAgainRatherThanKept() {
    AtomicLong frameBytes = new AtomicLong();
    sender.provider().tamperWithFrames = frame -> frameBytes.addAndGet(frame.length);
    pair.establish();
    for (int i = 0; i < 3; i++) {
      sender.send(Patterns.message(sender.pool, 1, new int[2000]), i);
    }
    pair.close();
    assertThat(frameBytes.get()).isGreaterThan(3 * 2000 * 14);
  }

  @Test
  void descriptorsPastTheHeapAllowanceEndOnlyTheirChannel() {
    pair.establish();
    List<HeapAllowance.Share> others = new ArrayList<>();
    List<Long> held = new ArrayList<>();
    for (int i = 0; i < 12; i++) {
      others.add(receiver.services.receiving.descriptorHeap().newShare());
      held.add(takeAll(others.get(i)));
    }
    sender.send(Patterns.message(sender.pool, 0, new int[20]), 0);
    pair.world.runUntil(() -> sender.outcomes().contains(Outcome.DELIVERED));
    sender.send(Patterns.message(sender.pool, 1, new int[2000]), 1);
    pair.world.runUntil(receiver::isStopped);
    assertThat(receiver.closed().reason().message()).contains("-Xmx");
    IntStream.range(0, others.size()).forEach(i -> others.get(i).adjust(-held.get(i)));
    pair.awaitEnd();
  }

  @Test
  void oneChannelsDescriptorsLeaveHeapForTheOthers() {
    HeapAllowance allowance = new HeapAllowance(128 << 20);
    assertThat(takeAll(allowance.newShare())).isEqualTo(96 << 20);
    assertThat(takeAll(allowance.newShare())).isEqualTo(24 << 20);
  }

  private static long takeAll(HeapAllowance.Share share) {
    long taken = 0;
    for (long step = 1L << 50; step > 0; step /= 2) {
      try {
        share.adjust(step);
        taken += step;
      } catch (MemoryException refused) {
        // A smaller step may fit.
      }
    }
    return taken;
  }

  @Test
  void aPeerThatNeverNamesItsControlPairTimesOut() {
    sender.bootstrap.drop = message -> message instanceof BootstrapMessage.ControlPair;
    pair.establish();
    pair.awaitEnd();
    assertThat(sender.closed().reason().kind()).isEqualTo(Kind.TIMED_OUT);
  }

  @Test
  void aLivePeerThatIgnoresItsGrantsHoldsTwoStagingBuffersAndThenFails() {
    receiver.provider().registers = true;
    receiver.provider().refusesTensors = true;
    receiver.configure("chunk-size = 16KiB");
    sender.configure("peer-timeout = 1h");
    AtomicLong grantBytes = new AtomicLong();
    pair.establish();
    receiver.provider().tamperWithFrames =
        frame -> {
          grantBytes.addAndGet(frame.length - Frames.HEADER_BYTES);
          sender.loop.slow = true;
        };
    sender.send(Patterns.message(sender.pool, 1, 1 << 20), 1);
    pair.world.runUntil(receiver::isStopped);
    assertThat(grantBytes).hasValue(2 * 40);
    assertThat(receiver.closed().reason().message()).contains("chunks that it was granted");
    sender.loop.slow = false;
    pair.awaitEnd();
  }

  @Test
  void aDiallerThatTalksOnBeforeItIsWelcomedIsCutOff() {
    PeerLink link = new PeerLink(Endpoint.of("simulated", 1), false);
    List<Kind> endings = new ArrayList<>();
    link.listen(
        new PeerLink.Listener() {
          @Override
          public void onMessage(BootstrapMessage message) {}

          @Override
          public void onEnd(Kind kind, String cause) {
            endings.add(kind);
          }
        });
    byte[] step = BootstrapCodec.encode(new BootstrapMessage.HandshakeNumNics("tcp", 1, ""));
    assertThat(link.maxMessageBytes()).isEqualTo(20 << 10);
    link.onMessage(step);
    assertThat(link.maxMessageBytes()).isEqualTo(2 << 10);
    assertThat(endings).isEmpty();
    link.onMessage(step);
    assertThat(endings).containsExactly(Kind.PROTOCOL_ERROR);
  }

  @Test
  void theLargestLegalHelloFitsItsLimit() {
    sender.settings =
        sender.settings.withMetadata(
            IntStream.range(1000, 1128)
                .boxed()
                .collect(Collectors.toMap(String::valueOf, key -> "v".repeat(124))));
    pair.establish();
    assertThat(BootstrapCodec.encode(sender.bootstrap.written.get(0)).length)
        .isBetween(16 << 10, Limits.MAX_HELLO_BYTES);
    assertThat(receiver.info().peer().metadata()).hasSize(128);
    pair.close();
  }
}
