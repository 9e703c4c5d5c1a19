package io.tensorferry.cli.files;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;

/** The digest by which two ends find that they have the same file. */
final class Sha256 {
  private static final int BUFFER_BYTES = 256 << 10;

  private Sha256() {}

  /** Of a file's first bytes, in lower-case hexadecimal. Its position does not change. */
  static String of(FileChannel file, long length, String name) throws IOException {
    MessageDigest digest = start();
    ByteBuffer buffer = ByteBuffer.allocate((int) Math.min(BUFFER_BYTES, length));
    try (Progress progress = Progress.start("comparing " + name, length)) {
      for (long done = 0; done < length; progress.reach(done)) {
        buffer.clear().limit((int) Math.min(BUFFER_BYTES, length - done));
        if (file.read(buffer, done) < 0) {
          break;
        }
        done += buffer.position();
        digest.update(buffer.flip());
      }
    }
    return HexFormat.of().formatHex(digest.digest());
  }

  static String of(String text) {
    return HexFormat.of().formatHex(start().digest(text.getBytes(StandardCharsets.UTF_8)));
  }

  private static MessageDigest start() {
    try {
      return MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException("every JDK has SHA-256", e);
    }
  }
}
