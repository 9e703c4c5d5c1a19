package io.tensorferry.tests.cli;

import static org.assertj.core.api.Assertions.assertThat;

import com.typesafe.config.Config;
import io.tensorferry.tests.gpu.CudaStandIn;
import io.tensorferry.tests.hsa.KfdStandIn;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** {@code --device}, over the stand-ins for CUDA and for AMD's driver. */
class DeviceOptionTest {
  private static final String WHY = "only ibverbs can reach a GPU's memory";

  @TempDir Path folder;

  @Test
  void aFileGoesFromOneMakersGpuToTheOthers() throws Exception {
    Path model = Fixtures.model(folder.resolve("model"));
    Path out = folder.resolve("out");
    try (Command receive =
            withHsa("receive", "--listen=:0", "--out", out, "--once", "--device=hsa:1");
        Command send =
            withCuda("send", model, "--to", receive.awaitListening(), "--device", "CUDA:1")) {
      assertThat(send.succeeds())
          .containsSubsequence(
              "path: from cuda:1", WHY, "at the receiver: into hsa:1", "sent model");
      assertThat(receive.succeeds()).containsSubsequence("received model", "path: into hsa:1", WHY);
    }
    assertThat(Files.mismatch(model, out.resolve("model"))).isEqualTo(-1);
  }

  @Test
  void theDemoPutsBothEndsOnTheGpu() throws Exception {
    try (Command demo = withCuda("demo", "--device=cuda:0", "--provider=tcp")) {
      assertThat(demo.succeeds())
          .containsSubsequence("from cuda:0", WHY, "into cuda:0", WHY, "byte for byte");
      assertThat(demo.errors()).isEmpty();
    }
  }

  @Test
  void benchNamesBothEndsDevicesAndThePath() throws Exception {
    try (Command server = withHsa("bench", "--listen=:0", "--device=hsa:0")) {
      String to = "--to=" + server.awaitListening();
      assertThat(bench(to, "--device=cuda:0"))
          .hasSize(4)
          .allSatisfy(
              line -> {
                assertThat(line.getString("device")).isEqualTo("cuda:0");
                assertThat(line.getString("peer_device")).isEqualTo("hsa:0");
                assertThat(line.getString("path")).isEqualTo("staged");
                assertThat(line.getString("path_reason")).contains("staged");
              });
      // A host checks every message's number, unless it learns that the peer cannot write them.
      assertThat(bench(to, "--device=host"))
          .extracting(line -> line.getString("device") + " " + line.getString("peer_device"))
          .containsOnly("host hsa:0");
      assertThat(server.output()).contains("path: into hsa:0");
      try (Command here = withCuda("bench", to, "--work=fresh", "--device=cuda:0");
          Command there = Command.start("bench", to, "--work=given")) {
        here.failsWith(2, "needs host memory");
        there.failsWith(1, "only --work posted");
      }
    }
  }

  @Test
  void aMissingDeviceFailsBeforeAnythingIsDone() throws Exception {
    Path out = folder.resolve("out");
    try (Command receive = withCuda("receive", "--listen=:0", "--out", out, "--device=cuda:9");
        Command bench = withCuda("bench", "--device=cuda:9");
        Command misspelt = Command.start("demo", "--device=gpu0")) {
      receive.failsWith(1, "there is no device cuda:9");
      bench.failsWith(1, "there is no device cuda:9");
      misspelt.failsWith(2, "'gpu0' is not host, cuda:N or hsa:N");
    }
    assertThat(out).doesNotExist();
  }

  private static List<Config> bench(String to, String device) throws Exception {
    try (Command client =
        withCuda(
            "bench",
            to,
            device,
            "--sizes=64,300000",
            "--dispatchers=loop",
            "--warmup=0",
            "--seconds=0.02",
            "--json")) {
      return client.succeeds().lines().map(InspectTest::parse).toList();
    }
  }

  private static Command withCuda(Object... arguments) throws IOException {
    ProcessBuilder builder = Command.builder(arguments);
    builder.environment().putAll(CudaStandIn.environment());
    return Command.start(builder);
  }

  private static Command withHsa(Object... arguments) throws IOException {
    KfdStandIn.assumeAvailable();
    ProcessBuilder builder = Command.builder(arguments);
    builder.command().addAll(0, KfdStandIn.WRAPPER);
    return Command.start(builder);
  }
}
