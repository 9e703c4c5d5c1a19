package io.tensorferry.cli.files;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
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
  private final List<String> topFoldersRemoved = new ArrayList<>();
  private final List<Path> mountPoints;
  private final Set<String> excluded;
  private final Exclusions patterns;

  private FolderPlan(Path root, Manifest manifest, Allowed allowed) throws IOException {
    this.root = root;
    this.manifest = manifest;
    this.allowed = allowed;
    excluded = Set.copyOf(manifest.names(Manifest.Type.EXCLUDED));
    patterns = Exclusions.of(allowed.delete() ? manifest.names(Manifest.Type.PATTERN) : List.of());
    mountPoints = Disk.mountPoints(root.resolve(manifest.folder()));
  }

  static FolderPlan of(Path root, Manifest manifest, Allowed allowed) throws IOException {
    FolderPlan plan = new FolderPlan(root, manifest, allowed);
    if (manifest.folder().isEmpty()) {
      plan.look(Disk.list(root));
    } else {
      plan.look(List.of(root.resolve(manifest.folder())));
    }
    for (Manifest.Entry entry : manifest.stored()) {
      plan.claim(entry);
    }
    plan.sortUnclaimed();
    plan.checkRemovals();
    return plan;
  }

  /** What has an entry's name and stays or is replaced: a folder for a folder, else no folder. */
  @Nullable BasicFileAttributes existing(String name) {
    return existing.get(name);
  }

  boolean overwrites() {
    return allowed.overwrite();
  }

  /** What is to be deleted, with all that is in it. */
  List<Path> removed() {
    return removed;
  }

  /** What stays although the manifest does not have it, with all in it that is not removed. */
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
      if (!allowed.delete()
          || !manifest.whole()
          || name.equals(manifest.folder())
          || !remove(path)) {
        throw old.isDirectory()
            ? new IOException(name + ": a directory of that name is in the way")
            : Destination.noDirectory(name, old);
      }
      return;
    }
    existing.put(name, old);
    if (old.isDirectory()) {
      look(Disk.list(path));
    } else if (!allowed.overwrite()) {
      Destination.checkMayBeSame(name, old, entry.size());
    }
  }

  private void sortUnclaimed() throws IOException {
    // What may lie beside a lone file is for OutputDirectory.checkLeftOvers to say.
    if (unclaimed.isEmpty() || (manifest.isLoneFile() && !allowed.delete())) {
      kept.addAll(unclaimed.keySet());
      return;
    }
    WeightNames weights = new WeightNames(manifest.names(Manifest.Type.FILE));
    boolean deletesForms = allowed.delete() && !manifest.whole() && !weights.mayBeIncomplete();
    List<String> clashes = new ArrayList<>();
    for (Map.Entry<Path, BasicFileAttributes> old : unclaimed.entrySet()) {
      Path path = old.getKey();
      String name = nameOf(path);
      boolean lacked = manifest.whole() && !isSpared(path);
      boolean clash =
          !old.getValue().isDirectory()
              && (lacked
                  ? weights.clashInFolder(name, allowed.overwrite())
                  : weights.clashByForm(name));
      if (lacked && allowed.delete()) {
        if (!remove(path)) {
          kept.add(path);
        }
      } else if (clash && deletesForms) {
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

  /** Removes all of it but what is spared, and the folders around that. True if nothing stays. */
  private boolean remove(Path path) throws IOException {
    int before = removed.size();
    boolean all = true;
    boolean isFolder = Files.isDirectory(path, LinkOption.NOFOLLOW_LINKS);
    for (Path entry : isFolder ? Disk.list(path) : List.<Path>of()) {
      all &= !isSpared(entry) && remove(entry);
    }
    if (all) {
      removed.subList(before, removed.size()).clear();
      removed.add(path);
    }
    if (removed.size() > before && root.equals(path.getParent()) && Files.isDirectory(path)) {
      topFoldersRemoved.add(nameOf(path));
    }
    return all;
  }

  /** A sender deletes neither what it excludes, nor what no sender could have stored. */
  private boolean isSpared(Path path) {
    String name = nameOf(path);
    return excluded.contains(name)
        || Names.isToolState(name)
        || Names.problem(name, Files.isDirectory(path)) != null
        || (path.endsWith(".cache") && Files.exists(path.resolve("huggingface")))
        || patterns.match(root.resolve(manifest.folder()), path, name);
  }

  private void checkRemovals() throws IOException {
    for (Path path : removed) {
      for (Path point : mountPoints) {
        if (point.startsWith(path)) {
          throw new IOException(nameOf(point) + " is a mount point, and the source lacks it");
        }
      }
    }
    if (!topFoldersRemoved.isEmpty() && !allowed.deleteFolders()) {
      throw new IOException(
          "that would delete whole folders of the receiver's directory ("
              + Names.list(topFoldersRemoved)
              + "): if you mean to, run `send` with --delete too");
    }
  }

  String nameOf(Path path) {
    return root.relativize(path).toString().replace(path.getFileSystem().getSeparator(), "/");
  }
}
