package io.tensorferry.cli.files;

import java.util.List;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** The rules for a name, which is a path below the receiver's directory. Both ends apply them. */
final class Names {
  /** Starts the name of everything that a receiver keeps for itself. */
  static final String OWN_PREFIX = ".tensorferry-";

  private static final int MAX_CHARS = 4096;
  private static final int MAX_PARTS = 64;
  private static final Pattern OWN =
      Pattern.compile("(?i)\\.tensorferry-[0-9a-f-]{36}\\.(part|new|old)");

  /** Hidden files that come with models, and from which no program takes commands. */
  private static final Pattern HARMLESS =
      Pattern.compile(
          "(?is)\\.(git(attributes|ignore|keep)|ds_store|_.*)|.*\\.(safetensors|npy|npz)");

  private Names() {}

  /** Why nothing may be stored under that name, or null. */
  static @Nullable String problem(String name, boolean isFolder) {
    List<String> parts = List.of(name.split("/", MAX_PARTS + 1));
    if (name.length() > MAX_CHARS || parts.size() > MAX_PARTS) {
      return "a name has at most " + MAX_CHARS + " characters and " + MAX_PARTS + " parts";
    }
    for (String part : parts) {
      if (part.isEmpty()
          || part.equals(".")
          || part.equals("..")
          || part.indexOf('\0') >= 0
          || isOwn(part)) {
        return "that is not a plain relative path";
      }
      if (part.equalsIgnoreCase(".git")) {
        return "a hidden .git is never stored, since Git runs what is in it";
      }
    }
    // The directory may be somebody's home, where .profile and .ssh count.
    if (name.startsWith(".")
        && (isFolder || parts.size() > 1 || !HARMLESS.matcher(name).matches())) {
      return "a hidden "
          + parts.get(0)
          + " is stored only inside a folder, not directly in the receiver's directory";
    }
    return null;
  }

  static boolean isOwn(String part) {
    return part.startsWith(".") && OWN.matcher(part).matches();
  }

  /** Whether it is a tool's record of a folder, and no part of it. It is never sent or deleted. */
  static boolean isToolState(String name) {
    return last(name).equals(".git")
        || isOwn(last(name))
        || ("/" + name).endsWith("/.cache/huggingface");
  }

  /** Empty for the receiver's directory. */
  static String parent(String name) {
    return name.substring(0, Math.max(0, name.lastIndexOf('/')));
  }

  static String last(String name) {
    return name.substring(name.lastIndexOf('/') + 1);
  }

  static String join(String parent, Object child) {
    return parent.isEmpty() ? child.toString() : parent + "/" + child;
  }

  /** For a message, which must stay short. */
  static String list(List<String> names) {
    int shown = Math.min(names.size(), 12);
    return String.join(", ", names.subList(0, shown))
        + (shown < names.size() ? " and " + (names.size() - shown) + " more" : "");
  }
}
