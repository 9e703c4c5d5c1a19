package io.tensorferry.cli.support;

import com.typesafe.config.ConfigException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.AccessDeniedException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.FileSystemException;
import java.nio.file.InvalidPathException;
import java.nio.file.NoSuchFileException;
import java.util.Objects;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;

/**
 * Ends a command with exit status 1. The message is one line that names the cause and the remedy.
 */
public final class Failure extends RuntimeException {
  public Failure(String message) {
    super(message);
  }

  public Failure(String message, Throwable cause) {
    super(message, cause);
  }

  /** Any exception, in words for a user. */
  public static String describe(Throwable failure) {
    Throwable cause = failure.getCause();
    if (cause != null
        && (failure instanceof CompletionException
            || failure instanceof ExecutionException
            || failure instanceof UncheckedIOException)) {
      return describe(cause);
    }
    if (failure instanceof FileSystemException e) {
      return e.getFile() + ": " + reason(e);
    }
    if (failure instanceof InvalidPathException e) {
      return e.getInput() + ": this locale cannot spell that file name: set LC_ALL=C.UTF-8";
    }
    boolean worded =
        failure instanceof Failure
            || failure instanceof IOException
            || failure instanceof IllegalArgumentException
            || failure instanceof IllegalStateException
            || failure instanceof ConfigException;
    String message = failure.getMessage();
    return worded && message != null ? message : failure + " (--verbose shows where)";
  }

  /** Why a file operation failed, without the file's path. */
  public static String reason(IOException failure) {
    if (failure instanceof NoSuchFileException) {
      return "no such file or directory: check the path";
    }
    if (failure instanceof AccessDeniedException) {
      return "permission denied";
    }
    if (failure instanceof FileAlreadyExistsException) {
      return "a file of that name is in the way";
    }
    String reason = failure instanceof FileSystemException e ? e.getReason() : failure.getMessage();
    return Objects.requireNonNullElse(reason, failure.getClass().getSimpleName());
  }
}
