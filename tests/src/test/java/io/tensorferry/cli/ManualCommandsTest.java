package io.tensorferry.cli;

import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.tensorferry.tests.docs.Page;
import java.io.IOException;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import picocli.CommandLine;
import picocli.CommandLine.MissingParameterException;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;
import picocli.CommandLine.ParameterException;

/** Puts the manual's command lines through the command's own parser, and runs none. */
class ManualCommandsTest {
  private static final Pattern OURS = Pattern.compile("(\\S*bin/)?tensorferry .*");
  private static final Map<String, String> PLACEHOLDERS =
      Map.of(
          "HOST:PORT",
          "127.0.0.1:7421",
          "P",
          "tcp",
          "N",
          "64",
          "S",
          "1",
          "D",
          "host",
          "TIME",
          "5s",
          "W",
          "fresh");

  static Stream<String> commands() throws IOException {
    return Page.all().stream()
        .flatMap(page -> page.commands().stream())
        .filter(OURS.asMatchPredicate());
  }

  @ParameterizedTest
  @MethodSource("commands")
  void everyCommandLineParses(String command) {
    assertThat(refusalOf(command)).isNull();
  }

  /** Within a sentence, a command may leave out what it requires. */
  @Test
  void everyCommandInASentenceIsThePartOfOne() throws IOException {
    assertThat(Page.all())
        .flatMap(Page::inlineCode)
        .filteredOn(
            code ->
                OURS.matcher(code).matches()
                    && refusalOf(code) instanceof ParameterException refusal
                    && !(refusal instanceof MissingParameterException))
        .isEmpty();
  }

  @Test
  void aWrongLineWouldBeFound() {
    assertThat(refusalOf("tensorferry demo [FILE] [--provdier P]"))
        .hasMessageContaining("provdier");
  }

  @Test
  void everyOptionIsInTheManual() throws IOException {
    String manual = Page.all().stream().map(Page::text).collect(joining());
    assertThat(new Main().parser().getSubcommands().values())
        .map(CommandLine::getCommandSpec)
        .filteredOn(command -> !command.usageMessage().hidden())
        .flatMap(CommandSpec::options)
        .filteredOn(option -> !option.hidden() && !option.usageHelp())
        .map(OptionSpec::longestName)
        .isNotEmpty()
        .filteredOn(name -> !Pattern.compile(name + "(?![\\w-])").matcher(manual).find())
        .isEmpty();
  }

  /** A synopsis is taken with all its optional parts. */
  private static Throwable refusalOf(String command) {
    String[] arguments =
        Stream.of(command.replaceAll("[\\[\\]|'\"]|,?\\.\\.\\.", "").split("\\s+"))
            .skip(1)
            .map(word -> PLACEHOLDERS.getOrDefault(word, word))
            .toArray(String[]::new);
    return catchThrowable(() -> new Main().parser().parseArgs(arguments));
  }
}
