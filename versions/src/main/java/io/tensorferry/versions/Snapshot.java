package io.tensorferry.versions;

import io.tensorferry.tensors.TensorMessage;
import java.util.concurrent.atomic.AtomicInteger;

/** One version's memory. It counts its users, since sharing a message costs a handle a tensor. */
final class Snapshot {
  final String version;
  final long number;
  final TensorMessage tensors;

  private final AtomicInteger users = new AtomicInteger(1);

  Snapshot(String version, TensorMessage tensors) {
    this.version = version;
    this.number = Wire.numberOf(version);
    this.tensors = tensors;
  }

  /** Only while another user is sure to hold it. */
  void retain() {
    users.incrementAndGet();
  }

  void release() {
    if (users.decrementAndGet() == 0) {
      tensors.close();
    }
  }
}
