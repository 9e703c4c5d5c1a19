package io.tensorferry.tests.faults;

/**
 * How one end's channel stands, as a line that can cross a pipe.
 *
 * @param state the latest state, or once it has ended the one that it ended in
 * @param kind why it ended, or empty until it has ended and answered every send
 * @param verified the echoes that were checked
 * @param endedAtNs by {@link System#nanoTime}, which the processes of one Linux host share
 * @param detail why providers were skipped, and why it ended
 */
record Status(
    String state, String provider, String kind, int verified, long endedAtNs, String detail) {
  static Status parse(String line) {
    String[] fields = line.split("\t", -1);
    return new Status(
        fields[0],
        fields[1],
        fields[2],
        Integer.parseInt(fields[3]),
        Long.parseLong(fields[4]),
        fields[5]);
  }

  String toLine() {
    return String.join("\t", state, provider, kind, "" + verified, "" + endedAtNs, detail);
  }

  boolean hasEnded() {
    return !kind.isEmpty();
  }

  boolean isCompleteExchange() {
    return kind.equals("CLOSED") && verified == Talker.EXCHANGED;
  }

  long millisAfter(long startNs) {
    return (endedAtNs - startNs) / 1_000_000;
  }
}
