package io.tensorferry.tensors.internal.format;

import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.nio.channels.ClosedChannelException;
import java.nio.file.FileSystemException;
import java.nio.file.Path;

/** The errors of tensor files: one printable line with the file, the cause and the remedy. */
public final class FileErrors {
  private FileErrors() {}

  public static FileSystemException at(Path file, String problem) {
    return new FileSystemException(Text.reason(file.toString()), null, problem);
  }

  /** Adds the file to an error, unless that names one already or stands for an interrupt. */
  public static IOException at(Path file, IOException cause) {
    if (cause instanceof FileSystemException || cause instanceof ClosedChannelException) {
      return cause;
    }
    FileSystemException located = at(file, String.valueOf(cause.getMessage()));
    located.initCause(cause);
    return located;
  }

  static IOException invalid(String format, String problem) {
    return new IOException(
        "not a valid " + format + " file (" + problem + "): check its format, or save it again");
  }

  static IOException truncated(String format, String problem) {
    return new IOException(
        "a truncated " + format + " file (" + problem + "): copy or download it again");
  }
}
