package io.tensorferry.verbs.internal.memory;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class HugePagesTest {
  @Test
  void aRangeThatEndsInsideAHugePageTakesNoMoreThanTheCapCounts() throws IOException {
    assumeTrue(Mman.AVAILABLE, "huge pages need 64-bit Linux and JNA");
    MemoryCap cap = new MemoryCap(Long.MAX_VALUE, () -> {});
    long before = residentBytesAskedToBeHuge();
    List<Memory> ranges = Stream.generate(() -> cap.allocate(5L << 19)).limit(32).toList();
    try {
      ranges.forEach(range -> range.prefault(0, range.length()));
      // Rounded up to huge pages, they would take 60% more. Some may share one with older ranges.
      assertThat(residentBytesAskedToBeHuge() - before).isLessThan(cap.heldBytes() * 5 / 4);
    } finally {
      ranges.forEach(Memory::release);
    }
  }

  /** Leaves out the JVM's own memory, which asks for no huge pages. */
  private static long residentBytesAskedToBeHuge() throws IOException {
    long total = 0;
    long resident = 0;
    for (String line : Files.readAllLines(Path.of("/proc/self/smaps"))) {
      if (line.startsWith("Rss:")) {
        resident = Long.parseLong(line.replaceAll("\\D", "")) << 10;
      } else if (line.startsWith("VmFlags:") && line.contains(" hg")) {
        total += resident;
      }
    }
    return total;
  }
}
