package io.tensorferry.cli.files;

import io.tensorferry.cli.support.Progress;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;
import java.util.concurrent.Semaphore;

/** The digest by which two ends find that they have the same file. */
final class Sha256 {
  /** More long reads than this would only make a disk seek. */
  static final int AT_ONCE = Math.min(4, Runtime.getRuntime().availableProcessors());

  private static final Semaphore LONG_READS = new Semaphore(AT_ONCE, true);
  private static final int LONG_READ_BYTES = 16 << 20;
  private static final int BUFFER_BYTES = 64 << 10;

  private Sha256() {}

  /** Of a file's first bytes, in lower-case hexadecimal. Its position does not change. */
  static String of(FileChannel file, long length, String name) throws IOException {
    MessageDigest digest = start();
    ByteBuffer buffer = ByteBuffer.allocate((int) Math.min(BUFFER_BYTES, length));
    try (Progress progress = Progress.start("comparing " + name, length)) {
      for (long done = 0; done < length; progress.reach(done)) {
        long part = Math.min(LONG_READ_BYTES, length - done);
        update(digest, file, done, done + part, buffer);
        done += part;
      }
    }
    return HexFormat.of().formatHex(digest.digest());
  }

  static String of(String text) {
    return HexFormat.of().formatHex(start().digest(text.getBytes(StandardCharsets.UTF_8)));
  }

  /** Takes turns part by part, so that no sender waits for the whole of another's file. */
  private static void update(
      MessageDigest digest, FileChannel file, long start, long end, ByteBuffer buffer)
      throws IOException {
    int permits = end - start == LONG_READ_BYTES ? 1 : 0;
    if (permits > 0) {
      LONG_READS.acquireUninterruptibly();
    }
    try {
      for (long at = start; at < end; at += buffer.limit()) {
        buffer.clear().limit((int) Math.min(BUFFER_BYTES, end - at));
        if (file.read(buffer, at) < 0) {
          break;
        }
        digest.update(buffer.flip());
      }
    } finally {
      LONG_READS.release(permits);
    }
  }

  private static MessageDigest start() {
    try {
      return MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException("every JDK has SHA-256", e);
    }
  }
}
