package io.tensorferry.actors.internal.config;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.direct.BlockingTensorferry;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class UnknownSettingsTest {
  @ParameterizedTest
  @ValueSource(
      strings = {
        "tensorferry.channel.bugdet = 1",
        "tensorferry.channel.bugdet = null",
        "tensorferry.chanel.budget = 1",
        "tensorferry.chanel = {}",
        "tensorferry.channel.peerTimeout = 1s",
        "tensorferry.channel.tls.cert = a",
        "tensorferry.\"channel.budget\" = 1",
        "\"tensorferry.loops\" = 1",
        "tensorferry.budget = 1",
        "tensorferry.tensorferry.loops = 2",
        "tensorferry.ibverbs.device.0 = a",
        "tensorferry.cluster.piece-size = 1MiB",
        "tensorferry.tcp = off",
        "tensorferry.loops.first = 1",
        "tensorferry.ibverbs.devices.first = a",
        "TensorFerry.loops = 2",
        "akka.tensorferry.loops = 2"
      })
  void namesTheUnknownSetting(String given) {
    assertThat(refusalOf(given)).startsWith("unknown setting " + given.split(" = ", 2)[0] + ": ");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "",
        "tensorferry.ibverbs.devices.0 = mlx5_0",
        "tensorferry.cluster.broadcast.budget = 1",
        "tensorferry.version = 1.0",
        "tensorferry.gpu.nics.any = mlx5_0",
        "tensorferry2.channel.budget = 1",
        "service.tensorferry.anything = 1"
      })
  void takesWhatIsRightOrNotOurs(String given) {
    assertThatCode(() -> UnknownSettings.refuse(load(given))).doesNotThrowAnyException();
  }

  @Test
  void showsNoValueAndNoControlCharacter() {
    assertThat(refusalOf("tensorferry.channel { secret = hunter2, \"a\\nb\" = 1 }"))
        .contains("tensorferry.channel.secret")
        .doesNotContain("hunter2", "\n");
  }

  @Test
  void reportsTheFirstFewOfMany() {
    String many =
        IntStream.range(0, 1000)
            .mapToObj(i -> "tensorferry.loop" + i + " = 1\n")
            .collect(Collectors.joining());
    assertThat(refusalOf(many)).contains(" and 995 more");
  }

  @Test
  void namesTheFileAndLine(@TempDir Path directory) throws IOException {
    Path file = Files.writeString(directory.resolve("my.conf"), "\n\ntensorferry.lops = 2\n");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> UnknownSettings.refuse(ConfigFactory.parseFile(file.toFile())))
        .withMessageContaining("my.conf: 3");
  }

  @ParameterizedTest
  @ValueSource(strings = {"bugdet", "tensorferry.channel.budget", "channel.budget", "loops"})
  void overridesAreNamedWithoutTheirPrefix(String name) {
    assertThatIllegalArgumentException()
        .isThrownBy(
            () -> UnknownSettings.refuseInOverrides(ConfigFactory.parseString(name + " = 1")))
        .withMessageContainingAll("unknown setting " + name, "without that prefix");
  }

  /** The cluster module is not on this class path. */
  @Test
  void theExtensionDoesNotStart() {
    ActorTestKit kit =
        ActorTestKit.create(ConfigFactory.parseMap(Map.of("tensorferry.cluster.prot", 1)));
    try {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> Tensorferry.get(kit.system()))
          .withMessageStartingWith("unknown setting tensorferry.cluster.prot");
    } finally {
      kit.shutdownTestKit();
    }
  }

  @Test
  void aMisspeltSystemPropertyDoesNotVouchForItself() {
    String name = "tensorferry.lops";
    System.setProperty(name, "1");
    try {
      ConfigFactory.invalidateCaches();
      assertThatIllegalArgumentException()
          .isThrownBy(BlockingTensorferry::create)
          .withMessageContaining(name + " (system properties)");
    } finally {
      System.clearProperty(name);
      ConfigFactory.invalidateCaches();
    }
  }

  private static String refusalOf(String given) {
    return assertThatIllegalArgumentException()
        .as(given)
        .isThrownBy(() -> UnknownSettings.refuse(load(given)))
        .actual()
        .getMessage();
  }

  private static Config load(String given) {
    return ConfigFactory.parseString(given).withFallback(ConfigFactory.defaultReference());
  }
}
