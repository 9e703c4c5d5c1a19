package io.tensorferry.cli.files;

import java.io.IOException;
import java.net.URI;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/**
 * Makes several renames happen together or not at all. They are written down first, so that the
 * next receiver can undo those of one that was killed.
 */
final class Journal {
  /** {@code to} is free by the time that its turn comes. */
  record Rename(Path from, Path to) {}

  private final Path file;

  /** As a URI, which can spell any name. The file has what follows it, so the folder may move. */
  private final String base;

  Journal(Path file, Path base) {
    this.file = file;
    this.base = base.toUri().toString();
  }

  void run(List<Rename> renames) throws IOException {
    StringBuilder text = new StringBuilder();
    renames.forEach(step -> text.append(spell(step.from()) + " " + spell(step.to()) + "\n"));
    Path draft = file.resolveSibling("draft");
    Files.deleteIfExists(draft);
    Files.writeString(draft, text, StandardOpenOption.CREATE_NEW, StandardOpenOption.SYNC);
    Files.move(draft, file, StandardCopyOption.ATOMIC_MOVE);
    try {
      Disk.syncFolder(file.getParent());
      for (Rename step : renames) {
        if (Disk.exists(step.to())) {
          throw new FileAlreadyExistsException(step.to().toString());
        }
        Files.move(step.from(), step.to(), StandardCopyOption.ATOMIC_MOVE);
      }
      end(renames);
    } catch (IOException | RuntimeException e) {
      undo();
      throw e;
    }
  }

  /** Undoes what was begun and not ended. It may itself be cut short, and run again. */
  void undo() throws IOException {
    if (!Disk.exists(file)) {
      return;
    }
    List<Rename> renames = new ArrayList<>();
    for (String line : Files.readAllLines(file)) {
      String[] paths = line.split(" ", 2);
      renames.add(new Rename(read(paths[0]), read(paths[1])));
    }
    for (int i = renames.size() - 1; i >= 0; i--) {
      Rename step = renames.get(i);
      if (Disk.exists(step.to()) && !Disk.exists(step.from())) {
        Files.move(step.to(), step.from(), StandardCopyOption.ATOMIC_MOVE);
      }
    }
    end(renames);
  }

  private void end(List<Rename> renames) throws IOException {
    Set<Path> folders = new LinkedHashSet<>();
    for (Rename step : renames) {
      folders.add(step.from().resolveSibling(""));
      folders.add(step.to().resolveSibling(""));
    }
    for (Path folder : folders) {
      if (Files.isDirectory(folder, LinkOption.NOFOLLOW_LINKS)) {
        Disk.syncFolder(folder);
      }
    }
    Files.delete(file);
    Disk.syncFolder(file.getParent());
  }

  private String spell(Path path) {
    return path.toUri().toString().substring(base.length());
  }

  private Path read(String spelling) {
    return Path.of(URI.create(base + spelling));
  }
}
