package io.tensorferry.cli.files;

import io.tensorferry.cli.support.Failure;
import io.tensorferry.tensors.TensorFile;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The directory that files are received into. It never follows a link in it. Safe on any thread.
 */
public final class OutputDirectory {
  /** Held while names change, so that no sender's file goes into a folder that is being swapped. */
  static final Object PUBLISHING = new Object();

  private final Path directory;
  private final boolean overwrite;
  private final boolean delete;

  /** Guarded by itself. */
  private final Set<Path> swept = new HashSet<>();

  private OutputDirectory(Path directory, boolean overwrite, boolean delete) {
    this.directory = directory;
    this.overwrite = overwrite || delete;
    this.delete = delete;
  }

  /** Creates the directory if need be, and clears up after a receiver that was killed in it. */
  public static OutputDirectory open(Path directory, boolean overwrite, boolean delete) {
    try {
      Files.createDirectories(directory);
      OutputDirectory output = new OutputDirectory(directory.toRealPath(), overwrite, delete);
      output.sweep(output.directory);
      PartialFile.create(output.directory, Permissions.OWNER_FILE).close();
      output.sweepTransfers();
      return output;
    } catch (IOException e) {
      throw new Failure("cannot store files in " + directory + ": " + Failure.reason(e), e);
    }
  }

  /** Clears up after the unfinished transfers that nobody is at, and deletes the expired. */
  void sweepTransfers() throws IOException {
    Staging.sweep(directory);
    for (Path point : Disk.mountPoints(directory)) {
      if (directory.equals(point.getParent())
          && Files.isDirectory(point)
          && Files.isWritable(point)) {
        Staging.sweep(point);
      }
    }
  }

  boolean deletes() {
    return delete;
  }

  /** Starts on files that are stored in one step. */
  IncomingFolder begin(Manifest manifest, boolean senderDeletes)
      throws IOException, InterruptedException {
    if (senderDeletes && !delete) {
      throw new IOException("the receiver deletes nothing: run `receive` with --delete too");
    }
    return IncomingFolder.open(
        directory, manifest, new FolderPlan.Allowed(overwrite, delete, senderDeletes));
  }

  /**
   * Fails if another form of the same weights lies where a file is to go by itself. What the same
   * sender has stored is not left over.
   */
  void checkLeftOvers(String name, Set<String> fromSameSender) throws IOException {
    Destination target = Destination.of(directory, name, false);
    Path folder = target.nearestDirectory();
    // Most names need no listing, which for each of many files would add up.
    if (!folder.equals(target.path().getParent())
        || !(WeightNames.isModel(name)
            || Disk.exists(folder.resolve(Names.last(name) + ".index.json")))) {
      return;
    }
    List<String> clashes =
        Disk.list(folder).stream()
            .map(old -> Names.join(Names.parent(name), folder.relativize(old)))
            .filter(old -> !fromSameSender.contains(old))
            .filter(new WeightNames(List.of(name))::clashByForm)
            .toList();
    if (!clashes.isEmpty()) {
      throw new IOException(
          WeightNames.refusal(clashes, "remove them, or run `receive` with --delete"));
    }
  }

  /** What has that name, and may be the file on offer. */
  @Nullable Path candidate(String name) throws IOException {
    Destination target = Destination.of(directory, name, false);
    return target.attributes() == null ? null : target.path();
  }

  boolean overwrites() {
    return overwrite;
  }

  /** Starts on a file that is stored by itself. */
  IncomingFile begin(String name, FileKind kind, long size, int mode) throws IOException {
    Destination target = Destination.of(directory, name, false);
    BasicFileAttributes existing = target.attributes();
    if (existing != null && existing.isDirectory()) {
      throw new IOException("a directory of that name is in the way");
    }
    if (existing != null && !overwrite) {
      Destination.checkMayBeSame(name, existing, size);
    }
    // On the target's file system, and yet no directory is made for a file that then fails.
    Path nearest = target.nearestDirectory();
    for (Path on = nearest; on != null && on.startsWith(directory); on = on.getParent()) {
      sweep(on);
    }
    Disk.checkSpace(nearest, size);
    // A replacement stays private until it has the old file's group.
    boolean replaces = existing != null && existing.isRegularFile();
    PartialFile partial = PartialFile.create(nearest, replaces ? Permissions.OWNER_FILE : mode);
    return new NewFile(name, partial, target, kind, mode);
  }

  /** Only once, and so before this process has a partial file there. */
  private void sweep(Path folder) throws IOException {
    synchronized (swept) {
      if (swept.add(folder)) {
        PartialFile.sweep(folder);
      }
    }
  }

  private final class NewFile implements IncomingFile {
    private final String name;
    private final PartialFile partial;
    private final Destination target;
    private final FileKind kind;
    private final int mode;

    NewFile(String name, PartialFile partial, Destination target, FileKind kind, int mode) {
      this.name = name;
      this.partial = partial;
      this.target = target;
      this.kind = kind;
      this.mode = mode;
    }

    @Override
    public void append(ByteBuffer[] buffers) throws IOException {
      Disk.write(partial.channel(), buffers);
    }

    @Override
    @SuppressWarnings("try")
    public boolean commit() throws IOException {
      // Open until the end, since closing any descriptor of the partial file drops its lock.
      try (TensorFile unused = kind.open(partial.path())) {
        partial.channel().force(true);
        Path folder = target.path().getParent();
        boolean existed;
        synchronized (PUBLISHING) {
          existed = publish();
          if (!directory.equals(folder)) {
            Disk.syncFolder(folder);
            return existed;
          }
        }
        // This folder is never swapped, so several files can wait for its sync together.
        Disk.syncFolder(folder);
        return existed;
      }
    }

    @Override
    public void close() throws IOException {
      partial.close();
    }

    private boolean publish() throws IOException {
      target.createDirectories();
      Permissions.settle(partial.path(), mode, target.path());
      if (overwrite) {
        Files.move(partial.path(), target.path(), StandardCopyOption.ATOMIC_MOVE);
      } else if (!PartialFile.publish(partial.path(), target.path())) {
        Destination.checkSame(name, target.path(), partial.path());
        return true;
      }
      return false;
    }
  }
}
