package io.tensorferry.cli.files;

import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.PathMatcher;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.PatternSyntaxException;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.Option;
import picocli.CommandLine.TypeConversionException;

/** The {@code --exclude} option, as a picocli mixin. Its patterns read as in a .gitignore. */
public final class Exclusions {
  @Option(
      names = "--exclude",
      paramLabel = "GLOB",
      converter = Parser.class,
      description =
          "Leave out what matches: a name at any depth, or with a slash a path in the folder.")
  List<Glob> globs = new ArrayList<>();

  record Glob(PathMatcher matcher, boolean anyDepth, boolean foldersOnly) {}

  /** {@code relative} is the path within its folder, and {@code name} has the folder's too. */
  boolean match(Path file, Path relative, String name) {
    return globs.stream()
        .filter(glob -> matches(glob, relative) || glob.matcher().matches(Path.of(name)))
        .anyMatch(glob -> !glob.foldersOnly() || Files.isDirectory(file));
  }

  private static boolean matches(Glob glob, Path relative) {
    int parts = relative.getNameCount();
    for (int first = 0; first < (glob.anyDepth() ? parts : 1); first++) {
      if (glob.matcher().matches(relative.subpath(first, parts))) {
        return true;
      }
    }
    return false;
  }

  static final class Parser implements ITypeConverter<Glob> {
    @Override
    public Glob convert(String text) {
      String path = text.replaceFirst("/+$", "");
      String glob = path.replaceFirst("^(\\*\\*|\\.)?/", "");
      if (glob.isEmpty()) {
        throw new TypeConversionException("the pattern is empty: give one such as '*.bin'");
      }
      try {
        return new Glob(
            FileSystems.getDefault().getPathMatcher("glob:" + glob),
            !path.contains("/") || path.startsWith("**/"),
            text.endsWith("/"));
      } catch (PatternSyntaxException e) {
        throw new TypeConversionException("'" + text + "' is no glob: " + e.getDescription());
      }
    }
  }
}
