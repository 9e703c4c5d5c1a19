package io.tensorferry.actors.internal;

import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/** Finds the names that a misspelt or misplaced one is nearest to. */
final class Spelling {
  private static final int MAX_SUGGESTIONS = 5;
  private static final int MAX_EDITS = 3;
  private static final int FAR = 1000;

  // Costs, beside 1 for each edit.
  private static final int PER_WRONG_SECTION = 2;
  private static final int PART_OF_A_NAME = 3;

  private Spelling() {}

  /**
   * The candidates that tie for nearest, or none if all are far. A path is sections, then a name.
   */
  static List<List<String>> nearest(List<String> given, List<List<String>> candidates) {
    List<List<String>> nearest = new ArrayList<>();
    int least = FAR - 1;
    for (List<String> candidate : candidates) {
      int cost = cost(given, candidate);
      if (cost < least) {
        nearest.clear();
        least = cost;
      }
      if (cost == least && nearest.size() < MAX_SUGGESTIONS) {
        nearest.add(candidate);
      }
    }
    return nearest;
  }

  /** The edits and swaps of neighbours between two names, but for case and punctuation. */
  static int distance(String first, String second) {
    String a = letters(first);
    String b = letters(second);
    if (Math.abs(a.length() - b.length()) > MAX_EDITS) {
      return FAR;
    }
    int[][] edits = new int[a.length() + 1][b.length() + 1];
    for (int i = 0; i <= a.length(); i++) {
      for (int j = 0; j <= b.length(); j++) {
        if (i == 0 || j == 0) {
          edits[i][j] = i + j;
          continue;
        }
        int replaced = edits[i - 1][j - 1] + (a.charAt(i - 1) == b.charAt(j - 1) ? 0 : 1);
        edits[i][j] = Math.min(replaced, 1 + Math.min(edits[i - 1][j], edits[i][j - 1]));
        if (i > 1
            && j > 1
            && a.charAt(i - 1) == b.charAt(j - 2)
            && a.charAt(i - 2) == b.charAt(j - 1)) {
          edits[i][j] = Math.min(edits[i][j], edits[i - 2][j - 2] + 1);
        }
      }
    }
    return edits[a.length()][b.length()];
  }

  private static int cost(List<String> given, List<String> candidate) {
    int least = isPartOf(given, candidate) ? PART_OF_A_NAME : FAR;
    // Either path may have sections in front that the other lacks.
    for (int i = 0; i < given.size(); i++) {
      for (int j = 0; j < candidate.size(); j++) {
        int edits = distance(tail(given, i), tail(candidate, j));
        // By the name alone, or a long section would excuse any short name.
        int allowed = Math.min(MAX_EDITS, Math.max(1, last(candidate).length() / 3));
        if (edits <= allowed) {
          least = Math.min(least, edits + PER_WRONG_SECTION * (i + j));
        }
      }
    }
    return least;
  }

  /** As {@code secret} is of {@code secret-file}, or the other way round, in one section. */
  private static boolean isPartOf(List<String> given, List<String> candidate) {
    String a = "-" + last(given) + "-";
    String b = "-" + last(candidate) + "-";
    return given.subList(0, given.size() - 1).equals(candidate.subList(0, candidate.size() - 1))
        && (a.contains(b) || b.contains(a));
  }

  private static String tail(List<String> path, int from) {
    return String.join(".", path.subList(from, path.size()));
  }

  private static String last(List<String> path) {
    return path.get(path.size() - 1);
  }

  private static String letters(String name) {
    return name.toLowerCase(Locale.ROOT).replace("-", "").replace("_", "").replace(".", "");
  }
}
