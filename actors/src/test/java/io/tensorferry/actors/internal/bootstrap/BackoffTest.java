package io.tensorferry.actors.internal.bootstrap;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.SplittableRandom;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class BackoffTest {
  private static final Duration MAX = Duration.ofSeconds(10);

  private final Backoff backoff = new Backoff(Duration.ofSeconds(1), MAX, new SplittableRandom(1));

  @Test
  void itDoublesUpToItsBoundAndIsSpreadOut() {
    for (long ceilingMs : new long[] {1000, 2000, 4000, 8000, 10_000}) {
      assertThat(backoff.next(0).toMillis()).isBetween(ceilingMs / 2, ceilingMs);
    }
    assertThat(Stream.generate(() -> backoff.next(0)).limit(100))
        .doesNotHaveDuplicates()
        .allSatisfy(delay -> assertThat(delay).isBetween(MAX.dividedBy(2), MAX));
  }

  @Test
  void onlyAConnectionThatLastedStartsItOver() {
    backoff.next(0);
    backoff.next(0);
    assertThat(backoff.next(MAX.toNanos() - 1)).isGreaterThanOrEqualTo(Duration.ofSeconds(2));
    assertThat(backoff.next(MAX.toNanos())).isLessThanOrEqualTo(Duration.ofSeconds(1));
    assertThat(backoff.failures()).isOne();
  }
}
