package io.tensorferry.benchmarks;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;

/** What one more idle channel costs the process that dials it, for docs/tasks/scaling.md. */
final class ChannelCosts {
  private static final int WARM_UP_CHANNELS = 8;
  private static final int CHANNELS = 50;

  private ChannelCosts() {}

  static void measure(Rig rig) {
    // Enough chunks to reach every cell of an 8 x 8 matrix.
    Load load = Load.of(64 * Load.MIB, 1, Load.Storage.POOL);
    rig.openMany(WARM_UP_CHANNELS, load);
    rig.pause(5);
    long descriptors = descriptors();
    long memory = Usage.MEMORY.ofThisProcess();
    for (int i = 0; i < CHANNELS; i++) {
      rig.open(load).send(1);
    }
    rig.pause(5);
    rig.table()
        .report("Descriptors per channel", (double) (descriptors() - descriptors) / CHANNELS, "");
    rig.table()
        .report(
            "Memory per idle channel, after a 64 MiB message",
            (double) (Usage.MEMORY.ofThisProcess() - memory) / Load.KIB / CHANNELS,
            "KiB");
  }

  private static long descriptors() {
    try (Stream<Path> open = Files.list(Path.of("/proc/self/fd"))) {
      return open.count();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
