package io.tensorferry.verbs.internal.gpu;

/**
 * Copies on one GPU, in any order. One thread at a time, off the loop. Host memory may be of any
 * kind, but a copy may block unless that memory is {@linkplain Gpu#allocatePinned pinned}. The
 * caller keeps both ranges valid until a later {@link #record}'s event is done.
 */
public interface CopyQueue extends AutoCloseable {
  void toDevice(long deviceAddress, long hostAddress, long bytes);

  void toHost(long hostAddress, long deviceAddress, long bytes);

  void withinDevice(long toAddress, long fromAddress, long bytes);

  /** Fills device memory with zeros. May block. */
  void zero(long deviceAddress, long bytes);

  /** An event that is done once all copies so far are visible to the host and to every kernel. */
  GpuEvent record();

  /** Does not wait: copies go on, and their events stay valid. */
  @Override
  void close();
}
