package io.tensorferry.cli.files;

import io.tensorferry.tensors.TensorFile;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** A manifest's files on their way in. Nothing shows under their names before the commit. */
final class IncomingFolder implements AutoCloseable {
  private final Path root;
  private final Manifest manifest;
  private final FolderPlan.Allowed allowed;
  private final Staging staging;
  private final FolderPlan plan;
  private final Set<Manifest.Entry> staged = new LinkedHashSet<>();

  private IncomingFolder(Path root, Manifest manifest, FolderPlan.Allowed allowed, Staging staging)
      throws IOException {
    this.root = root;
    this.manifest = manifest;
    this.allowed = allowed;
    this.staging = staging;
    synchronized (OutputDirectory.PUBLISHING) {
      plan = FolderPlan.of(root, manifest, allowed);
    }
  }

  /** Waits for any other sender of that folder. Fails if storing it is not allowed. */
  static IncomingFolder open(Path root, Manifest manifest, FolderPlan.Allowed allowed)
      throws IOException, InterruptedException {
    check(root, manifest);
    Path folder = root.resolve(manifest.folder());
    // A rename does not cross a mount point.
    Staging staging =
        Staging.open(
            Disk.mountPoints(folder).contains(folder) ? folder : root,
            manifest.folder().isEmpty() ? "/" + manifest.source() : manifest.folder());
    try {
      return new IncomingFolder(root, manifest, allowed, staging);
    } catch (IOException | RuntimeException e) {
      staging.close();
      throw e;
    }
  }

  /** As things were when the transfer began. */
  FolderPlan plan() {
    return plan;
  }

  /** What has its name, and may be the file on offer. */
  @Nullable Path candidate(Manifest.Entry file) {
    return plan.existing(file.name()) == null ? null : root.resolve(file.name());
  }

  /** For a file that is not in place. It may hold bytes from an earlier run. */
  StagedFile begin(Manifest.Entry file, FileKind kind) throws IOException {
    for (Path point : plan.mountPoints()) {
      if (root.resolve(file.name()).startsWith(point) && !staging.path().startsWith(point)) {
        throw new IOException(
            plan.nameOf(point)
                + " is a mount point, which cannot change in one step with the rest: use --exclude,"
                + " and send it by itself");
      }
    }
    return new StagedFile(file, kind);
  }

  /** Returns once all is on disk, with what was deleted and kept. */
  FolderPlan commit() throws IOException {
    synchronized (OutputDirectory.PUBLISHING) {
      FolderPlan now = FolderPlan.of(root, manifest, allowed);
      for (Manifest.Entry file : manifest.all(Manifest.Type.FILE)) {
        checkStillRight(file, now.existing(file.name()));
      }
      new FolderCommit(root, manifest, now, staging, staged).run();
      staging.discard();
      return now;
    }
  }

  @Override
  public void close() {
    staging.close();
  }

  /** Another sender or program may have been at the folder meanwhile. */
  private void checkStillRight(Manifest.Entry file, @Nullable BasicFileAttributes now)
      throws IOException {
    if (!staged.contains(file)) {
      BasicFileAttributes was = plan.existing(file.name());
      if (now == null || was == null || !FileVersion.of(now).equals(FileVersion.of(was))) {
        throw new IOException(file.name() + " changed here meanwhile: send the folder again");
      }
    } else if (now != null && !allowed.overwrite()) {
      Destination.checkSame(file.name(), root.resolve(file.name()), staging.file(file));
      staged.remove(file);
    }
  }

  /** Each name must be new, and lie in a folder that was listed before it. */
  private static void check(Path root, Manifest manifest) throws IOException {
    Set<String> folders = new HashSet<>();
    Set<String> names = new HashSet<>();
    for (Manifest.Entry entry : manifest.stored()) {
      String name = entry.name();
      boolean isFolder = entry.type() == Manifest.Type.FOLDER;
      try {
        var unused = Destination.of(root, name, isFolder);
      } catch (IOException e) {
        throw new IOException(name + ": " + e.getMessage(), e);
      }
      boolean inPlace =
          name.contains("/")
              ? folders.contains(Names.parent(name))
              : manifest.folder().isEmpty() || (isFolder && name.equals(manifest.folder()));
      if (!inPlace || !names.add(name)) {
        throw FileProtocol.violation(name + " is listed twice, or outside its folder");
      }
      if (isFolder) {
        folders.add(name);
      }
    }
    if (!manifest.folder().isEmpty()
        && (manifest.folder().contains("/") || !folders.contains(manifest.folder()))) {
      throw FileProtocol.violation("the folder " + manifest.folder() + " is not listed");
    }
  }

  /** Its bytes stay if the transfer breaks off, unless they are at fault or fill the disk. */
  final class StagedFile implements IncomingFile {
    private final Manifest.Entry entry;
    private final FileKind kind;
    private final Path path;
    private final FileChannel channel;

    private StagedFile(Manifest.Entry entry, FileKind kind) throws IOException {
      this.entry = entry;
      this.kind = kind;
      path = staging.file(entry);
      if (Permissions.exist(path) && Disk.exists(path)) {
        if ((int) Files.getAttribute(path, "unix:nlink") > 1) {
          // A receiver was killed just after its commit, so this is also a file that is in use.
          Files.delete(path);
        } else {
          // A commit that failed may have made it read-only.
          Permissions.grant(path, Permissions.OWNER_FILE);
        }
      }
      channel =
          FileChannel.open(
              path,
              Set.of(StandardOpenOption.CREATE, StandardOpenOption.READ, StandardOpenOption.WRITE),
              Permissions.attributes(path, entry.mode() | Permissions.OWNER_FILE));
    }

    /** How many bytes an earlier run has left, which may be this file's first. */
    long length() throws IOException {
      return channel.size() <= entry.size() ? channel.size() : 0;
    }

    String sha256() throws IOException {
      return Sha256.of(channel, channel.size(), entry.name());
    }

    /** Keeps that many bytes, and appends to them. */
    void resumeAt(long offset) throws IOException {
      channel.truncate(offset).position(offset);
      Disk.checkSpace(staging.path(), entry.size() - offset);
    }

    @Override
    public void append(ByteBuffer[] buffers) throws IOException {
      try {
        Disk.write(channel, buffers);
      } catch (IOException e) {
        channel.truncate(0);
        throw e;
      }
    }

    @Override
    @SuppressWarnings("try")
    public boolean commit() throws IOException {
      try (TensorFile unused = kind.open(path)) {
        channel.force(true);
      } catch (IOException e) {
        channel.truncate(0);
        throw e;
      }
      staged.add(entry);
      return false;
    }

    @Override
    public void close() throws IOException {
      channel.close();
      if (!staged.contains(entry) && Files.size(path) == 0) {
        Files.delete(path);
      }
    }
  }
}
