package io.tensorferry.actors;

import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import com.typesafe.config.ConfigParseOptions;
import com.typesafe.config.ConfigSyntax;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** A root directory with the kernel's files in it, and the report of checks that read them. */
final class FakeHost {
  final HostFiles files;
  final Findings findings = new Findings();
  private Findings.Report report;

  FakeHost(Path root) {
    files = new HostFiles(root);
  }

  static Config parse(String json) {
    return ConfigFactory.parseString(
        json, ConfigParseOptions.defaults().setSyntax(ConfigSyntax.JSON));
  }

  /** Each as "id subject...". */
  static List<String> problems(String json) {
    return parse(json).getConfigList("problems").stream()
        .map(each -> each.getString("id") + " " + String.join(" ", each.getStringList("subjects")))
        .toList();
  }

  Path write(String name, String text) throws IOException {
    Files.createDirectories(files.path(name).getParent());
    return Files.writeString(files.path(name), text + "\n");
  }

  Findings.Report report() {
    if (report == null) {
      report = findings.finish(true, "");
    }
    return report;
  }

  Config json() {
    return parse(report().json());
  }

  String text() {
    return report().text();
  }

  List<String> problems() {
    return problems(report().json());
  }
}
