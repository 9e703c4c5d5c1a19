package io.tensorferry.tests.faults;

import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.tensorferry.tests.channel.Rig;
import java.io.IOException;

/** Skips a test that this host cannot run. */
final class Needs {
  private Needs() {}

  /** {@code probe} is a command that works only where the test can. */
  static void assumeWorks(String what, String... probe) {
    assumeTrue(works(probe), "needs " + what + ": `" + String.join(" ", probe) + "` failed");
  }

  private static boolean works(String... probe) {
    try {
      ProcessBuilder command =
          new ProcessBuilder(probe)
              .redirectErrorStream(true)
              .redirectOutput(ProcessBuilder.Redirect.DISCARD);
      return Rig.await(command.start().onExit()).exitValue() == 0;
    } catch (IOException notInstalled) {
      return false;
    }
  }
}
