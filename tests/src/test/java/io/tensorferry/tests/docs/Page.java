package io.tensorferry.tests.docs;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** One Markdown page of the repository. */
public final class Page {
  static final Path ROOT = Path.of("..").toAbsolutePath().normalize();

  private static final Pattern BLOCK =
      Pattern.compile("^ *```(\\w*)\\R(.*?)^ *```", Pattern.DOTALL | Pattern.MULTILINE);
  private static final Pattern CODE = Pattern.compile("`([^`]+)`");
  private static final Pattern LINK = Pattern.compile("]\\(([^)\\s]+)\\)");
  private static final Pattern HEADING = Pattern.compile("(?m)^#+ +(.*)$");

  final Path file;
  private final String text;

  Page(Path file) {
    this.file = file;
    try {
      text = Files.readString(file);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  public static List<Page> all() throws IOException {
    try (Stream<Path> files = Files.walk(ROOT, 3)) {
      return files
          .filter(
              file -> ROOT.relativize(file).toString().matches("(?!\\.|.*/(\\.|target/)).*\\.md"))
          .sorted()
          .map(Page::new)
          .toList();
    }
  }

  public static Page named(String path) {
    return new Page(ROOT.resolve(path));
  }

  public String text() {
    return text;
  }

  /** The fenced blocks in these languages. An empty one stands for none. */
  public List<String> blocks(String... languages) {
    return BLOCK
        .matcher(text)
        .results()
        .filter(block -> List.of(languages).contains(block.group(1)))
        .map(block -> block.group(2))
        .toList();
  }

  /** Each command of the shell blocks, with its comment, variables and redirections left out. */
  public List<String> commands() {
    return blocks("", "sh", "console").stream()
        .flatMap(block -> block.replaceAll("\\\\\\R", " ").lines())
        .map(line -> line.replaceAll("(^|\\s)#.*|\\s\\d?>+ *\\S+", ""))
        .flatMap(line -> Stream.of(line.split("&&?|;|\\|(?![^\\[]*])")))
        .map(command -> command.strip().replaceAll("^(\\$ +)?(\\w+=('[^']*'|\\S*) +)*", ""))
        .toList();
  }

  public List<String> inlineCode() {
    return firstGroups(CODE, prose());
  }

  List<String> links() {
    return firstGroups(LINK, CODE.matcher(prose()).replaceAll(""));
  }

  /** As GitHub derives them from the headings. */
  Set<String> anchors() {
    Set<String> anchors = new HashSet<>();
    List<String> earlier = new ArrayList<>();
    for (String heading : firstGroups(HEADING, prose())) {
      String slug =
          heading.toLowerCase(Locale.ROOT).replaceAll("[^\\p{L}\\p{N}_ -]", "").replace(' ', '-');
      long repeats = earlier.stream().filter(slug::equals).count();
      anchors.add(repeats == 0 ? slug : slug + "-" + repeats);
      earlier.add(slug);
    }
    return anchors;
  }

  @Override
  public String toString() {
    return ROOT.relativize(file).toString();
  }

  private String prose() {
    return BLOCK.matcher(text).replaceAll("");
  }

  private static List<String> firstGroups(Pattern pattern, String text) {
    return pattern.matcher(text).results().map(match -> match.group(1)).toList();
  }
}
