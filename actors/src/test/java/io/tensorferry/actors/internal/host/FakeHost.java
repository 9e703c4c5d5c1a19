package io.tensorferry.actors.internal.host;

import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import com.typesafe.config.ConfigParseOptions;
import com.typesafe.config.ConfigSyntax;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** A root directory with the kernel's files in it, and the report of checks that read them. */
public final class FakeHost {
  public final HostFiles files;
  public final Findings findings = new Findings();
  private Findings.Report report;

  public FakeHost(Path root) {
    files = new HostFiles(root);
  }

  public static Config parse(String json) {
    return ConfigFactory.parseString(
        json, ConfigParseOptions.defaults().setSyntax(ConfigSyntax.JSON));
  }

  /** Each as "id subject...". */
  public static List<String> problems(String json) {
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

  public String text() {
    return report().text();
  }

  public List<String> problems() {
    return problems(report().json());
  }
}
