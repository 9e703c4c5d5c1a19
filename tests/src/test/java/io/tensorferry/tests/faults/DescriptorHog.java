package io.tensorferry.tests.faults;

import java.io.File;
import java.io.FileInputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Collections;
import java.util.Deque;
import java.util.stream.Stream;

/** Plays the rest of a service, which has used up nearly all of {@code ulimit -n}. */
final class DescriptorHog {
  private final Deque<FileInputStream> held = new ArrayDeque<>();
  private boolean classesAreLoaded;

  /** Returns how many descriptors it now holds. */
  int leave(int free) throws IOException {
    if (!classesAreLoaded) {
      loadClasses();
      classesAreLoaded = true;
    }
    try {
      while (true) {
        held.push(new FileInputStream("/dev/null"));
      }
    } catch (FileNotFoundException noneLeft) {
      for (int i = 0; i < free && !held.isEmpty(); i++) {
        held.pop().close();
      }
    }
    return held.size();
  }

  /** A service's jars are open already, but a class in a build's folder takes a descriptor. */
  private static void loadClasses() throws IOException {
    ClassLoader loader = DescriptorHog.class.getClassLoader();
    Collections.list(loader.getResources("opens/every/jar"));
    for (String entry : System.getProperty("java.class.path").split(File.pathSeparator)) {
      Path root = Path.of(entry);
      if (Files.isDirectory(root)) {
        try (Stream<Path> files = Files.walk(root)) {
          files
              .map(file -> root.relativize(file).toString().replace('/', '.'))
              .filter(name -> name.endsWith(".class"))
              .filter(name -> !name.contains("Test") && !name.contains("Contract"))
              .forEach(name -> load(name.substring(0, name.lastIndexOf('.')), loader));
        }
      }
    }
  }

  private static void load(String name, ClassLoader loader) {
    try {
      Class.forName(name, false, loader);
    } catch (ClassNotFoundException | NoClassDefFoundError needsAnOptionalLibrary) {
      // Then no channel uses it.
    }
  }
}
