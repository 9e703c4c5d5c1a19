package io.tensorferry.cli;

import io.tensorferry.actors.DevicePath;
import io.tensorferry.tensors.TensorDevice;
import java.math.BigDecimal;
import java.math.MathContext;
import java.util.Arrays;
import java.util.Locale;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** What one line measured. A ping-pong's times are the first {@code messages} of the array. */
@SuppressWarnings("ArrayRecordComponent")
record BenchResult(
    String provider,
    BenchCell cell,
    long messages,
    long elapsedNs,
    long[] roundTripsNs,
    Ends ends) {
  private static final MathContext FOUR_DIGITS = new MathContext(4);

  /** The two ends' devices, and the path of what this end sent from its GPU. */
  record Ends(String device, String peerDevice, @Nullable DevicePath path) {
    /** What follows a line's figures: nothing between two hosts. */
    String format(boolean json) {
      String host = TensorDevice.host().name();
      if (device.equals(host) && peerDevice.equals(host)) {
        return "";
      }
      if (!json) {
        return "  ("
            + device
            + " to "
            + peerDevice
            + (path == null ? "" : ", " + path.reason())
            + ")";
      }
      Map<String, Object> fields = Json.object("device", device, "peer_device", peerDevice);
      if (path != null) {
        fields.put("path", path.isDirect() ? "direct" : "staged");
        fields.put("path_reason", path.reason());
      }
      return ", " + Json.members(fields);
    }
  }

  BenchResult withPath(@Nullable DevicePath path) {
    Ends known = new Ends(ends.device, ends.peerDevice, path);
    return new BenchResult(provider, cell, messages, elapsedNs, roundTripsNs, known);
  }

  /** One line, of JSON or for people. Sorts the times, so call it off the loop. */
  String format(boolean json) {
    String peer =
        "tensorferry-"
            + provider
            + (cell.dispatcher() == BenchCell.Dispatcher.LOOP ? "" : "-default-dispatcher");
    String test = cell.test().name().toLowerCase(Locale.ROOT);
    String figures = (cell.streams() ? rates(json) : roundTrips(json)) + ends.format(json);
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
