package io.tensorferry.benchmarks;

import java.util.Locale;

/** Prints one provider's rows of the Markdown table. */
record Table(String provider) {
  static final String HEADER =
      "| Scenario | Provider | Measured | Baseline | Ratio | Target | Result |\n|---|---|--:|--:|--:|--:|---|";

  /** A limit on the ratio, or on the figure itself if that has no baseline. */
  record Target(boolean upper, double limit) {
    static Target atMost(double limit) {
      return new Target(true, limit);
    }

    static Target atLeast(double limit) {
      return new Target(false, limit);
    }

    String judge(double value, String unit) {
      boolean met = upper ? value <= limit : value >= limit;
      return (upper ? "<= " : ">= ") + figure(limit, unit) + " | " + (met ? "met" : "**missed**");
    }
  }

  void report(String what, double value, String unit) {
    row(what, figure(value, unit), "", "", " | ");
  }

  void check(String what, double value, String unit, Target target) {
    row(what, figure(value, unit), "", "", target.judge(value, unit));
  }

  void compare(String what, double value, double baseline, String unit, Target target) {
    double ratio = value / baseline;
    row(
        what,
        figure(value, unit),
        figure(baseline, unit),
        figure(ratio, "x"),
        target.judge(ratio, "x"));
  }

  void failed(String what) {
    row(what, "", "", "", " | **failed**");
  }

  private void row(String what, String value, String baseline, String ratio, String verdict) {
    System.out.println(
        "| " + String.join(" | ", what, provider, value, baseline, ratio, verdict) + " |");
  }

  private static String figure(double value, String unit) {
    return String.format(Locale.ROOT, Math.abs(value) >= 100 ? "%,.0f %s" : "%.2f %s", value, unit);
  }
}
