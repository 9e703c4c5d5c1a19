package io.tensorferry.actors.internal.bootstrap;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.internal.loop.Logs;
import io.tensorferry.protocol.internal.Text;
import java.time.Duration;

/** Reports the peers that fail to authenticate, too rarely for them to fill a disk. Thread-safe. */
final class RefusalLog {
  private static final Duration INTERVAL = Duration.ofSeconds(10);

  private long nextReportNs = System.nanoTime();
  private long unreported;

  synchronized void report(Endpoint peer, String cause) {
    long nowNs = System.nanoTime();
    if (nowNs - nextReportNs < 0) {
      unreported++;
      return;
    }
    Logs.LISTENER.warn(
        "Refused {}: {}{}",
        peer,
        Text.reason(cause),
        unreported == 0 ? "" : " (and " + unreported + " others since the last report)");
    nextReportNs = nowNs + INTERVAL.toNanos();
    unreported = 0;
  }
}
