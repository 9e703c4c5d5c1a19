package io.tensorferry.cluster.internal.members;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import akka.actor.Address;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Endpoint;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ClusterSettingsTest {
  @ParameterizedTest
  @CsvSource({
    "port, 70000",
    "bind-port, -1",
    "hostname, a b",
    "hostname, 0.0.0.0",
    "idle-timeout, 0s",
    "connect-timeout, soon",
    "connect-timeout, 10",
    "idle-timeout, 300",
    "idle-timeout, 25d",
    "broadcast.budget-timeout, 10",
    "broadcast.piece-size, 1"
  })
  void aBadSettingIsNamed(String key, String value) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> settings("tensorferry.cluster." + key + " = " + value, "host"))
        .withMessageContaining("bad setting tensorferry.cluster." + key);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "a = 1 | host | host:0 | host:99",
        "a = 1 | [::1] | [::1]:0 | [::1]:99",
        "akka.remote.artery.bind.hostname = inner | host | inner:0 | host:99",
        "tensorferry.cluster { hostname = fast, port = 7 } | host | fast:7 | fast:7",
        "tensorferry.cluster { port = 7, bind-hostname = in, bind-port = 8 } | host | in:8 | host:7"
      })
  void addressesFollowArterysUnlessTheyAreSet(
      String overrides, String arteryHost, String bound, String advertised) {
    ClusterSettings settings = settings(overrides, arteryHost);
    assertThat(settings.bind).hasToString(bound);
    assertThat(settings.advertised(Endpoint.of("any", 99))).hasToString(advertised);
  }

  private static ClusterSettings settings(String overrides, String arteryHost) {
    return new ClusterSettings(
        ConfigFactory.load(ConfigFactory.parseString(overrides)),
        new Address("akka", "test", arteryHost, 2551));
  }
}
