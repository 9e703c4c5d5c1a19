package io.tensorferry.benchmarks;

import com.sun.jna.Function;
import com.sun.jna.Platform;
import com.sun.management.ThreadMXBean;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryUsage;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.stream.Stream;

/** What a process has used so far. */
enum Usage {
  CPU_NS,
  /** Time spent in the JIT compilers. */
  JIT_MS,
  /** Heap bytes that the live threads have allocated. */
  ALLOCATED,
  /** Resident memory, shared pages included, with only the live part of the heap. */
  MEMORY,
  /** The most resident memory outside the heap so far, and the live part of the heap now. */
  PEAK_MEMORY;

  private static final int CLOCK_PROCESS_CPUTIME_ID = 2;

  long ofThisProcess() {
    return switch (this) {
      case CPU_NS -> cpuNs();
      case JIT_MS -> ManagementFactory.getCompilationMXBean().getTotalCompilationTime();
      case ALLOCATED -> allocated(ManagementFactory.getPlatformMXBean(ThreadMXBean.class));
      case MEMORY -> resident("VmRSS:");
      case PEAK_MEMORY -> resident("VmHWM:");
    };
  }

  /** The JVM's own figure comes in ticks of 10 ms, which is all that idle channels may use. */
  private static long cpuNs() {
    long[] time = new long[2];
    Function.getFunction(Platform.C_LIBRARY_NAME, "clock_gettime")
        .invokeVoid(new Object[] {CLOCK_PROCESS_CPUTIME_ID, time});
    return time[0] * 1_000_000_000 + time[1];
  }

  private static long allocated(ThreadMXBean threads) {
    return Arrays.stream(threads.getThreadAllocatedBytes(threads.getAllThreadIds()))
        .filter(bytes -> bytes > 0)
        .sum();
  }

  // The heap has a fixed size and is touched at launch, so all of it is resident.
  private static long resident(String field) {
    System.gc();
    MemoryUsage heap = ManagementFactory.getMemoryMXBean().getHeapMemoryUsage();
    try (Stream<String> lines = Files.lines(Path.of("/proc/self/status"))) {
      String line = lines.filter(each -> each.startsWith(field)).findFirst().orElseThrow();
      return Long.parseLong(line.replaceAll("\\D", "")) * Load.KIB
          - heap.getCommitted()
          + heap.getUsed();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
