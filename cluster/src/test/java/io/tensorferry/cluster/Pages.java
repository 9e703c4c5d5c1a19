package io.tensorferry.cluster;

import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Where the kernel says that a tensor starts. Two that are equal are one copy. */
record Pages(long inode, long offset) {
  /** Of the tensor {@code w}. */
  static Pages of(TensorMessage message) throws IOException {
    long address = message.tensor("w").address();
    for (String line : Files.readAllLines(Path.of("/proc/self/maps"))) {
      // START-END PERMISSIONS OFFSET DEVICE INODE
      String[] words = line.split("[ ]+");
      String[] range = words[0].split("-");
      long start = Long.parseUnsignedLong(range[0], 16);
      if (start <= address && address < Long.parseUnsignedLong(range[1], 16)) {
        long inode = Long.parseLong(words[4]);
        return new Pages(
            inode, inode == 0 ? address : Long.parseLong(words[2], 16) + address - start);
      }
    }
    throw new AssertionError("the tensor is not mapped");
  }
}
