package io.tensorferry.tests.docs;

import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Tensorferry;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.BiPredicate;
import java.util.function.Function;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Holds the manual's links, settings and scripts to what exists. */
class ManualTest {
  private static final Config DEFAULTS = ConfigFactory.parseResources("reference.conf").resolve();

  /** Meters, metadata keys and Python names start with the same word, but are in no section. */
  private static final Pattern SETTING =
      Pattern.compile(
          "(?<![\\w./])tensorferry\\.(channel|shm|tcp|ibverbs|gpu|cluster)(\\.[a-z][a-z-]*[a-z])+"
              + "(?![\\w-])|(?<=-D)tensorferry\\.(?!test\\.|version|jar)[a-z.-]*[a-z]");

  private static final Pattern SCRIPT =
      Pattern.compile("^(bin|tests|benchmarks|examples|python|release|\\.ci)/[\\w./-]+");

  @Test
  void everyRelativeLinkLeadsSomewhere() throws IOException {
    assertThat(failing(Page::links, ManualTest::leadsSomewhere)).isEmpty();
  }

  @Test
  void everyPageIsLinkedTo() throws IOException {
    List<Page> pages = Page.all();
    List<Path> linked =
        pages.stream()
            .flatMap(page -> page.links().stream().map(link -> targetOf(page, link)))
            .toList();
    assertThat(pages)
        .filteredOn(page -> !page.file.endsWith("README.md") && !linked.contains(page.file))
        .isEmpty();
  }

  @Test
  void everyScriptExists() throws IOException {
    assertThat(
            failing(
                page -> page.commands().stream().flatMap(line -> matches(SCRIPT, line)).toList(),
                (page, script) -> Files.isExecutable(Page.ROOT.resolve(script))))
        .isEmpty();
  }

  @Test
  void everySettingThatAPageNamesExists() throws IOException {
    assertThat(
            failing(
                page -> matches(SETTING, page.text()).toList(),
                (page, name) -> DEFAULTS.hasPath(name)))
        .isEmpty();
  }

  @Test
  void everySettingThatAnErrorNamesExists() throws IOException {
    assertThat(matches(SETTING, productSource()).distinct())
        .isNotEmpty()
        .filteredOn(name -> !DEFAULTS.hasPath(name))
        .isEmpty();
  }

  @Test
  void everySettingIsRead() throws IOException {
    String source = productSource();
    assertThat(DEFAULTS.getConfig("tensorferry").withoutPath("internal").entrySet())
        .extracting(Map.Entry::getKey)
        .isNotEmpty()
        .filteredOn(
            name ->
                !source.contains('"' + name + '"')
                    && !source.contains('"' + name.substring(name.indexOf('.') + 1) + '"'))
        .isEmpty();
  }

  static Stream<String> configurations() throws IOException {
    return Page.all().stream().flatMap(page -> page.blocks("hocon").stream());
  }

  @ParameterizedTest
  @MethodSource("configurations")
  void theExtensionStartsWithEveryConfiguration(String block) {
    ActorTestKit kit = ActorTestKit.create(ConfigFactory.parseString(block));
    try {
      assertThat(Tensorferry.get(kit.system()).settings()).isNotNull();
    } finally {
      kit.shutdownTestKit();
    }
  }

  private static List<String> failing(
      Function<Page, List<String>> items, BiPredicate<Page, String> isRight) throws IOException {
    List<Page> pages = Page.all();
    assertThat(pages).flatMap(items::apply).isNotEmpty();
    List<String> failing = new ArrayList<>();
    for (Page page : pages) {
      items.apply(page).stream()
          .filter(item -> !isRight.test(page, item))
          .forEach(item -> failing.add(page + ": " + item));
    }
    return failing;
  }

  private static boolean leadsSomewhere(Page page, String link) {
    if (link.matches("https?://.*")) {
      return true;
    }
    Path target = targetOf(page, link);
    int hash = link.indexOf('#');
    return target.startsWith(Page.ROOT)
        && Files.exists(target)
        && (hash < 0 || new Page(target).anchors().contains(link.substring(hash + 1)));
  }

  private static Path targetOf(Page page, String link) {
    String name = link.replaceAll("#.*", "");
    return name.isEmpty() ? page.file : page.file.resolveSibling(name).normalize();
  }

  private static Stream<String> matches(Pattern pattern, String text) {
    return pattern.matcher(text).results().map(MatchResult::group);
  }

  private static String productSource() throws IOException {
    StringBuilder source = new StringBuilder();
    try (Stream<Path> modules = Files.list(Page.ROOT)) {
      for (Path folder : modules.map(module -> module.resolve("src/main/java")).toList()) {
        try (Stream<Path> files = Files.exists(folder) ? Files.walk(folder) : Stream.of()) {
          for (Path file : files.filter(Files::isRegularFile).toList()) {
            source.append(Files.readString(file));
          }
        }
      }
    }
    return source.toString();
  }
}
