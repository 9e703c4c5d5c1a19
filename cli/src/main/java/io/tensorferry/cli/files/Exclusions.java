package io.tensorferry.cli.files;

import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.PathMatcher;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.PatternSyntaxException;
import java.util.stream.IntStream;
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

  record Glob(String text, PathMatcher matcher, boolean anyDepth, boolean foldersOnly) {
    boolean matches(Path top, Path file, String name) {
      Path relative = top.relativize(file);
      int parts = relative.getNameCount();
      // A pattern may spell out the folder's own name, unless something in the folder has it too.
      String folder = name.split("/", 2)[0];
      return (IntStream.range(0, anyDepth ? parts : 1)
                  .anyMatch(first -> matcher.matches(relative.subpath(first, parts)))
              || (text.replaceFirst("^\\./", "").startsWith(folder + "/")
                  && matcher.matches(Path.of(name))
                  && !Disk.exists(top.resolve(folder))))
          && (!foldersOnly || Files.isDirectory(file));
    }
  }

  /** A sender's patterns. */
  static Exclusions of(List<String> patterns) {
    Exclusions exclusions = new Exclusions();
    patterns.stream().map(new Parser()::convert).forEach(exclusions.globs::add);
    return exclusions;
  }

  /** For a file below the folder {@code top}, which is stored under {@code name}. */
  boolean match(Path top, Path file, String name) {
    return !globs.isEmpty() && globs.stream().anyMatch(glob -> glob.matches(top, file, name));
  }

  static final class Parser implements ITypeConverter<Glob> {
    @Override
    public Glob convert(String text) {
      String path = text.replaceFirst("/+$", "");
      String glob = path.replaceFirst("^(\\*\\*|\\.)?/", "");
      if (glob.isEmpty()) {
        throw new TypeConversionException("the pattern is empty: give one such as '*.bin'");
      }
      if (text.startsWith("!")) {
        throw new TypeConversionException(
            "'"
                + text
                + "' cannot take back an exclusion: name what is to be left out, or write \\! for a plain !");
      }
      try {
        return new Glob(
            text,
            FileSystems.getDefault()
                .getPathMatcher("glob:" + glob.replace("/**/", "{/,/**/}").replace("[^", "[!")),
            !path.contains("/") || path.startsWith("**/"),
            text.endsWith("/"));
      } catch (PatternSyntaxException e) {
        throw new TypeConversionException("'" + text + "' is no glob: " + e.getDescription());
      }
    }
  }
}
