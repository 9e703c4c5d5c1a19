package io.tensorferry.tensors.internal.format;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Finds a gap in shards that have no index, as a copy that was interrupted leaves them. */
final class NumberedShards {
  private static final Pattern NAME =
      Pattern.compile("(.*-)([0-9]{5})(-of-([0-9]{5})(?:\\.[\\w-]+)?\\.safetensors)");

  private NumberedShards() {}

  /** Fails if the file's name has it follow or precede a shard that is not there. */
  static void checkNeighbours(Path file) throws IOException {
    Matcher name = NAME.matcher(String.valueOf(file.getFileName()));
    if (!name.matches()) {
      return;
    }
    int number = Integer.parseInt(name.group(2));
    // Some tools count from 0.
    int last = Integer.parseInt(name.group(4)) - (Files.exists(sibling(file, name, 0)) ? 1 : 0);
    for (int other : new int[] {number - 1, number + 1}) {
      Path neighbour = sibling(file, name, other);
      if (other >= 1 && other <= last && !Files.exists(neighbour)) {
        throw FileErrors.at(neighbour, "this shard is missing: download or copy it");
      }
    }
  }

  private static Path sibling(Path file, Matcher name, int number) {
    return file.resolveSibling(
        String.format(Locale.ROOT, "%s%05d%s", name.group(1), number, name.group(3)));
  }
}
