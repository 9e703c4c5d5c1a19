package io.tensorferry.verbs.internal.gpu;

/** A point in a GPU's work. Any one thread at a time, off the loop. */
public interface GpuEvent extends AutoCloseable {
  /**
   * Does not wait.
   *
   * @throws GpuException if the work or the GPU has failed
   */
  boolean isDone();

  /** Call once, whether or not it is done. Never throws, and leaves a user's signal alone. */
  @Override
  void close();
}
