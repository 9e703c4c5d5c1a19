package io.tensorferry.actors;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.verbs.internal.DeviceLimits;
import java.time.Duration;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Two channels on one thread, with devices, settings, traffic and timing that follow from a seed.
 */
class SimulationTest {
  private static final int SEEDS = Integer.getInteger("tensorferry.test.seeds", 150);
  private static final int MESSAGES = 30;

  static LongStream seeds() {
    return LongStream.range(0, SEEDS);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void everyMessageArrivesWholeAndInOrderUnlessItsSenderIsToldOtherwise(long seed) {
    SimPair pair = run(seed, false);
    assertConsistent(pair.dialler, pair.listener);
    assertConsistent(pair.listener, pair.dialler);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void corruptFramesEndInAnAnswerForEverySendAndLeakNothing(long seed) {
    for (SimEnd end : run(seed, true).world.ends) {
      assertThat(end.events(Channel.Answer.class))
          .map(Channel.Answer::token)
          .doesNotHaveDuplicates();
      assertThat(end.closed().reason().message()).doesNotContain("internal error");
    }
  }

  @Test
  void aSeedReplaysExactly() {
    SimPair first = run(7, false);
    SimPair second = run(7, false);
    assertThat(second.world.nowNs)
        .isEqualTo(first.world.nowNs)
        .isNotEqualTo(run(8, false).world.nowNs);
    assertThat(second.dialler.events.toString()).isEqualTo(first.dialler.events.toString());
  }

  private static SimPair run(long seed, boolean corrupt) {
    SimPair pair = new SimPair(seed);
    Random random = pair.world.random;
    boolean software = random.nextBoolean();
    for (SimEnd end : pair.world.ends) {
      configure(end, random, software);
      end.onEvent = event -> react(pair.world, end, event, corrupt);
      end.provider().tamperWithFrames =
          frame -> {
            if (corrupt && random.nextInt(20) == 0) {
              frame[random.nextInt(Math.min(frame.length, 96))] ^= (byte) (1 << random.nextInt(8));
            }
          };
    }
    pair.start();
    for (long number = 0; number < MESSAGES; number++) {
      for (SimEnd end : pair.world.ends) {
        if (!end.states().contains(ChannelState.CLOSING)) {
          Send send = end.send(Patterns.message(end.pool, number, sizes(random)), number);
          if (random.nextInt(6) == 0) {
            end.loop.schedule(10 * pair.world.jitterNs(), () -> end.tell(Channel.cancel(send)));
          }
        }
      }
      pair.world.runFor(Duration.ofNanos(pair.world.jitterNs()));
    }
    // A corrupt frame can lose a message, so only sound runs must finish without the close's help.
    if (!corrupt) {
      pair.world.runUntil(
          () -> pair.world.ends.stream().allMatch(end -> end.outcomes().size() == MESSAGES));
    }
    pair.dialler.tell(Channel.close());
    pair.awaitEnd();
    return pair;
  }

  private static void configure(SimEnd end, Random random, boolean software) {
    SimProvider provider = end.provider();
    provider.holdsEarlySends = software;
    provider.nics = software ? 1 : 1 + random.nextInt(3);
    provider.registers = !software && random.nextBoolean();
    provider.refusesTensors = random.nextBoolean();
    provider.limits =
        new DeviceLimits(
            4 << random.nextInt(5),
            48 << random.nextInt(8),
            1 + random.nextInt(8),
            4096 << random.nextInt(8),
            65_536L << random.nextInt(10));
    end.configure(
        "receive-mode = %s, budget = %d, window = %d, chunk-depth = %d, control-depth = %d"
            .formatted(
                random.nextBoolean() ? "pool" : "offers",
                1 << random.nextInt(22),
                1 << random.nextInt(21),
                1 + random.nextInt(8),
                4 + random.nextInt(14)));
  }

  private static int[] sizes(Random random) {
    return IntStream.range(0, random.nextInt(5) == 0 ? random.nextInt(200) : random.nextInt(4))
        .map(i -> random.nextInt(1 << random.nextInt(i < 4 ? 19 : 14)))
        .toArray();
  }

  private static void react(SimWorld world, SimEnd end, Channel.Event event, boolean corrupt) {
    if (event instanceof Channel.Received received) {
      if (!corrupt) {
        Patterns.check(received.message());
      }
      end.loop.schedule(3 * world.jitterNs(), received.message()::close);
    } else if (event instanceof Channel.Returned returned) {
      returned.memory().close();
    } else if (event instanceof Channel.Offer offer) {
      end.loop.schedule(5 * world.jitterNs(), () -> answer(world, end, offer));
    }
  }

  private static void answer(SimWorld world, SimEnd end, Channel.Offer offer) {
    int choice = world.random.nextInt(6);
    if (choice == 0 || offer.byteSize() > 1 << 24 || end.states().contains(ChannelState.CLOSING)) {
      offer.decline("no, thanks");
    } else if (choice < 3) {
      offer.acceptIntoPool();
    } else {
      TensorMessage.Builder memory = TensorMessage.builder();
      offer.specs().forEach((name, spec) -> memory.add(name, end.pool.allocate(spec)));
      offer.accept(memory.build());
    }
    if (world.random.nextInt(8) == 0) {
      end.loop.schedule(3 * world.jitterNs(), offer::cancel);
    }
  }

  private static void assertConsistent(SimEnd sender, SimEnd receiver) {
    List<Channel.Answer> answers = sender.events(Channel.Answer.class);
    assertThat(answers).map(Channel.Answer::token).hasSize(MESSAGES).doesNotHaveDuplicates();
    assertThat(sender.outcomes()).contains(Outcome.DELIVERED).doesNotContain(Outcome.UNKNOWN);
    assertThat(sender.closed().reason().isFailure()).as("%s", sender.closed()).isFalse();
    assertThat(receiver.events(Channel.Received.class))
        .map(received -> Long.valueOf(received.message().metadata().get("seed")))
        .isEqualTo(
            answers.stream()
                .filter(Channel.Answer::succeeded)
                .map(answer -> (Long) answer.token())
                .sorted()
                .toList());
  }
}
