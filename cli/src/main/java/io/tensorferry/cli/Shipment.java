package io.tensorferry.cli;

import io.tensorferry.tensors.ModelFolder;
import io.tensorferry.tensors.TensorFile;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;

/** Turns the files and folders that a user names into checked files, each with its name there. */
final class Shipment {
  /** One file. Its {@code name} is a path within the receiver's directory. */
  record Item(Path path, String name, FileKind kind, int tensorCount) {}

  private final Map<String, Item> items = new LinkedHashMap<>();
  private final Map<Path, String> leftOut = new LinkedHashMap<>();

  private Shipment() {}

  /**
   * Finds a bad file before anything is sent, and reports what a folder has that will not be. A
   * file that is named twice is sent once.
   */
  static List<Item> of(List<Path> paths) throws IOException {
    Shipment shipment = new Shipment();
    for (Path path : paths) {
      if (Files.isDirectory(path)) {
        shipment.addFolder(path);
      } else {
        shipment.addFile(path);
      }
    }
    shipment.leftOut.forEach((path, why) -> Terminal.error("leaving out " + path + ": " + why));
    return List.copyOf(shipment.items.values());
  }

  private void addFile(Path path) throws IOException {
    Path parent = path.resolveSibling("");
    try (TensorFile file = TensorFile.open(path)) {
      if (file.format() != TensorFile.Format.INDEX) {
        addTensors(path, nameOf(path, parent, ""), file);
        return;
      }
      for (Path part : file.files()) {
        if (part.equals(path)) {
          addCompanion(part, nameOf(part, parent, ""));
        } else {
          addTensors(part, nameOf(part, parent, ""));
        }
      }
    }
  }

  private void addFolder(Path path) throws IOException {
    ModelFolder folder = ModelFolder.scan(path);
    String prefix = prefixOf(path);
    for (Path file : folder.tensorFiles()) {
      addTensors(file, nameOf(file, path, prefix));
    }
    for (Path file : folder.companions()) {
      addCompanion(file, nameOf(file, path, prefix));
    }
    leftOut.putAll(folder.leftOut());
  }

  private void addTensors(Path path, String name) throws IOException {
    try (TensorFile file = TensorFile.open(path)) {
      addTensors(path, name, file);
    }
  }

  private void addTensors(Path path, String name, TensorFile file) throws IOException {
    file.verify();
    add(new Item(path, name, FileKind.of(file.format()), file.tensors().size()));
  }

  private void addCompanion(Path path, String name) throws IOException {
    add(new Item(path, name, FileKind.COMPANION, 0));
  }

  private void add(Item item) throws IOException {
    if (!item.kind().allows(item.name())) {
      throw new Failure(
          item.path()
              + ": a receiver takes no hidden "
              + item.name()
              + ": rename it, or send FOLDER/.");
    }
    Item other = items.putIfAbsent(item.name(), item);
    if (other != null && !Files.isSameFile(other.path(), item.path())) {
      throw new Failure(
          other.path()
              + " and "
              + item.path()
              + " would be stored under the same name: rename one");
    }
  }

  /** As with {@code cp -r}, a folder keeps its name, and {@code FOLDER/.} is what is in it. */
  private static String prefixOf(Path folder) throws IOException {
    Path name = (folder.endsWith("..") ? folder.toRealPath() : folder).getFileName();
    return name == null || name.toString().isEmpty() || name.endsWith(".") ? "" : name + "/";
  }

  private static String nameOf(Path file, Path base, String prefix) {
    StringJoiner name = new StringJoiner("/", prefix, "");
    base.relativize(file).forEach(part -> name.add(part.toString()));
    // Bytes that are no text in this locale were replaced, and would rename the file.
    if (name.toString().contains("\ufffd") && !Files.exists(Path.of(file.toString()))) {
      throw new Failure(file + ": its name is not text in this locale: rename it");
    }
    return name.toString();
  }
}
