package io.tensorferry.cli;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;

/** The digest by which two ends find that they have the same file. */
final class Sha256 {
  private static final int BUFFER_BYTES = 256 << 10;

  private Sha256() {}

  /** Of the whole file, in lower-case hexadecimal. The channel's position does not change. */
  static String of(FileChannel file, String name) throws IOException {
    MessageDigest digest;
    try {
      digest = MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException("every JDK has SHA-256", e);
    }
    ByteBuffer buffer = ByteBuffer.allocate(BUFFER_BYTES);
    try (Progress progress = Progress.start("comparing " + name, file.size())) {
      for (long done = 0; file.read(buffer.clear(), done) > 0; progress.reach(done)) {
        done += buffer.position();
        digest.update(buffer.flip());
      }
    }
    return HexFormat.of().formatHex(digest.digest());
  }
}
