package io.tensorferry.benchmarks;

import com.sun.jna.NativeLibrary;
import com.sun.jna.Pointer;
import io.tensorferry.actors.Endpoint;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * Prints the calls into libibverbs for each exchange on a warm channel, as {@code
 * ibverbs/call-counter.c} counts them. Both ends are in this process, so the counts cover both.
 * Arguments: the provider, and the number of exchanges.
 */
final class NativeCalls {
  private static final List<String> COUNTERS =
      List.of(
          "`post_send` calls",
          "sends",
          "inline sends",
          "`post_recv` calls",
          "receives",
          "`poll_cq` calls with work",
          "completions",
          "empty `poll_cq` calls",
          "arm and event calls",
          "registrations");

  // Held for good, since JNA unloads a library that nothing refers to.
  private static final NativeLibrary COUNTER = NativeLibrary.getInstance("libibverbs.so.1");

  private NativeCalls() {}

  public static void main(String[] arguments) {
    try {
      count(arguments[0], Integer.parseInt(arguments[1]));
    } catch (RuntimeException e) {
      System.err.println("cannot count the calls: " + e);
      System.exit(1);
    }
    System.exit(0);
  }

  private static void count(String provider, int exchanges) {
    // An emulated guest is slow. No deadline changes what a message costs.
    for (String deadline : List.of("handshake", "probe", "peer")) {
      System.setProperty(
          "tensorferry.channel." + deadline + "-timeout", deadline.equals("probe") ? "2m" : "5m");
    }
    Pointer counts = COUNTER.getGlobalVariableAddress("call_counts");
    Node node = new Node(provider);
    Endpoint server = node.serve();
    System.out.println(
        "| Per message and its 64-byte answer, both ends | " + String.join(" | ", COUNTERS) + " |");
    System.out.println("|---|" + "--:|".repeat(COUNTERS.size()));
    List<Map.Entry<String, Load>> loads =
        List.of(
            Map.entry("64 B ping-pong", Load.SMALL),
            Map.entry("64 B stream", Load.of(64, 64, Load.Storage.REUSED)),
            Map.entry("4 MiB, reused buffers", Load.of(4 * Load.MIB, 1, Load.Storage.REUSED)),
            Map.entry("4 MiB, pool tensors", Load.of(4 * Load.MIB, 1, Load.Storage.POOL)));
    for (Map.Entry<String, Load> each : loads) {
      Load load = each.getValue();
      int messages =
          load.bytes() > Load.MIB
              ? Math.max(1, exchanges / 8)
              : exchanges * Math.min(4, load.window());
      try (Flow flow = new Flow(node, server, load)) {
        flow.send(messages);
        long[] before = counts.getLongArray(0, COUNTERS.size());
        flow.send(messages);
        long[] after = counts.getLongArray(0, COUNTERS.size());
        if (provider.equals("ibverbs") && after[0] == before[0]) {
          throw new IllegalStateException("the provider's calls do not pass through the counter");
        }
        System.out.println(
            IntStream.range(0, after.length)
                .mapToObj(
                    i ->
                        String.format(
                            Locale.ROOT, "%.2f", (double) (after[i] - before[i]) / messages))
                .collect(Collectors.joining(" | ", "| " + each.getKey() + " | ", " |")));
      }
    }
    // Shows that the counter works, which a column of zeros would not.
    System.out.println(
        "\nRegistrations in all, with set-up and warm-up: "
            + counts.getLong((COUNTERS.size() - 1L) * Long.BYTES));
  }
}
