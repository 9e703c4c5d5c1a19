package io.tensorferry.cli.support;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** The command's output. Every line is made printable, since it may quote a file or a peer. */
public final class Terminal {
  static final String ERROR_PREFIX = "tensorferry: ";

  private static final int MAX_LINE_CHARS = 2000;
  private static final int WRITE_CHARS = 8192;
  private static final int S_IFMT = 0170000;
  private static final int S_IFIFO = 0010000;
  private static final int S_IFSOCK = 0140000;
  private static final String ERASE_LINE = "\r\033[K";

  private static boolean statusShown;
  private static boolean exiting;

  private Terminal() {}

  /** Prints a result on standard output. */
  public static synchronized void result(String line) {
    clearStatus();
    System.out.println(printable(line));
  }

  /** Like {@link #result} for each, with fewer writes. */
  public static synchronized void results(List<String> lines) {
    clearStatus();
    StringBuilder text = new StringBuilder();
    for (String line : lines) {
      text.append(printable(line)).append(System.lineSeparator());
      if (text.length() >= WRITE_CHARS) {
        System.out.print(text);
        text.setLength(0);
      }
    }
    System.out.print(text);
    System.out.flush();
  }

  /** Prints a diagnostic on standard error. */
  public static synchronized void error(String line) {
    clearStatus();
    System.err.println(ERROR_PREFIX + printable(line));
  }

  /**
   * Shows a line that the next output replaces. Only for a {@linkplain #isInteractive terminal}.
   */
  public static synchronized void status(String line) {
    if (exiting) {
      return;
    }
    statusShown = true;
    // With wrapping off, or a narrow terminal would scroll at every update.
    System.err.print(ERASE_LINE + "\033[?7l" + printable(line) + "\033[?7h");
    System.err.flush();
  }

  public static synchronized void clearStatus() {
    if (statusShown) {
      statusShown = false;
      System.err.print(ERASE_LINE);
      System.err.flush();
    }
  }

  /** Whether standard error is a terminal that can redraw a line. */
  public static boolean isInteractive() {
    if ("dumb".equals(System.getenv("TERM"))) {
      return false;
    }
    try {
      // System.console() looks at standard input and output instead.
      return Files.readSymbolicLink(Path.of("/proc/self/fd/2"))
          .toString()
          .matches("/dev/(pts/|tty|console).*");
    } catch (IOException e) {
      return false;
    }
  }

  public static boolean isOutputAPipe() {
    try {
      int type = (int) Files.getAttribute(Path.of("/dev/stdout"), "unix:mode") & S_IFMT;
      return type == S_IFIFO || type == S_IFSOCK;
    } catch (IOException | UnsupportedOperationException e) {
      return false;
    }
  }

  /** Such as {@code 1.2 MiB}. */
  public static String size(long bytes) {
    String[] units = {"B", "KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    double scaled = (double) bytes;
    for (; scaled >= 1024 && unit < units.length - 1; unit++) {
      scaled /= 1024;
    }
    // Not String.format, which for thousands of files takes a cold JVM a tenth of a second.
    long tenths = Math.round(scaled * 10);
    return (unit == 0 ? Long.toString(bytes) : tenths / 10 + "." + tenths % 10) + " " + units[unit];
  }

  /** Such as {@code 1 tensor} or {@code 2 tensors}. */
  public static String count(int count, String noun) {
    return count + " " + noun + (count == 1 ? "" : "s");
  }

  /** One line of bounded length, with control and direction characters escaped. */
  public static String printable(String text) {
    StringBuilder line = new StringBuilder();
    int at = 0;
    for (int count = 0; at < text.length() && count < MAX_LINE_CHARS; count++) {
      int point = text.codePointAt(at);
      at += Character.charCount(point);
      if (point >= ' ' && point <= '~') {
        line.append((char) point);
      } else {
        append(line, point);
      }
    }
    return (at < text.length() ? line.append("...") : line).toString();
  }

  /** For the JVM's exit, or Ctrl-C would leave the shell's prompt at the end of a progress bar. */
  public static synchronized void endStatus() {
    exiting = true;
    clearStatus();
  }

  private static void append(StringBuilder line, int point) {
    switch (Character.getType(point)) {
      case Character.CONTROL,
          Character.FORMAT,
          Character.SURROGATE,
          Character.LINE_SEPARATOR,
          Character.PARAGRAPH_SEPARATOR ->
          line.append(String.format("\\u%04x", point));
      default -> line.appendCodePoint(point);
    }
  }
}
