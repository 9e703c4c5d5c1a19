package io.tensorferry.verbs.internal;

/** Memory that a device may read and, if the memory is writable, write. No peer can name it. */
public interface Region extends AutoCloseable {
  /** What a provider that copies with the processor gives for any memory. */
  Region UNNEEDED = () -> 0;

  /** Marks memory that could not be registered, and so must pass through a staging buffer. */
  Region REFUSED =
      () -> {
        throw new IllegalStateException("this memory is not registered");
      };

  int localKey();

  /** Off the loop, once no work request uses the region. */
  @Override
  default void close() {}
}
