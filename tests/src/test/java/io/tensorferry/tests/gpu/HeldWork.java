package io.tensorferry.tests.gpu;

/** A user's work on a GPU, which does not finish until it is released. */
public interface HeldWork extends AutoCloseable {
  /** The stream or signal. */
  long handle();

  /** May be called again. */
  void release();

  /** Releases the work, and frees the stream or signal. */
  @Override
  void close();
}
