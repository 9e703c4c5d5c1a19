package io.tensorferry.actors;

import io.tensorferry.protocol.internal.Text;
import java.time.Duration;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Reports the peers that fail to authenticate, too rarely for them to fill a disk. Thread-safe. */
final class RefusalLog {
  private static final Logger LOG = LoggerFactory.getLogger(Listener.class);
  private static final Duration INTERVAL = Duration.ofSeconds(10);

  private long nextReportNs = System.nanoTime();
  private long unreported;

  synchronized void report(Endpoint peer, String cause) {
    long nowNs = System.nanoTime();
    if (nowNs - nextReportNs < 0) {
      unreported++;
      return;
    }
    LOG.warn(
        "Refused {}: {}{}",
        peer,
        Text.reason(cause),
        unreported == 0 ? "" : " (and " + unreported + " others since the last report)");
    nextReportNs = nowNs + INTERVAL.toNanos();
    unreported = 0;
  }
}
