package io.tensorferry.actors;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.direct.BlockingChannel;
import io.tensorferry.actors.direct.BlockingListener;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.actors.direct.ChannelClosedException;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.TensorMessage;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A program with neither Micrometer nor the flight recorder, and what it logs. */
class BareRuntimeTest {
  private static final String RESULT = "received 1048576 bytes; Micrometer false, recorder false";

  @TempDir Path folder;

  @Test
  void itRunsAndLogsNothingAtTheUsualLevel() throws Exception {
    assertThat(run("info")).containsExactly(RESULT);
  }

  @Test
  void theDebugLevelTellsEachChannelsStoryInPrintableLines() throws Exception {
    List<String> lines = run("debug");
    assertThat(lines).contains(RESULT).noneMatch(line -> line.contains("\u001b"));
    assertThat(lines).filteredOn(line -> line.contains("is established over tcp")).hasSize(2);
    assertThat(lines).filteredOn(line -> line.contains("has ended")).hasSize(3);
    assertThat(lines).anyMatch(line -> line.contains("REJECTED") && line.contains("forged"));
  }

  private List<String> run(String level) throws Exception {
    String classPath =
        Arrays.stream(System.getProperty("java.class.path").split(File.pathSeparator))
            .filter(entry -> !Path.of(entry).getFileName().toString().startsWith("micrometer-"))
            .collect(Collectors.joining(File.pathSeparator));
    Path output = folder.resolve("output");
    Process process =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "--limit-modules=java.se,jdk.unsupported,jdk.net",
                "--enable-native-access=ALL-UNNAMED",
                "-Dsun.misc.unsafe.memory.access=allow",
                "-XX:TieredStopAtLevel=1",
                "-Dorg.slf4j.simpleLogger.log.io.tensorferry=" + level,
                "-cp",
                classPath,
                Program.class.getName())
            .redirectErrorStream(true)
            .redirectOutput(output.toFile())
            .start();
    try {
      assertThat(process.waitFor(120, SECONDS)).isTrue();
      assertThat(process.exitValue()).as(Files.readString(output)).isZero();
    } finally {
      process.destroyForcibly();
    }
    // The launcher reports options that it finds in the environment.
    return Files.readAllLines(output).stream().filter(line -> !line.contains("Picked up")).toList();
  }

  /** Is rejected once, and then moves a message. */
  static final class Program {
    public static void main(String[] args) throws Exception {
      try (BlockingTensorferry ferry = BlockingTensorferry.create();
          BlockingListener listener = ferry.listen(Endpoint.parse("127.0.0.1:0"))) {
        FutureTask<Void> client = new FutureTask<>(() -> send(ferry, listener.endpoint()));
        new Thread(client).start();
        listener.nextRequest().reject("no\n\u001b[2Jforged");
        try (BlockingChannel channel = listener.accept();
            TensorMessage message = channel.receive().orElseThrow()) {
          client.get();
          // In one write, or a line of the log could land inside it.
          System.out.println(
              "received %s bytes; Micrometer %s, recorder %s"
                  .formatted(
                      message.byteSize(),
                      Program.class.getResource("/io/micrometer/core/instrument/Meter.class")
                          != null,
                      ModuleLayer.boot().findModule("jdk.jfr").isPresent()));
        }
      }
    }

    private static Void send(BlockingTensorferry ferry, Endpoint to) throws Exception {
      try {
        ferry.connect(to);
        throw new AssertionError("it was not rejected");
      } catch (ChannelClosedException rejected) {
        try (BlockingChannel channel = ferry.connect(to, ferry.settings().withProvider("tcp"))) {
          channel.send(TensorMessage.of("x", ferry.pool().allocate(DType.U8, 1 << 20)));
        }
        return null;
      }
    }
  }
}
