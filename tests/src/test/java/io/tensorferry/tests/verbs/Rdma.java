package io.tensorferry.tests.verbs;

import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/** What tests that are tagged {@code rdma} share. {@code tests/rdma-suite} runs them. */
public final class Rdma {
  /** How the reason for such a skip starts. {@code .ci/run} allows no other. */
  private static final String SKIP_REASON = "needs RDMA devices";

  private static final Path DEVICES = Path.of("/sys/class/infiniband");

  private Rdma() {}

  /** Skips the test unless this host has {@code count} RDMA devices, and returns their names. */
  public static List<String> assumeDevices(int count) {
    // The kernel is asked, not our provider: a provider that finds none must fail its tests.
    String[] names = Objects.requireNonNullElse(DEVICES.toFile().list(), new String[0]);
    assumeTrue(
        names.length >= count,
        "%s: %d, and this host has %d; run tests/rdma-suite"
            .formatted(SKIP_REASON, count, names.length));
    return Arrays.stream(names).sorted().limit(count).toList();
  }
}
