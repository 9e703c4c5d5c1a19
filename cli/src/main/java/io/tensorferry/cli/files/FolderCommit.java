package io.tensorferry.cli.files;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Puts staged files in their places. A folder's new version is built beside the old one, of hard
 * links, and the two are swapped. Where that cannot be done, the old files all leave before the
 * first new one comes, under a {@link Journal}: two versions are never mixed.
 */
final class FolderCommit {
  private final Path root;
  private final Manifest manifest;
  private final FolderPlan plan;
  private final Staging staging;

  /** The files that are staged, in order. The manifest's others are in place already. */
  private final Set<Manifest.Entry> changed;

  /** The folders that were made, outermost first, and the modes that they are to have. */
  private final Map<Path, Integer> made = new LinkedHashMap<>();

  /** The paths of the old version that the new one has taken over or replaced. */
  private final Set<Path> seen = new HashSet<>();

  /** The inodes of the receiver's own files, as they were linked into the new version. */
  private final Map<Path, @Nullable Object> linked = new HashMap<>();

  FolderCommit(
      Path root, Manifest manifest, FolderPlan plan, Staging staging, Set<Manifest.Entry> changed) {
    this.root = root;
    this.manifest = manifest;
    this.plan = plan;
    this.staging = staging;
    this.changed = changed;
    seen.addAll(plan.removed());
  }

  void run() throws IOException {
    List<Manifest.Entry> newFolders =
        manifest.all(Manifest.Type.FOLDER).stream()
            .filter(folder -> plan.existing(folder.name()) == null)
            .toList();
    for (Manifest.Entry file : changed) {
      if (plan.existing(file.name()) != null) {
        Permissions.settle(staging.file(file), file.mode(), root.resolve(file.name()));
      } else {
        Permissions.revoke(staging.file(file), file.mode());
        inheritGroup(staging.file(file), file.name());
      }
    }
    if (newFolders.isEmpty()
        && plan.removed().isEmpty()
        && changed.size() <= 1
        && changed.stream()
            .allMatch(file -> Files.isWritable(root.resolve(Names.parent(file.name()))))) {
      // At most one rename, which is one step by itself.
      for (Manifest.Entry file : changed) {
        Path target = root.resolve(file.name());
        if (plan.overwrites()) {
          Files.move(staging.file(file), target, StandardCopyOption.ATOMIC_MOVE);
        } else if (!PartialFile.publish(staging.file(file), target)) {
          Destination.checkSame(file.name(), target, staging.file(file));
        }
        Disk.syncFolder(target.getParent());
      }
    } else if (!canSwap() || !buildTree() || !swapTrees()) {
      renameInPlace(newFolders);
    }
  }

  /** The receiver's own directory is in use by others, and a mount point cannot move. */
  private boolean canSwap() {
    return !manifest.folder().isEmpty() && plan.mountPoints().isEmpty() && Permissions.exist(root);
  }

  /** False if it cannot be done: without hard links, say, or with another user's folder. */
  boolean buildTree() throws IOException {
    try {
      for (Manifest.Entry entry : manifest.stored()) {
        Path place = root.resolve(entry.name());
        seen.add(place);
        if (entry.type() == Manifest.Type.FILE) {
          Files.createLink(inTree(place), changed.contains(entry) ? staging.file(entry) : place);
        } else if (plan.existing(entry.name()) != null) {
          copyFolder(place);
        } else {
          createFolder(inTree(place), entry);
          made.put(inTree(place), entry.mode());
        }
      }
      for (Path path : plan.kept()) {
        linkUnchanged(path);
      }
      finishFolders();
      return true;
    } catch (IOException | UnsupportedOperationException e) {
      staging.recover();
      return false;
    }
  }

  /** False if nothing has changed. */
  boolean swapTrees() throws IOException {
    Path target = root.resolve(manifest.folder());
    Path tree = staging.newTree();
    Path old = tree;
    try {
      if (plan.existing(manifest.folder()) == null) {
        Files.move(tree, target);
      } else if (!Disk.exchange(tree, target)) {
        old = staging.oldTree();
        staging
            .journal()
            .run(List.of(new Journal.Rename(target, old), new Journal.Rename(tree, target)));
      }
    } catch (IOException e) {
      staging.recover();
      return false;
    }
    if (Disk.exists(old)) {
      followChanges(old, target);
      moveNewcomers(old, target);
    }
    Disk.syncFolder(root);
    return true;
  }

  private void linkUnchanged(Path path) throws IOException {
    if (!seen.add(path)) {
      return; // It is to be removed.
    }
    if (Files.isSymbolicLink(path)) {
      Files.copy(path, inTree(path), LinkOption.NOFOLLOW_LINKS, StandardCopyOption.COPY_ATTRIBUTES);
    } else if (Files.isDirectory(path)) {
      copyFolder(path);
      for (Path entry : Disk.list(path)) {
        linkUnchanged(entry);
      }
    } else {
      linked.put(path, inode(Files.createLink(inTree(path), path)));
    }
  }

  /** Without what is in it. */
  private void copyFolder(Path folder) throws IOException {
    Path copy = inTree(folder);
    Files.copy(folder, copy, LinkOption.NOFOLLOW_LINKS, StandardCopyOption.COPY_ATTRIBUTES);
    if (!Permissions.keep(folder, copy)) {
      throw new IOException(folder + " would lose its owner");
    }
    made.put(copy, Permissions.of(folder));
    Permissions.grant(copy, Permissions.OWNER_FOLDER);
  }

  /** Does again what another program did to its files in the old version, once they were linked. */
  private void followChanges(Path old, Path current) throws IOException {
    for (Path place : linked.keySet()) {
      Path was = old.resolve(current.relativize(place));
      Object inode = linked.get(place);
      if (inode != null && !inode.equals(inode(was)) && inode.equals(inode(place))) {
        if (Files.isRegularFile(was, LinkOption.NOFOLLOW_LINKS)) {
          Files.move(was, place, StandardCopyOption.ATOMIC_MOVE);
        } else {
          Files.delete(place);
          seen.remove(place);
        }
      }
    }
  }

  private static @Nullable Object inode(Path path) throws IOException {
    BasicFileAttributes found =
        Files.isDirectory(path.resolveSibling("")) ? Disk.attributes(path) : null;
    return found == null ? null : found.fileKey();
  }

  /** Moves over what another program made in the old version while the new one was built. */
  private void moveNewcomers(Path old, Path current) throws IOException {
    for (Path entry : Disk.list(old)) {
      Path place = current.resolve(old.relativize(entry));
      if (!seen.contains(place) && !Disk.exists(place)) {
        Files.move(entry, place);
      } else if (Files.isDirectory(entry, LinkOption.NOFOLLOW_LINKS)
          && Files.isDirectory(place, LinkOption.NOFOLLOW_LINKS)) {
        moveNewcomers(entry, place);
      }
    }
  }

  private void renameInPlace(List<Manifest.Entry> newFolders) throws IOException {
    made.clear();
    Path spare = Files.createDirectory(staging.spare());
    List<Path> leaving = new ArrayList<>(plan.removed());
    changed.stream()
        .filter(file -> plan.existing(file.name()) != null)
        .forEach(file -> leaving.add(root.resolve(file.name())));
    List<Journal.Rename> renames = new ArrayList<>();
    for (Path path : leaving) {
      renames.add(new Journal.Rename(path, spare.resolve("old" + renames.size())));
    }
    for (Manifest.Entry folder : newFolders) {
      Path empty = spare.resolve("new" + renames.size());
      createFolder(empty, folder);
      inheritGroup(empty, folder.name());
      renames.add(new Journal.Rename(empty, root.resolve(folder.name())));
      made.put(root.resolve(folder.name()), folder.mode());
    }
    for (Manifest.Entry file : changed) {
      renames.add(new Journal.Rename(staging.file(file), root.resolve(file.name())));
    }
    staging.journal().run(renames);
    finishFolders();
  }

  private static void createFolder(Path path, Manifest.Entry entry) throws IOException {
    Files.createDirectory(
        path, Permissions.attributes(path, entry.mode() | Permissions.OWNER_FOLDER));
  }

  private void finishFolders() throws IOException {
    List<Map.Entry<Path, Integer>> folders = new ArrayList<>(made.entrySet());
    for (int i = folders.size() - 1; i >= 0; i--) {
      Disk.syncFolder(folders.get(i).getKey());
      Permissions.revoke(folders.get(i).getKey(), folders.get(i).getValue());
    }
  }

  private void inheritGroup(Path path, String name) throws IOException {
    String folder = Names.parent(name);
    while (!folder.isEmpty() && plan.existing(folder) == null) {
      folder = Names.parent(folder);
    }
    Permissions.inheritGroup(path, root.resolve(folder));
  }

  private Path inTree(Path place) {
    return staging.newTree().resolve(root.resolve(manifest.folder()).relativize(place));
  }
}
