package io.tensorferry.tests.channel;

import java.io.ByteArrayOutputStream;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;

/** Keeps a copy of standard error, where the library's log goes. */
public final class LogTap implements AutoCloseable {
  private final PrintStream original = System.err;
  private final ByteArrayOutputStream copy = new ByteArrayOutputStream();

  public LogTap() {
    System.setErr(
        new PrintStream(
            new OutputStream() {
              @Override
              public void write(int value) {
                write(new byte[] {(byte) value}, 0, 1);
              }

              @Override
              public void write(byte[] bytes, int offset, int length) {
                original.write(bytes, offset, length);
                copy.write(bytes, offset, length);
              }
            },
            true,
            StandardCharsets.UTF_8));
  }

  public String text() {
    return copy.toString(StandardCharsets.UTF_8);
  }

  void clear() {
    copy.reset();
  }

  @Override
  public void close() {
    System.setErr(original);
  }
}
