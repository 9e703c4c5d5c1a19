package io.tensorferry.benchmarks.services;

import java.util.Arrays;
import java.util.Locale;

/** Prints one load's rows of the Markdown table. */
record Report(String load) {
  static final String HEADER =
      "| Load | Figure | Tensorferry | gRPC | Target | Result |\n|---|---|--:|--:|--:|---|";

  static double median(double[] values) {
    return Arrays.stream(values).sorted().toArray()[values.length / 2];
  }

  static String number(double value) {
    String format = value >= 100 || value == Math.rint(value) ? "%,.0f" : "%.3g";
    return Double.isInfinite(value) ? "failed" : String.format(Locale.ROOT, format, value);
  }

  /** The median, with the range. */
  static String spread(double[] samples) {
    var range = Arrays.stream(samples).summaryStatistics();
    return "%s (%s to %s)"
        .formatted(number(median(samples)), number(range.getMin()), number(range.getMax()));
  }

  void show(String figure, String ours, String grpc) {
    row(figure, ours, grpc, "", "");
  }

  void judge(String figure, String ours, String grpc, String target, boolean met) {
    row(figure, ours, grpc, target, met ? "met" : "**missed**");
  }

  void failed() {
    row("", "", "", "", "**failed**");
  }

  private void row(String... columns) {
    System.out.println("| " + load + " | " + String.join(" | ", columns) + " |");
  }
}
