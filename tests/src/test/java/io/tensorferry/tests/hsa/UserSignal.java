package io.tensorferry.tests.hsa;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.jna.Library;
import com.sun.jna.Native;
import io.tensorferry.tests.gpu.HeldWork;

/** The completion signal of a user's own kernel. ROCr must be running. */
final class UserSignal implements HeldWork {
  private static final Hsa HSA = Native.load("libhsa-runtime64.so.1", Hsa.class);

  private final long[] signal = new long[1];

  interface Hsa extends Library {
    int hsa_signal_create(long value, int consumerCount, long consumers, long[] signal);

    void hsa_signal_store_screlease(long signal, long value);
  }

  UserSignal() {
    assertThat(HSA.hsa_signal_create(1, 0, 0, signal)).isZero();
  }

  @Override
  public long handle() {
    return signal[0];
  }

  @Override
  public void release() {
    set(0);
  }

  void set(long value) {
    HSA.hsa_signal_store_screlease(handle(), value);
  }

  /** Keeps the signal, which an event that nobody has polled since the release may still read. */
  @Override
  public void close() {
    release();
  }
}
