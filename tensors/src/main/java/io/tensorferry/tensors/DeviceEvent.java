package io.tensorferry.tensors;

import io.tensorferry.tensors.internal.pool.Completion;

/**
 * The end of a copy, or of the caller's own work on a GPU. It needs no closing. Safe on any thread.
 */
public final class DeviceEvent {
  final Completion completion;

  DeviceEvent(Completion completion) {
    this.completion = completion;
  }

  /**
   * Asks the driver, and does not wait.
   *
   * @throws IllegalStateException if the work or its GPU has failed
   */
  public boolean isDone() {
    return completion.poll();
  }

  /**
   * Blocks until the work is done. An interrupt ends the wait but not the work, and stays set.
   *
   * @throws IllegalStateException if the work or its GPU has failed, or on an interrupt
   */
  public void await() {
    completion.await();
  }
}
