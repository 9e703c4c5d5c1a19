package io.tensorferry.cli.files;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** A manifest set against what is on disk now. There is none if storing it is not allowed. */
final class FolderPlan {
  /**
   * What the receiver's user allows.
   *
   * @param deleteFolders whether a {@code FOLDER/.} may delete other senders' folders, which takes
   *     the word of both ends
   */
  record Allowed(boolean overwrite, boolean delete, boolean deleteFolders) {}

  private final Path root;
  private final Manifest manifest;
  private final Allowed allowed;

  /** What the manifest's folders hold, until an entry claims it. */
  private final Map<Path, BasicFileAttributes> unclaimed = new LinkedHashMap<>();

  private final Map<String, BasicFileAttributes> existing = new HashMap<>();
  private final List<Path> removed = new ArrayList<>();
  private final List<Path> kept = new ArrayList<>();
  private final List<Path> leftOver = new ArrayList<>();
  private final List<Path> mountPoints;

  private FolderPlan(Path root, Manifest manifest, Allowed allowed) throws IOException {
    this.root = root;
    this.manifest = manifest;
    this.allowed = allowed;
    mountPoints = Disk.mountPoints(root.resolve(manifest.folder()));
  }

  static FolderPlan of(Path root, Manifest manifest, Allowed allowed) throws IOException {
    FolderPlan plan = new FolderPlan(root, manifest, allowed);
    if (manifest.folder().isEmpty()) {
      plan.look(Disk.list(root));
    } else {
      plan.look(List.of(root.resolve(manifest.folder())));
    }
    for (Manifest.Entry entry : manifest.entries()) {
      if (entry.type() != Manifest.Type.EXCLUDED) {
        plan.claim(entry);
      }
    }
    plan.sortUnclaimed();
    plan.checkRemovals();
    return plan;
  }

  /** What has an entry's name and stays or is replaced: a folder for a folder, else no folder. */
  @Nullable BasicFileAttributes existing(String name) {
    return existing.get(name);
  }

  /** What is to be deleted, with all that is in it. */
  List<Path> removed() {
    return removed;
  }

  /** All that stays although the manifest does not have it. */
  List<Path> kept() {
    return kept;
  }

  /** Those of {@link #kept} that make a copy differ from its source. */
  List<Path> leftOver() {
    return leftOver;
  }

  /** At or below the manifest's folder. */
  List<Path> mountPoints() {
    return mountPoints;
  }

  /** By a listing, since a look-up may also find a name in another case. */
  private void look(List<Path> paths) throws IOException {
    for (Path path : paths) {
      BasicFileAttributes attributes = Disk.attributes(path);
      if (attributes != null) {
        unclaimed.put(path, attributes);
      }
    }
  }

  private void claim(Manifest.Entry entry) throws IOException {
    String name = entry.name();
    Path path = root.resolve(name);
    BasicFileAttributes old = unclaimed.remove(path);
    if (old == null) {
      return;
    }
    if (old.isDirectory() != (entry.type() == Manifest.Type.FOLDER)) {
      if (!allowed.delete() || !manifest.whole() || name.equals(manifest.folder())) {
        throw old.isDirectory()
            ? new IOException(name + ": a directory of that name is in the way")
            : Destination.noDirectory(name, old);
      }
      removed.add(path);
      return;
    }
    existing.put(name, old);
    if (old.isDirectory()) {
      look(Disk.list(path));
    } else if (!allowed.overwrite() && (!old.isRegularFile() || old.size() != entry.size())) {
      throw new IOException(name + ": " + ExistingFile.differs().getMessage());
    }
  }

  private void sortUnclaimed() throws IOException {
    WeightNames weights =
        new WeightNames(
            manifest.all(Manifest.Type.FILE).stream().map(Manifest.Entry::name).toList());
    Set<String> excluded =
        manifest.all(Manifest.Type.EXCLUDED).stream()
            .map(Manifest.Entry::name)
            .collect(Collectors.toSet());
    boolean deletesForms = allowed.delete() && !manifest.whole() && !weights.mayBeIncomplete();
    List<String> clashes = new ArrayList<>();
    for (Map.Entry<Path, BasicFileAttributes> old : unclaimed.entrySet()) {
      Path path = old.getKey();
      String name = nameOf(path);
      boolean lacked = manifest.whole() && !excluded.contains(name) && !isNeverSent(path, name);
      boolean clash =
          !old.getValue().isDirectory()
              && (lacked
                  ? weights.clashInFolder(name, allowed.overwrite())
                  : weights.clashByForm(name));
      if ((lacked && allowed.delete()) || (clash && deletesForms)) {
        removed.add(path);
      } else if (clash) {
        clashes.add(name);
      } else {
        kept.add(path);
        // The receiver's directory is shared, so what others have sent is no news.
        if (lacked && name.contains("/")) {
          leftOver.add(path);
        }
      }
    }
    if (!clashes.isEmpty()) {
      throw new IOException(
          WeightNames.refusal(
              clashes,
              allowed.delete() ? "remove them" : "remove them, or run `receive` with --delete"));
    }
  }

  /** What no sender could have stored, no sender deletes. */
  private static boolean isNeverSent(Path path, String name) {
    return Names.isToolState(name)
        || Names.problem(name, Files.isDirectory(path)) != null
        || (path.endsWith(".cache") && Files.exists(path.resolve("huggingface")));
  }

  private void checkRemovals() throws IOException {
    List<String> folders = new ArrayList<>();
    for (Path path : removed) {
      for (Path point : mountPoints) {
        if (point.startsWith(path)) {
          throw new IOException(nameOf(point) + " is a mount point, and the source lacks it");
        }
      }
      if (root.equals(path.getParent()) && Files.isDirectory(path)) {
        folders.add(nameOf(path));
      }
    }
    if (!folders.isEmpty() && !allowed.deleteFolders()) {
      throw new IOException(
          "that would delete whole folders of the receiver's directory ("
              + Names.list(folders)
              + "): if you mean to, run `send` with --delete too");
    }
  }

  String nameOf(Path path) {
    return root.relativize(path).toString().replace(path.getFileSystem().getSeparator(), "/");
  }
}
