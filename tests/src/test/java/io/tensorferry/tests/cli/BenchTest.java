package io.tensorferry.tests.cli;

import static org.assertj.core.api.Assertions.assertThat;

import com.typesafe.config.Config;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class BenchTest {
  @ParameterizedTest
  @ValueSource(strings = {"shm", "tcp"})
  void oneListenerServesEveryWork(String provider) throws Exception {
    try (Command server = Command.start("bench", "--listen=:0")) {
      String to = "--to=" + server.awaitListening();
      for (String work : List.of("posted", "given", "fresh")) {
        assertThat(bench(to, "--provider=" + provider, "--work=" + work, "--sizes=17,3000001"))
            .hasSize(4)
            .allSatisfy(
                line -> {
                  assertThat(line.getString("medium")).isEqualTo(provider);
                  assertThat(line.getString("work")).isEqualTo(work);
                });
      }
      assertThat(server.errors()).isEmpty();
    }
  }

  @Test
  void itsOwnProcessesDoTheWorkThatIsAskedFor() throws Exception {
    assertThat(bench("--tests=stream", "--sizes=64").get(0).getString("work")).isEqualTo("posted");
    assertThat(bench("--tests=stream", "--sizes=64", "--work=fresh").get(0).getString("work"))
        .isEqualTo("fresh");
  }

  @Test
  void aMessageThatDoesNotFitInMemoryIsAnError() throws Exception {
    ProcessBuilder builder =
        Command.builder("bench", "--work=given", "--tests=pingpong", "--sizes=268435456");
    builder.command().add(1, "-Dtensorferry.max-native-memory=128MiB");
    try (Command bench = Command.start(builder)) {
      bench.failsWith(1, "max-native-memory");
    }
  }

  private static List<Config> bench(String... options) throws Exception {
    ProcessBuilder builder =
        Command.builder("bench", "--dispatchers=loop", "--warmup=0", "--seconds=0.02", "--json");
    builder.command().addAll(List.of(options));
    try (Command bench = Command.start(builder)) {
      return bench.succeeds().lines().map(InspectTest::parse).toList();
    }
  }
}
