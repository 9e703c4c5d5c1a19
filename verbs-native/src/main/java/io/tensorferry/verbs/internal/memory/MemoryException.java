package io.tensorferry.verbs.internal.memory;

/** Native memory could not be had. Unlike {@code OutOfMemoryError}, Akka does not exit on it. */
public final class MemoryException extends RuntimeException {
  public MemoryException(String message) {
    super(message);
  }
}
