package io.tensorferry.actors;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.typesafe.config.ConfigFactory;
import java.util.Map;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class SettingsTest {
  private final ChannelSettings defaults =
      new ChannelSettings(
          ConfigFactory.defaultReference().getConfig("tensorferry.channel"), Map.of());

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "chunk-depth = 1025 | chunk-depth: it is 1025, but must be from 1 to 1024",
        "budget = lots | tensorferry.channel.budget",
        "providers = [udp] | some of [shm, ibverbs, tcp]",
        "peer-timeout = 0 | peer-timeout: it must be from 1 ms",
        "receive-mode = push | one of [pool, posted, offers]",
        "peer-timeout = 10 | peer-timeout: 10 has no unit",
        "bugdet = 1 | unknown setting bugdet"
      })
  void aBadSettingIsNamed(String override, String cause) {
    assertThatThrownBy(() -> defaults.withOverrides(ConfigFactory.parseString(override)))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContaining(cause);
  }

  @ParameterizedTest
  @CsvSource({"10s, PT3S", "2s, PT1S"})
  void aProbeEndsWellBeforeItsHandshakeTimesOut(String handshakeTimeout, String probeTimeout) {
    ChannelSettings settings =
        defaults.withOverrides(ConfigFactory.parseString("handshake-timeout=" + handshakeTimeout));
    assertThat(settings.values.probeTimeout).hasToString(probeTimeout);
  }

  @ParameterizedTest
  @CsvSource({
    "host:1, host:1",
    ":7421, 127.0.0.1:7421",
    "7421, 127.0.0.1:7421",
    "[::1]:0, [::1]:0",
    "' 10.0.0.1:65535 ', 10.0.0.1:65535"
  })
  void endpointsDefaultToLoopback(String text, String expected) {
    assertThat(Endpoint.parse(text)).hasToString(expected);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "",
        "host",
        "host:",
        "host:65536",
        "host:-1",
        "::1",
        "a b:1",
        "tcp://host:1",
        "a\nb:1"
      })
  void badEndpointsAreRefused(String text) {
    assertThatThrownBy(() -> Endpoint.parse(text))
        .isInstanceOf(IllegalArgumentException.class)
        .message()
        .doesNotContain("\n");
  }
}
