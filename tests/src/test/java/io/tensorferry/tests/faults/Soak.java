package io.tensorferry.tests.faults;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.tests.channel.LogTap;
import io.tensorferry.tests.channel.Rig;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeUnit;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** The program behind {@code tests/soak}. */
@Command(
    name = "tests/soak",
    showDefaultValues = true,
    description = "Opens and closes channels, kills peers, and fails if this process has grown.")
final class Soak implements Callable<Integer> {
  private static final int WARM_UP_OPENS = 100;

  /** The pool keeps idle memory for up to 20 s, and background threads idle for 10 s. */
  private static final Duration REST = Duration.ofSeconds(23);

  @Option(names = "--minutes", description = "The time to spread the opens over.")
  private double minutes = 20;

  @Option(names = "--opens", description = "The channels to open and close.")
  private int opens = 10_000;

  @Option(names = "--kills", description = "The peer processes to kill.")
  private int kills = 20;

  @Option(names = "--seed", description = "Chooses providers, sizes and moments.")
  private long seed = 1;

  @Option(names = "--help", usageHelp = true, description = "Shows this text.")
  private boolean help;

  public static void main(String[] arguments) {
    int status = 1;
    try {
      status = new CommandLine(new Soak()).execute(arguments);
    } catch (AssertionError e) {
      e.printStackTrace();
    }
    System.exit(status);
  }

  @Override
  public Integer call() throws IOException, InterruptedException {
    try (LogTap log = new LogTap();
        Party self = Party.inThisJvm()) {
      Endpoint endpoint = self.serve(Party.LOOPBACK, "");
      SplittableRandom random = new SplittableRandom(seed);
      run(new Churn(self, endpoint, random), random, WARM_UP_OPENS, 1, 0);
      Map<Footprint, Long> before = leastAtRest(self);
      run(new Churn(self, endpoint, random), random, opens, kills, (long) (minutes * 60e9));
      Map<Footprint, Long> after = settle(self, before);
      System.out.printf("%-20s %12s %12s %12s%n", "", "before", "after", "may grow by");
      before.forEach(
          (kind, value) ->
              System.out.printf(
                  "%-20s %12d %12d %12d%n",
                  kind.name().toLowerCase(Locale.ROOT).replace('_', ' '),
                  value,
                  after.get(kind),
                  kind.slack));
      // The collector frees a dropped tensor, so only the log tells that from a release.
      assertThat(log.text()).doesNotContain(Rig.LEAK_REPORT, "unexpected");
      List<Footprint> leaks = Footprint.leaks(before, after);
      System.out.println(leaks.isEmpty() ? "Nothing leaked." : "Leaked: " + leaks);
      return leaks.isEmpty() ? 0 : 1;
    }
  }

  private static void run(Churn churn, SplittableRandom random, int opens, int kills, long spanNs)
      throws IOException, InterruptedException {
    long startNs = System.nanoTime();
    try (churn) {
      while (churn.opened < opens || churn.kills < kills) {
        // The rounds that are left share the kills that are left.
        int roundsLeft = Math.max(1, (opens - churn.opened) / Churn.CHANNELS_PER_ROUND);
        if (random.nextInt(roundsLeft) < kills - churn.kills) {
          churn.killingRound();
          report(churn, startNs);
        } else {
          churn.round();
        }
        long dueNs = startNs + (long) (spanNs * Math.min(1, (double) churn.opened / opens));
        TimeUnit.NANOSECONDS.sleep(dueNs - System.nanoTime());
      }
    }
    report(churn, startNs);
  }

  private static void report(Churn churn, long startNs) {
    System.out.printf(
        "%4d s: %d opens, %d kills, %d echoes verified; %s%n",
        TimeUnit.NANOSECONDS.toSeconds(System.nanoTime() - startNs),
        churn.opened,
        churn.kills,
        churn.verified,
        churn.endings);
  }

  private static Map<Footprint, Long> leastAtRest(Party self)
      throws IOException, InterruptedException {
    self.awaitEmptyPool();
    Map<Footprint, Long> least = Footprint.measure();
    for (int second = 0; second < REST.toSeconds(); second++) {
      TimeUnit.SECONDS.sleep(1);
      lower(least);
    }
    return least;
  }

  /** Waits for idle memory and threads to go. Each resource counts at its lowest. */
  private static Map<Footprint, Long> settle(Party self, Map<Footprint, Long> before)
      throws IOException, InterruptedException {
    self.awaitEmptyPool();
    Map<Footprint, Long> least = Footprint.measure();
    for (int second = 0;
        second < 3 * REST.toSeconds() && !Footprint.leaks(before, least).isEmpty();
        second++) {
      TimeUnit.SECONDS.sleep(1);
      lower(least);
    }
    return least;
  }

  private static void lower(Map<Footprint, Long> least) throws IOException {
    Footprint.measure().forEach((kind, now) -> least.merge(kind, now, Math::min));
  }
}
