package io.tensorferry.tests.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.tests.verbs.Rdma;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.io.TempDir;

class DemoTest {
  private static final Path SILERO = Path.of("shared/data/silero/silero_vad_16k.safetensors");
  private static final String VERIFIED = "byte for byte the one sent";

  @TempDir Path in;
  @TempDir Path temporary;

  @AfterEach
  void nothingIsLeft() {
    assertThat(temporary).isEmptyDirectory();
  }

  @Test
  void showsTheHandshakeAndMovesAGeneratedModel() throws Exception {
    try (Command demo = Command.start(demo())) {
      assertThat(demo.succeeds())
          .containsSubsequence(
              "INITIALIZING",
              "NUM_NICS",
              "SETUP_INFO",
              "PEER_CONNECTED",
              "PEER_READY",
              "ESTABLISHED",
              "Provider: shm",
              "1 local x 1 remote",
              "/s",
              VERIFIED,
              "ms from memory to memory: handed over");
      assertThat(demo.errors()).isEmpty();
      assertThat(peerOf(demo)).isEmpty();
    }
  }

  @Test
  void movesAFileOverAMatrix() throws Exception {
    ProcessBuilder builder = demo(Fixtures.model(in.resolve("m")), "--provider", "tcp");
    builder.command().add(1, "-Dtensorferry.tcp.nics=2");
    try (Command demo = Command.start(builder)) {
      assertThat(demo.succeeds())
          .contains("Provider: tcp", "skipped shm: ", "2 local x 2 remote", "[1][1]", VERIFIED)
          .contains("ms from memory to memory: copied");
    }
  }

  // No test at all without the model, since CI refuses skips and the model is not ours to commit.
  @TestFactory
  Stream<DynamicTest> movesARealModelIfOneLiesNextToTheCheckout() {
    return Stream.iterate(Path.of("").toAbsolutePath(), Objects::nonNull, Path::getParent)
        .map(parent -> parent.resolve(SILERO))
        .filter(Files::exists)
        .limit(1)
        .map(
            model ->
                DynamicTest.dynamicTest(
                    model.toString(),
                    () -> {
                      try (Command demo = Command.start(demo(model, "--provider", "shm"))) {
                        assertThat(demo.succeeds()).contains("15 tensors", VERIFIED);
                      }
                    }));
  }

  @Test
  @Tag("rdma")
  void movesAFileOverRealVerbs() throws Exception {
    Rdma.assumeDevices(1);
    try (Command demo =
        Command.start(demo(Fixtures.model(in.resolve("m")), "--provider", "ibverbs"))) {
      assertThat(demo.succeeds()).contains("Provider: ibverbs", VERIFIED);
    }
  }

  @Test
  void aProviderThatIsNotAvailableNeverFallsBack() throws Exception {
    ProcessBuilder builder = demo(Fixtures.model(in.resolve("m")), "--provider", "ibverbs");
    builder.command().add(1, "-Dtensorferry.ibverbs.devices.0=none");
    try (Command demo = Command.start(builder)) {
      demo.failsWith(1, "no provider works", "ibverbs");
      assertThat(peerOf(demo)).isEmpty();
    }
  }

  @Test
  void theSecondProcessClearsUpAndFollowsAKilledDemo() throws Exception {
    try (Command demo = Command.start(demo(Fixtures.huge(in.resolve("m"))))) {
      Fixtures.awaitTransfer(temporary, demo);
      ProcessHandle peer = peerOf(demo).orElseThrow();
      demo.process.destroyForcibly();
      // An orphan that nobody reaps still counts as alive, but has no command.
      Command.await("the second process to end", () -> peer.info().command().isEmpty());
    }
  }

  private ProcessBuilder demo(Object... arguments) {
    ProcessBuilder builder =
        Command.builder(Stream.concat(Stream.of("demo"), Stream.of(arguments)).toArray());
    builder.environment().put("TMPDIR", temporary.toString());
    return builder;
  }

  private static Optional<ProcessHandle> peerOf(Command demo) {
    return ProcessHandle.of(Long.parseLong(demo.output().split(" ")[1]));
  }
}
