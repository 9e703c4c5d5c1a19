package io.tensorferry.versions;

import io.tensorferry.protocol.TensorSpec;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A selection or a split: lines of numbers and a pattern, of which a name takes the first. */
final class Rules {
  private static final int MAX_CHARACTERS = 16_384;
  private static final int MAX_LINES = 256;
  private static final int MAX_DIMENSION = 63;

  final String text;
  private final List<Rule> rules = new ArrayList<>();

  /** Part {@code index} of {@code count}. {@code literals} is the pattern's text between stars. */
  record Rule(int dimension, int index, int count, List<String> literals) {
    boolean matches(String name) {
      String last = literals.get(literals.size() - 1);
      if (literals.size() == 1) {
        return name.equals(last);
      }
      if (!name.startsWith(literals.get(0))) {
        return false;
      }
      int at = literals.get(0).length();
      for (String literal : literals.subList(1, literals.size() - 1)) {
        at = name.indexOf(literal, at);
        if (at < 0) {
          return false;
        }
        at += literal.length();
      }
      return name.length() - last.length() >= at && name.endsWith(last);
    }

    Cut cut(String name, TensorSpec whole) {
      if (count == 1) {
        return Cut.all(whole);
      }
      Cut.check(name, whole, dimension);
      long size = whole.dimension(dimension);
      return Cut.of(whole, dimension, bound(size, index), bound(size, index + 1));
    }

    /** {@code size * part / count}, with no overflow. */
    private long bound(long size, long part) {
      return size / count * part + size % count * part / count;
    }
  }

  private Rules(String text, boolean withParts) {
    this.text = text;
    Wire.check(
        text.codePointCount(0, text.length()) <= MAX_CHARACTERS
            && text.chars().filter(c -> c == '\n').count() < MAX_LINES,
        "the rules are above the limit of %s, or of %s characters: use patterns with *",
        MAX_LINES,
        MAX_CHARACTERS);
    int numbers = withParts ? 3 : 1;
    for (String line : text.isEmpty() ? new String[0] : text.split("\n", -1)) {
      String[] words = line.split(" ", numbers + 1);
      Wire.check(words.length > numbers, "the rule %s lacks a number or its pattern", line);
      int dimension = (int) Wire.number(words[0], "dimension", MAX_DIMENSION);
      int count = withParts ? (int) Wire.number(words[2], "count", Wire.MAX_COUNT) : 1;
      Wire.check(count > 0, "the rule %s cuts a tensor into no parts", line);
      int index = withParts ? (int) Wire.number(words[1], "index", count - 1) : 0;
      rules.add(new Rule(dimension, index, count, List.of(words[numbers].split("\\*+", -1))));
    }
  }

  static Rules selection(String text) {
    return new Rules(text, true);
  }

  static Rules split(String text) {
    return new Rules(text, false);
  }

  /** The text with one more rule. */
  String plus(String numbers, String pattern) {
    Wire.check(pattern.indexOf('\n') < 0, "the pattern %s has a line break: put * there", pattern);
    return (text.isEmpty() ? "" : text + "\n") + numbers + " " + pattern;
  }

  @Nullable Rule find(String name) {
    return rules.stream().filter(rule -> rule.matches(name)).findFirst().orElse(null);
  }
}
