package io.tensorferry.actors;

import static org.assertj.core.api.Assertions.assertThat;

import com.typesafe.config.ConfigFactory;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class SettingsPageTest {
  private static final Path ROOT = Path.of("..");

  @Test
  void everySettingIsDocumented() throws IOException {
    List<String> settings =
        ConfigFactory.parseFile(ROOT.resolve(SettingsPage.REFERENCE).toFile())
            .withOnlyPath("tensorferry")
            .entrySet()
            .stream()
            .map(Map.Entry::getKey)
            .filter(name -> !name.startsWith("tensorferry.internal."))
            .toList();
    Map<String, String> meanings = new SettingsPage(ROOT).meanings;
    assertThat(meanings.keySet()).contains("tensorferry.loops").containsAll(settings);
    assertThat(meanings.keySet())
        .filteredOn(name -> meanings.get(name).isEmpty())
        .as("the settings with no comment in reference.conf")
        .isEmpty();
  }

  @Test
  void thePageIsUpToDate() throws IOException {
    String page = Files.readString(ROOT.resolve(SettingsPage.PAGE));
    assertThat(page)
        .as("%s, which this brings up to date: %s", SettingsPage.PAGE, SettingsPage.COMMAND)
        .isEqualToNormalizingNewlines(new SettingsPage(ROOT).update(page));
  }
}
