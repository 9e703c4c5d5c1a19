package io.tensorferry.tests.cli;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Each gets one line that names the cause, and nothing on standard output. */
class BadInputTest {
  @TempDir Path directory;
  private Path model;

  /** Holds a port on which nobody listens. */
  private final Socket reserved = new Socket();

  private String nobody;

  @BeforeEach
  void prepare() throws IOException {
    model = Fixtures.model(directory.resolve("m"));
    reserved.bind(new InetSocketAddress("127.0.0.1", 0));
    nobody = "127.0.0.1:" + reserved.getLocalPort();
  }

  @AfterEach
  void release() throws IOException {
    reserved.close();
  }

  @Test
  void nobodyListens() throws Exception {
    assertFails(1, "refused", "send", model, "--to", nobody);
  }

  @Test
  void theHostIsUnknown() throws Exception {
    assertFails(1, "host is unknown", "send", model, "--to", "nowhere.invalid:7421");
  }

  @Test
  void thePortIsInUse() throws Exception {
    try (ServerSocket taken = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      assertFails(
          1, "in use", "receive", "--listen", ":" + taken.getLocalPort(), "--out", directory);
    }
    assertThat(directory.toFile().list()).containsExactly("m");
  }

  @Test
  void theReceiversProviderIsNotAvailable() throws Exception {
    ProcessBuilder receive =
        Command.builder("receive", "--listen", ":0", "--out", directory, "--provider", "ibverbs");
    receive.command().add(1, "-Dtensorferry.ibverbs.devices.0=none");
    try (Command command = Command.start(receive)) {
      command.failsWith(1, "ibverbs does not work");
      assertThat(command.output()).isEmpty();
    }
  }

  @Test
  void aBadFileIsFoundBeforeConnecting() throws Exception {
    byte[] whole = Files.readAllBytes(model);
    Path cut = Files.write(directory.resolve("cut"), Arrays.copyOf(whole, whole.length - 1));
    Path padded = Files.write(directory.resolve("padded"), Arrays.copyOf(whole, whole.length + 1));
    Path namesake = Files.copy(model, Files.createDirectory(directory.resolve("d")).resolve("m"));
    assertFails(
        1, "missing: no such file", "send", model, directory.resolve("missing"), "--to", nobody);
    assertFails(1, "cut: a truncated", "demo", cut);
    assertFails(1, "after its last tensor", "send", padded, "--to", nobody);
    assertFails(1, "not a regular file", "send", "/dev/null", "--to", nobody);
    assertFails(1, "same name", "send", model, namesake, "--to", nobody);
  }

  @Test
  void theOutputIsNoDirectory() throws Exception {
    assertFails(1, "cannot store files in", "receive", "--listen", ":0", "--out", model);
  }

  @Test
  void wrongUsageExitsWithTwo() throws Exception {
    assertFails(2, "--help");
    assertFails(2, "--to", "send", model);
    assertFails(2, "with a unit", "bench", "--warmup", "500");
    assertFails(2, "HOST:PORT", "send", model, "--to", "host");
    assertFails(2, "auto, shm, tcp, ibverbs", "demo", "--provider", "ucx");
  }

  @Test
  void verboseAddsTheStackTrace() throws Exception {
    try (Command command = Command.start("demo", directory.resolve("missing"), "--verbose")) {
      assertThat(command.awaitExit()).isOne();
      assertThat(command.errors()).contains("\tat io.tensorferry.cli.");
    }
  }

  @Test
  void verboseStackTracesEscapeAFilesNameAtBothEnds() throws Exception {
    String name = "a\033[2J\nforged";
    Path out = Files.createDirectories(directory.resolve("out").resolve(name)).getParent();
    Path file = Files.write(directory.resolve(name), new byte[] {2, 0, 0, 0, 0, 0, 0, 0, '{', '}'});
    try (Command receive =
            Command.start("receive", "--listen", ":0", "--out", out, "--once", "--verbose");
        Command send = Command.start("send", file, "--to", receive.awaitListening(), "--verbose");
        Command missing = Command.start("demo", out.resolve(name + "2"), "--verbose")) {
      for (Command command : new Command[] {receive, send, missing}) {
        assertThat(command.awaitExit()).isOne();
        assertThat(command.errors())
            .contains("\tat io.tensorferry.cli.", "a\\u001b[2J\\u000aforged")
            .doesNotContain("\033", "\nforged");
      }
    }
  }

  private static void assertFails(int status, String cause, Object... arguments) throws Exception {
    try (Command command = Command.start(arguments)) {
      command.failsWith(status, cause);
      assertThat(command.output()).isEmpty();
    }
  }
}
