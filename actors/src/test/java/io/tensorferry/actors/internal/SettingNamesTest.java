package io.tensorferry.actors.internal;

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
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class SettingNamesTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "tensorferry.channel.bugdet = 1 | tensorferry.channel.budget",
        "tensorferry.channel.bugdet = null | tensorferry.channel.budget",
        "tensorferry.chanel.budget = 1 | tensorferry.channel.budget",
        "tensorferry.chanel {} | tensorferry.channel",
        "tensorferry.channel.peerTimeout = 1s | tensorferry.channel.peer-timeout",
        "tensorferry.channel.PEER_TIMEOUT = 1s | tensorferry.channel.peer-timeout",
        "tensorferry.channel.tls.cert = a | tensorferry.channel.tls-cert",
        "tensorferry.channel.provider = tcp | tensorferry.channel.providers",
        "tensorferry.channel.budget-bytes = 1 | tensorferry.channel.budget",
        "tensorferry.\"channel.budget\" = 1 | tensorferry.channel.budget",
        "tensorferry.budget = 1 | tensorferry.channel.budget",
        "tensorferry.channel.loops = 2 | tensorferry.loops",
        "tensorferry.channel.tcp.nics = 2 | tensorferry.tcp.nics",
        "tensorferry.tcp.ring-size = 1MiB | tensorferry.shm.ring-size",
        "tensorferry.tensorferry.loops = 2 | tensorferry.loops",
        "tensorferry.ibverbs.device.0 = a | tensorferry.ibverbs.devices",
        "tensorferry.cluster.hostnmae = a | tensorferry.cluster.hostname",
        "tensorferry.cluster.piece-size = 1MiB | tensorferry.cluster.broadcast.piece-size",
        "tensorfery.loops = 2 | tensorferry",
        "TensorFerry.loops = 2 | tensorferry",
        "akka.tensorferry.loops = 2 | tensorferry"
      })
  void suggestsTheSettingThatWasMeant(String given, String meant) {
    assertThat(refusalOf(given)).startsWith("unknown setting ").endsWith("mean " + meant + "?");
  }

  @Test
  void everySettingIsFoundAgainWithALetterMissing() {
    for (var setting : ConfigFactory.parseResources("reference.conf").resolve().entrySet()) {
      String name = setting.getKey();
      if (name.startsWith("tensorferry.") && !name.contains(".internal.")) {
        int cut = name.length() - 2;
        assertThat(refusalOf(name.substring(0, cut) + name.substring(cut + 1) + " = 1"))
            .containsPattern("(mean|or) " + name + "[ ?]");
      }
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "tensorferry.tcp.colour = red | tensorferry.tcp is a section with nics",
        "tensorferry.tcp = off | it is a section with nics",
        "tensorferry.loops.first = 1 | tensorferry.loops takes a value",
        "tensorferry.ibverbs.devices.first = a | tensorferry.ibverbs.devices takes a value",
        "\"tensorferry.loops\" = 1 | without quotes"
      })
  void saysWhatThereIsWhenNothingIsNear(String given, String advice) {
    assertThat(refusalOf(given)).contains(advice);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "",
        "tensorferry.ibverbs.devices.0 = mlx5_0",
        "tensorferry.cluster.broadcast.budget = 1",
        "tensorferry.version = 1.0",
        "tensorferry2.channel.budget = 1",
        "service.tensorferry.anything = 1"
      })
  void takesWhatIsRightOrNotOurs(String given) {
    assertThatCode(() -> SettingNames.check(load(given))).doesNotThrowAnyException();
  }

  @Test
  void showsNoValueAndNoControlCharacter() {
    assertThat(refusalOf("tensorferry.channel { secret = hunter2, \"a\\nb\" = 1 }"))
        .contains("tensorferry.channel.secret-file")
        .doesNotContain("hunter2", "\n");
  }

  @Test
  void reportsTheFirstFewOfMany() {
    String many =
        IntStream.range(0, 1000)
            .mapToObj(i -> "tensorferry.loop" + i + " = 1\n")
            .collect(Collectors.joining());
    assertThat(refusalOf(many)).endsWith("; and 995 more");
  }

  @Test
  void namesTheFileAndLine(@TempDir Path directory) throws IOException {
    Path file = Files.writeString(directory.resolve("my.conf"), "\n\ntensorferry.lops = 2\n");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> SettingNames.check(ConfigFactory.parseFile(file.toFile())))
        .withMessageContaining("my.conf: 3");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "bugdet = 1 | unknown setting bugdet: did you mean budget?",
        "tensorferry.channel.budget = 1 | did you mean budget?",
        "channel.budget = 1 | did you mean budget?",
        "loops = 2 | did you mean tensorferry.loops in the actor system's configuration?"
      })
  void overridesAreNamedWithoutTheirPrefix(String given, String ending) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> SettingNames.checkOverrides(ConfigFactory.parseString(given)))
        .withMessageEndingWith(ending);
  }

  /** The cluster module is not on this class path. */
  @Test
  void theExtensionDoesNotStart() {
    ActorTestKit kit =
        ActorTestKit.create(ConfigFactory.parseMap(Map.of("tensorferry.cluster.prot", 1)));
    try {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> Tensorferry.get(kit.system()))
          .withMessageEndingWith("did you mean tensorferry.cluster.port?");
    } finally {
      kit.shutdownTestKit();
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"tensorferry.lops", "tensorfery.loops"})
  void aMisspeltSystemPropertyDoesNotVouchForItself(String name) {
    System.setProperty(name, "1");
    try {
      ConfigFactory.invalidateCaches();
      assertThatIllegalArgumentException()
          .isThrownBy(BlockingTensorferry::create)
          .withMessageContaining("(system properties): did you mean tensorferry");
    } finally {
      System.clearProperty(name);
      ConfigFactory.invalidateCaches();
    }
  }

  private static String refusalOf(String given) {
    return assertThatIllegalArgumentException()
        .as(given)
        .isThrownBy(() -> SettingNames.check(load(given)))
        .actual()
        .getMessage();
  }

  private static Config load(String given) {
    return ConfigFactory.parseString(given).withFallback(ConfigFactory.defaultReference());
  }
}
