package io.tensorferry.tests.channel;

import io.tensorferry.actors.ReceiveMode;
import java.util.List;
import java.util.Random;
import net.jqwik.api.Arbitraries;
import net.jqwik.api.Arbitrary;
import net.jqwik.api.Combinators;
import net.jqwik.api.Tuple;

/** What the two ends of one channel are set to, and what they do. */
record Scenario(Setup client, Setup server, List<Step> steps) {
  enum Action {
    SEND,
    CANCEL_SEND,
    SUPPLY,
    DECLINE,
    CANCEL_RECEIVE,
    RELEASE,
    RESUME,
    WAIT,
    CLOSE,
    ABORT
  }

  /** The seed chooses the action's details, such as its size or its target. */
  record Step(boolean byClient, Action action, int seed) {}

  record Setup(ReceiveMode mode, boolean shortQueue, String sizes) {
    String overrides() {
      return "receive-mode = %s, max-queued-sends = %d, %s"
          .formatted(mode, shortQueue ? 2 : 1000, sizes);
    }
  }

  static Arbitrary<Scenario> any() {
    Arbitrary<String> sizes =
        Combinators.combine(
                Arbitraries.of(1, 100_000, 1 << 28),
                Arbitraries.of(1, 20_000, 1 << 20, 1 << 24),
                Arbitraries.of(4, 16),
                Arbitraries.of(1, 3, 32),
                Arbitraries.of(4096, 50_000, 1 << 20))
            .as(
                "budget = %d, window = %d, control-depth = %d, chunk-depth = %d, chunk-size = %d"
                    ::formatted);
    Arbitrary<Setup> setup =
        Combinators.combine(
                Arbitraries.of(ReceiveMode.class), Arbitraries.of(false, false, false, true), sizes)
            .as(Setup::new);
    Arbitrary<Action> action =
        Arbitraries.frequency(
            Tuple.of(60, Action.SEND),
            Tuple.of(12, Action.CANCEL_SEND),
            Tuple.of(50, Action.SUPPLY),
            Tuple.of(6, Action.DECLINE),
            Tuple.of(10, Action.CANCEL_RECEIVE),
            Tuple.of(25, Action.RELEASE),
            Tuple.of(10, Action.RESUME),
            Tuple.of(50, Action.WAIT),
            Tuple.of(1, Action.CLOSE),
            Tuple.of(1, Action.ABORT));
    Arbitrary<Step> step =
        Combinators.combine(
                Arbitraries.of(true, false), action, Arbitraries.randomValue(Random::nextInt))
            .as(Step::new);
    return Combinators.combine(setup, setup, step.list().ofMinSize(20).ofMaxSize(200))
        .as(Scenario::new);
  }
}
