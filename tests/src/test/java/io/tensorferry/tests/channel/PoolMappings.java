package io.tensorferry.tests.channel;

import io.tensorferry.tensors.Tensor;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;

/** What the kernel says that this process has of pools' files. */
public final class PoolMappings {
  private static final String NAME = "/memfd:tensorferry-pool-";

  private PoolMappings() {}

  /** The file that a tensor lies in and its offset there, which are the same in every process. */
  public static String placeOf(Tensor tensor) {
    for (String[] fields : mappings()) {
      String[] range = fields[0].split("-");
      long into = tensor.address() - Long.parseLong(range[0], 16);
      if (into >= 0 && tensor.address() < Long.parseLong(range[1], 16)) {
        return fields[5] + " at " + (Long.parseLong(fields[2], 16) + into);
      }
    }
    throw new IllegalStateException(tensor + " lies in no pool's file");
  }

  /** Those that are mapped or open. The system frees one that no process has. */
  public static Set<String> files() {
    Set<String> files = new TreeSet<>();
    mappings().forEach(fields -> files.add(fields[5]));
    for (File descriptor : new File("/proc/self/fd").listFiles()) {
      try {
        files.add(Files.readSymbolicLink(descriptor.toPath()).toString().split(" ")[0]);
      } catch (IOException closedMeanwhile) {
        // As the listing's own is.
      }
    }
    files.removeIf(name -> !name.startsWith(NAME));
    return files;
  }

  private static List<String[]> mappings() {
    try {
      return Files.readAllLines(Path.of("/proc/self/maps")).stream()
          .filter(line -> line.contains(NAME))
          .map(line -> line.split(" +"))
          .toList();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
