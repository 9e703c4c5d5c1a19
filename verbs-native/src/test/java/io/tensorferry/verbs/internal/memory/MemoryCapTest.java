package io.tensorferry.verbs.internal.memory;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.function.LongSupplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class MemoryCapTest {
  private final MemoryCap cap = new MemoryCap(8192, () -> {});

  @Test
  void itHoldsExactlyItsLimitAndCountsEachRangeOnce() {
    Memory memory = cap.allocate(4096);
    MemoryCap.Reservation rest = cap.reserve(4096);
    assertThatThrownBy(() -> cap.allocate(1))
        .isInstanceOf(MemoryException.class)
        .hasMessageContaining("8192 that tensorferry.max-native-memory");
    memory.release();
    memory.release();
    assertThat(cap.heldBytes()).isEqualTo(4096);
    rest.end();
    rest.end();
    assertThat(cap.heldBytes()).isZero();
  }

  @Test
  void whatTheSystemRefusesIsNotCounted() {
    MemoryCap vast = new MemoryCap(Long.MAX_VALUE, () -> {});
    assertThatThrownBy(() -> vast.allocate(1L << 60)).isInstanceOf(MemoryException.class);
    assertThat(vast.heldBytes()).isZero();
  }

  @Test
  void capsWithTheDefaultShareIt() {
    MemoryCap first = new MemoryCap(0, () -> {});
    MemoryCap second = new MemoryCap(0, () -> {});
    long overHalf = Long.highestOneBit(Long.MAX_VALUE);
    while (!first.covers(overHalf + MemoryCap.processBytes())) {
      overHalf -= overHalf / 8;
    }
    long bytes = overHalf;
    MemoryCap.Reservation held = first.reserve(bytes);
    try {
      assertThatThrownBy(() -> second.reserve(bytes)).isInstanceOf(MemoryException.class);
    } finally {
      held.end();
    }
    second.reserve(bytes).end();
  }

  @Test
  void aRuntimeThatFailsToSayTheMachinesSizeLeavesNoDefault() {
    LongSupplier tripping =
        () -> {
          throw new NullPointerException("no cgroup controller");
        };
    LongSupplier wrapping =
        () -> {
          throw new InternalError("no cgroup controller");
        };
    assertThat(MemoryCap.defaultBytes(tripping, 0)).isEqualTo(Long.MAX_VALUE);
    assertThat(MemoryCap.defaultBytes(wrapping, 0)).isEqualTo(Long.MAX_VALUE);
  }

  @ParameterizedTest
  @CsvSource({"4096, 1024, 2304", "512, 384, 96", "512, 1024, 64"})
  void theDefaultIsMostOfWhatTheHeapLeaves(long machineMib, long heapMib, long expectedMib) {
    assertThat(MemoryCap.defaultBytes(() -> machineMib << 20, heapMib << 20))
        .isEqualTo(expectedMib << 20);
  }
}
