package io.tensorferry.tests.channel;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;

/** Stops and resumes a process that a test has started. */
public final class Signals {
  private Signals() {}

  /** Sends SIGSTOP, and waits until it has reached every thread. */
  public static void freeze(long pid) {
    signal("STOP", pid);
    Rig.awaitTrue(() -> "the peer did not stop", () -> isStopped(pid));
  }

  public static void thaw(long pid) {
    signal("CONT", pid);
  }

  private static void signal(String name, long pid) {
    try {
      Process kill = new ProcessBuilder("sh", "-c", "kill -" + name + " " + pid).start();
      assertThat(Rig.await(kill.onExit()).exitValue()).isZero();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static boolean isStopped(long pid) {
    try (Stream<Path> threads = Files.list(Path.of("/proc/" + pid + "/task"))) {
      for (Path thread : threads.toList()) {
        if (!Files.readString(thread.resolve("status")).contains("(stopped)")) {
          return false;
        }
      }
      return true;
    } catch (IOException e) {
      return false; // A thread ended during the look.
    }
  }
}
