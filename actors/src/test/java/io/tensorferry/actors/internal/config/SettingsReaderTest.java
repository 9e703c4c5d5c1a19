package io.tensorferry.actors.internal.config;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import com.typesafe.config.ConfigFactory;
import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class SettingsReaderTest {
  @ParameterizedTest
  @ValueSource(
      strings = {"10", "\"10\"", "\" 10 \"", "10000000000", "0.5", "1e3", "\"1e3\"", "\"10.\""})
  void aDurationWithNoUnitIsRefused(String value) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> reader(value).duration("x", Duration.ZERO))
        .withMessageContainingAll("bad setting tensorferry.x: ", "no unit", "ms");
  }

  @Test
  void aSystemPropertyNeedsAUnitToo() {
    Properties properties = new Properties();
    properties.setProperty("x", "10");
    SettingsReader read = new SettingsReader(ConfigFactory.parseProperties(properties), "");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> read.duration("x"))
        .withMessage("bad setting x: 10 has no unit: write 10s for seconds, or 10ms");
  }

  @ParameterizedTest
  @CsvSource({"0, PT0S", "10s, PT10S", "10 ms, PT0.01S", "1.5 minutes, PT90S"})
  void zeroAndDurationsWithUnitsAreRead(String value, Duration expected) {
    assertThat(reader(value).duration("x", Duration.ZERO)).isEqualTo(expected);
  }

  /** The library stores such a value as bare milliseconds. */
  @Test
  void aJavaDurationInAMapIsReadAndAnIntegerIsNot() {
    var config = ConfigFactory.parseMap(Map.of("x", Duration.ofSeconds(3), "y", 3));
    assertThatIllegalArgumentException()
        .isThrownBy(() -> new SettingsReader(config, "").duration("y"));
    assertThat(new SettingsReader(config, "").duration("x")).hasSeconds(3);
  }

  @ParameterizedTest
  @ValueSource(strings = {"0.5", "\"1.5\""})
  void aFractionIsNotCutToAWholeNumber(String value) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> reader(value).bytes("x", 0, 100))
        .withMessageContaining("whole number");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> reader(value).count("x", 0, 100))
        .withMessageContaining("whole number");
  }

  @ParameterizedTest
  @CsvSource({"4096, 4096", "1.5KiB, 1536", "1e3, 1000", "9007199254740993, 9007199254740993"})
  void aSizeWithNoUnitIsInBytes(String value, long expected) {
    assertThat(reader(value).bytes("x", 0, Long.MAX_VALUE)).isEqualTo(expected);
  }

  private static SettingsReader reader(String value) {
    return new SettingsReader(ConfigFactory.parseString("x = " + value), "tensorferry.");
  }
}
