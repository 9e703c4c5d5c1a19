package io.tensorferry.verbs.internal.ibverbs;

import io.tensorferry.verbs.internal.VerbsException;
import java.time.Duration;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Repeats what a slow check last returned or threw, for a short while. Not thread-safe. */
final class RecentVerdict<T> {
  static final Duration LIFETIME = Duration.ofSeconds(5);

  private final Supplier<T> check;
  private final LongSupplier clockNs;
  private @Nullable Supplier<T> verdict;
  private long checkedAtNs;

  RecentVerdict(Supplier<T> check, LongSupplier clockNs) {
    this.check = check;
    this.clockNs = clockNs;
  }

  T get() {
    if (verdict == null || clockNs.getAsLong() - checkedAtNs >= LIFETIME.toNanos()) {
      verdict = checkNow();
      checkedAtNs = clockNs.getAsLong();
    }
    return verdict.get();
  }

  private Supplier<T> checkNow() {
    try {
      T result = check.get();
      return () -> result;
    } catch (VerbsException e) {
      return () -> {
        throw new VerbsException(String.valueOf(e.getMessage()), e);
      };
    }
  }
}
