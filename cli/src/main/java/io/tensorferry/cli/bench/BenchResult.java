package io.tensorferry.cli.bench;

import com.fasterxml.jackson.core.JsonGenerator;
import io.tensorferry.actors.DevicePath;
import io.tensorferry.cli.support.JsonOutput;
import io.tensorferry.cli.support.Terminal;
import io.tensorferry.tensors.TensorDevice;
import java.io.IOException;
import java.math.BigDecimal;
import java.math.MathContext;
import java.util.Arrays;
import java.util.Locale;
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
    boolean areHosts() {
      return device.equals(TensorDevice.host().name()) && peerDevice.equals(device);
    }
  }

  BenchResult withPath(@Nullable DevicePath path) {
    Ends known = new Ends(ends.device, ends.peerDevice, path);
    return new BenchResult(provider, cell, messages, elapsedNs, roundTripsNs, known);
  }

  /** One line, of JSON or for people. Sorts the times, so call it off the loop. */
  void print(boolean json) throws IOException {
    if (!cell.streams()) {
      Arrays.sort(roundTripsNs, 0, (int) messages);
    }
    if (json) {
      JsonOutput.print(this::write);
      return;
    }
    String figures =
        cell.streams()
            ? text("%s GB/s, %,.0f messages/s", gbPerSecond(), messagesPerSecond())
            : text("round trip p50 %.2f us, p99 %.2f us", roundTripUs(50), roundTripUs(99));
    if (!ends.areHosts()) {
      figures +=
          text(
              "  (%s to %s%s)",
              ends.device, ends.peerDevice, ends.path == null ? "" : ", " + ends.path.reason());
    }
    Terminal.result(
        text(
            "%-39s %-8s %-6s %9s  %s",
            peer(), test(), cell.work().label(), Terminal.size(cell.bytes()), figures));
  }

  private void write(JsonGenerator json) throws IOException {
    json.writeStringField("peer", peer());
    json.writeStringField("medium", provider);
    json.writeStringField("test", test());
    json.writeStringField("work", cell.work().label());
    json.writeNumberField("bytes", cell.bytes());
    if (cell.streams()) {
      json.writeFieldName("gb_per_s");
      json.writeNumber(gbPerSecond());
      json.writeNumberField("msgs_per_s", new BigDecimal(text("%.1f", messagesPerSecond())));
    } else {
      json.writeNumberField("rtt_p50_us", roundTripUs(50));
      json.writeNumberField("rtt_p99_us", roundTripUs(99));
      json.writeNumberField("samples", messages);
    }
    if (!ends.areHosts()) {
      json.writeStringField("device", ends.device);
      json.writeStringField("peer_device", ends.peerDevice);
      if (ends.path != null) {
        json.writeStringField("path", ends.path.isDirect() ? "direct" : "staged");
        json.writeStringField("path_reason", ends.path.reason());
      }
    }
  }

  private String peer() {
    boolean onLoop = cell.dispatcher() == BenchCell.Dispatcher.LOOP;
    return "tensorferry-" + provider + (onLoop ? "" : "-default-dispatcher");
  }

  private String test() {
    return cell.test().name().toLowerCase(Locale.ROOT);
  }

  private String gbPerSecond() {
    return new BigDecimal((double) messages * cell.bytes() / elapsedNs, FOUR_DIGITS)
        .toPlainString();
  }

  private double messagesPerSecond() {
    return messages * 1e9 / elapsedNs;
  }

  private BigDecimal roundTripUs(int percentile) {
    return BigDecimal.valueOf(roundTripsNs[(int) (messages * percentile / 100)], 3);
  }

  @SuppressWarnings("AnnotateFormatMethod") // The annotation would be a dependency.
  private static String text(String format, Object... values) {
    return String.format(Locale.ROOT, format, values);
  }
}
