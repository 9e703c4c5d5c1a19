package io.tensorferry.verbs.internal.ibverbs;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.verbs.internal.VerbsException;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class UnavailableTest {
  @Test
  void aMissingLibraryIsAVerbsException() {
    assertThatThrownBy(() -> Libibverbs.bind("libtensorferry-absent.so.1"))
        .isInstanceOf(VerbsException.class);
  }

  @Test
  void aVerdictIsRepeatedBrieflyAndThenCheckedAgain() {
    AtomicLong nowNs = new AtomicLong();
    AtomicInteger checks = new AtomicInteger();
    Supplier<Integer> failsAtFirst =
        () -> {
          if (checks.incrementAndGet() == 1) {
            throw new VerbsException("no port is active");
          }
          return checks.get();
        };
    var verdict = new RecentVerdict<>(failsAtFirst, nowNs::get);

    assertThatThrownBy(verdict::get).hasMessage("no port is active");
    nowNs.addAndGet(RecentVerdict.LIFETIME.toNanos() - 1);
    assertThatThrownBy(verdict::get).hasMessage("no port is active");
    nowNs.incrementAndGet();
    assertThat(List.of(verdict.get(), verdict.get())).containsExactly(2, 2);
  }

  @ParameterizedTest
  @CsvSource({
    "devices, a:0, -1, 0, 0, 65535, 18, 7", "devices, '', -1, 0, 0, 65535, 18, 7",
    "gid-index, a, 256, 0, 0, 65535, 18, 7", "traffic-class, a, -1, 256, 0, 65535, 18, 7",
    "service-level, a, -1, 0, 16, 65535, 18, 7", "partition-key, a, -1, 0, 0, 0, 18, 7",
    "timeout, a, -1, 0, 0, 65535, 0, 7", "retry-count, a, -1, 0, 0, 65535, 18, 8"
  })
  void aBadSettingIsNamed(
      String name,
      String device,
      int gid,
      int traffic,
      int level,
      int key,
      int timeout,
      int retries) {
    assertThatThrownBy(
            () -> new IbverbsSettings(List.of(device), gid, traffic, level, key, timeout, retries))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContaining("tensorferry.ibverbs." + name);
  }
}
