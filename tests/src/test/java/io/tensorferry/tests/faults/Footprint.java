package io.tensorferry.tests.faults;

import com.sun.jna.NativeLibrary;
import io.tensorferry.verbs.internal.memory.MemoryCap;
import java.io.File;
import java.io.IOException;
import java.lang.management.BufferPoolMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;

/** What this process holds of each resource that a channel could leak. */
enum Footprint {
  DESCRIPTORS(0),
  THREADS(0),
  SHARED_MAPPINGS(0),
  NATIVE_BYTES(0),
  DIRECT_BUFFER_BYTES(0),
  // The JVM's own compiler, class loader and malloc move these three.
  PRIVATE_MAPPINGS(16),
  HEAP_BYTES(2 << 20),
  RESIDENT_BYTES(24 << 20);

  /** The growth that does not count as a leak. */
  final long slack;

  Footprint(long slack) {
    this.slack = slack;
  }

  /** Collects first, since only the collector unmaps memory that a view could reach. */
  static Map<Footprint, Long> measure() throws IOException {
    System.gc();
    NativeLibrary.getProcess().getFunction("malloc_trim").invokeInt(new Object[] {0L});
    Map<Footprint, Long> now = new EnumMap<>(Footprint.class);
    now.put(HEAP_BYTES, ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed());
    now.put(DESCRIPTORS, (long) new File("/proc/self/fd").list().length);
    now.put(THREADS, threads());
    List<String> maps = Files.readAllLines(Path.of("/proc/self/maps"));
    long shared = maps.stream().filter(line -> line.split(" ")[1].endsWith("s")).count();
    now.put(SHARED_MAPPINGS, shared);
    now.put(PRIVATE_MAPPINGS, maps.size() - shared);
    now.put(NATIVE_BYTES, MemoryCap.processBytes());
    now.put(
        DIRECT_BUFFER_BYTES,
        ManagementFactory.getPlatformMXBeans(BufferPoolMXBean.class).stream()
            .mapToLong(BufferPoolMXBean::getMemoryUsed)
            .sum());
    now.put(
        RESIDENT_BYTES,
        Files.readAllLines(Path.of("/proc/self/status")).stream()
            .filter(line -> line.startsWith("RssAnon:") || line.startsWith("RssShmem:"))
            .mapToLong(line -> 1024 * Long.parseLong(line.replaceAll("\\D", "")))
            .sum());
    return now;
  }

  /** Leaves out the JDK's waiters for children, and the one that housekeeping takes every 10 s. */
  private static long threads() {
    List<String> names = Thread.getAllStackTraces().keySet().stream().map(Thread::getName).toList();
    return names.stream().filter(name -> !name.startsWith("process reaper")).count()
        - (names.stream().anyMatch(name -> name.contains("-background-")) ? 1 : 0);
  }

  static List<Footprint> leaks(Map<Footprint, Long> before, Map<Footprint, Long> after) {
    return before.keySet().stream()
        .filter(kind -> after.get(kind) > before.get(kind) + kind.slack)
        .toList();
  }
}
