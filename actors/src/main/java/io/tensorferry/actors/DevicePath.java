package io.tensorferry.actors;

import io.tensorferry.tensors.TensorDevice;

/**
 * How one GPU's bytes have crossed a channel, in one direction. Immutable, and safe on any thread.
 */
public final class DevicePath {
  private final TensorDevice device;
  private final boolean sending;
  private final boolean direct;
  private final String nic;
  private final String reason;
  private final long directBytes;
  private final long stagedBytes;

  DevicePath(
      TensorDevice device,
      boolean sending,
      boolean direct,
      String nic,
      String reason,
      long directBytes,
      long stagedBytes) {
    this.device = device;
    this.sending = sending;
    this.direct = direct;
    this.nic = nic;
    this.reason = reason;
    this.directBytes = directBytes;
    this.stagedBytes = stagedBytes;
  }

  public TensorDevice device() {
    return device;
  }

  public boolean isSending() {
    return sending;
  }

  /** Whether the NIC took the latest chunk in the GPU's own memory, with no copy on the host. */
  public boolean isDirect() {
    return direct;
  }

  /** The local NIC of the latest chunk, as in {@link ChannelInfo.NicPair#nic}. */
  public String nic() {
    return nic;
  }

  /** The latest chunk's path and its cause: one printable line for people. */
  public String reason() {
    return reason;
  }

  /** All the bytes that were handed to a NIC in the GPU's own memory. */
  public long directBytes() {
    return directBytes;
  }

  /** All the bytes that were given a path through host memory. */
  public long stagedBytes() {
    return stagedBytes;
  }

  @Override
  public String toString() {
    return (sending ? "from " : "to ") + device + " over " + nic + ": " + reason;
  }
}
