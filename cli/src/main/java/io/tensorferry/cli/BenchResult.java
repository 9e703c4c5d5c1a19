package io.tensorferry.cli;

import java.math.BigDecimal;
import java.math.MathContext;
import java.util.Arrays;
import java.util.Locale;

/** What one line measured. A ping-pong's times are the first {@code messages} of the array. */
@SuppressWarnings("ArrayRecordComponent")
record BenchResult(
    String provider, BenchCell cell, long messages, long elapsedNs, long[] roundTripsNs) {
  private static final MathContext FOUR_DIGITS = new MathContext(4);

  /** One line, of JSON or for people. Sorts the times, so call it off the loop. */
  String format(boolean json) {
    String peer =
        "tensorferry-"
            + provider
            + (cell.dispatcher() == BenchCell.Dispatcher.LOOP ? "" : "-default-dispatcher");
    String test = cell.test().name().toLowerCase(Locale.ROOT);
    String figures = cell.streams() ? rates(json) : roundTrips(json);
    return json
        ? text(
            "{\"peer\": \"%s\", \"medium\": \"%s\", \"test\": \"%s\", \"bytes\": %d, %s}",
            peer, provider, test, cell.bytes(), figures)
        : text("%-39s %-8s %9s  %s", peer, test, Terminal.size(cell.bytes()), figures);
  }

  private String rates(boolean json) {
    String gbPerS =
        new BigDecimal((double) messages * cell.bytes() / elapsedNs, FOUR_DIGITS).toPlainString();
    double perS = messages * 1e9 / elapsedNs;
    return json
        ? text("\"gb_per_s\": %s, \"msgs_per_s\": %.1f", gbPerS, perS)
        : text("%s GB/s, %,.0f messages/s", gbPerS, perS);
  }

  private String roundTrips(boolean json) {
    Arrays.sort(roundTripsNs, 0, (int) messages);
    double p50 = roundTripsNs[(int) (messages / 2)] / 1e3;
    double p99 = roundTripsNs[(int) (messages * 99 / 100)] / 1e3;
    return json
        ? text("\"rtt_p50_us\": %.3f, \"rtt_p99_us\": %.3f, \"samples\": %d", p50, p99, messages)
        : text("round trip p50 %.2f us, p99 %.2f us", p50, p99);
  }

  @SuppressWarnings("AnnotateFormatMethod") // The annotation would be a dependency.
  private static String text(String format, Object... values) {
    return String.format(Locale.ROOT, format, values);
  }
}
