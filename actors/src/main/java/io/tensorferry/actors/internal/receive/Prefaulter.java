package io.tensorferry.actors.internal.receive;

import io.tensorferry.actors.internal.loop.Jobs;
import io.tensorferry.verbs.internal.memory.Memory;

/**
 * Takes the page faults of a large message's fresh memory off the loop, a little ahead of what has
 * arrived. So a peer commits memory only by sending bytes, not by announcing them.
 */
final class Prefaulter {
  static final long STEP_BYTES = 32 << 20;

  private final Memory memory;
  private final long totalBytes;
  private long touchedBytes = STEP_BYTES;
  private boolean running;

  /** For memory whose first step is touched already. */
  Prefaulter(Memory memory, long totalBytes) {
    this.memory = memory;
    this.totalBytes = totalBytes;
  }

  /** Starts the next step if it is due. On the loop. */
  void advance(Incoming message, Jobs jobs) {
    long from = Math.max(touchedBytes, message.receivedBytes & -STEP_BYTES);
    if (running
        || message.isOver()
        || from >= totalBytes
        || from - message.receivedBytes > STEP_BYTES) {
      return;
    }
    long to = Math.min(totalBytes, from + STEP_BYTES);
    touchedBytes = to;
    running = true;
    // Not one of the message's open uses: touching changes no byte, whoever has the memory by then.
    jobs.run(() -> memory.prefault(from, to), () -> running = false);
  }
}
