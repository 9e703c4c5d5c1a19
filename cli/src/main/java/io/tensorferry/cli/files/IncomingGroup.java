package io.tensorferry.cli.files;

import io.tensorferry.cli.support.Failure;
import io.tensorferry.cli.support.Progress;
import io.tensorferry.cli.support.Terminal;
import io.tensorferry.cli.support.Workers;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Files that were offered together, on their way in. In each round this end says one thing about
 * every unfinished file, and the sender then answers them all. So their digests and syncs overlap,
 * and the number of round trips does not grow with theirs.
 */
final class IncomingGroup {
  /** A disk serves the syncs that wait together with one flush. */
  private static final int SYNCS_AT_ONCE = 16;

  /** Where the files go. Called only on the receiver's thread. */
  interface Store {
    /** What has the file's name, and may be the very file. */
    @Nullable Path candidate(Manifest.Entry file) throws IOException;

    /** What an earlier run has left, which may be the file's first bytes. */
    @Nullable Path remainder(Manifest.Entry file) throws IOException;

    /** Goes on from that many bytes of the remainder. */
    IncomingFile begin(Manifest.Entry file, FileKind kind, long offset) throws IOException;

    /** Hears that the file is on disk, before the sender does. */
    void stored(Manifest.Entry file, boolean existed);
  }

  private enum Stage {
    COMPARE_CANDIDATE,
    COMPARE_REMAINDER,
    RECEIVE,
    STORED
  }

  /** Workers use one only while the receiver's thread leaves it alone. */
  private static final class Offer {
    final Manifest.Entry entry;
    final FileKind kind;
    Stage stage = Stage.RECEIVE;
    @Nullable Path compared;

    /** The bytes that are compared, and then those that need not travel. */
    long length;

    String digest = "";
    boolean existed;

    Offer(Manifest.Entry entry, FileKind kind) {
      this.entry = entry;
      this.kind = kind;
    }
  }

  private final ProtocolChannel sender;
  private final Store store;
  private final boolean overwrite;
  private final boolean dryRun;
  private final List<Offer> open = new ArrayList<>();
  private final Set<Path> unsyncedFolders = new HashSet<>();
  private boolean dataCame;

  IncomingGroup(ProtocolChannel sender, Store store, boolean overwrite, boolean dryRun) {
    this.sender = sender;
    this.store = store;
    this.overwrite = overwrite;
    this.dryRun = dryRun;
  }

  /** Takes a {@code file} message. True if more of the group follow. */
  boolean add(Manifest.Entry entry, Map<String, String> fields) throws IOException {
    if (open.size() == FileProtocol.MAX_GROUP) {
      throw FileProtocol.violation("a group has over " + FileProtocol.MAX_GROUP + " files");
    }
    Offer file = new Offer(entry, FileKind.named(FileProtocol.text(fields, "format")));
    open.add(file);
    Path candidate = store.candidate(entry);
    BasicFileAttributes found = candidate == null ? null : Disk.attributes(candidate);
    if (found != null
        && found.isRegularFile()
        && found.size() == entry.size()
        && FileProtocol.lists(fields, "digests", FileProtocol.SHA256)) {
      file.stage = Stage.COMPARE_CANDIDATE;
      file.compared = candidate;
      file.length = entry.size();
    } else {
      lookForRemainder(file);
    }
    return FileProtocol.flag(fields, "more");
  }

  /** Returns once every file is on disk. */
  void receive() throws IOException, InterruptedException {
    while (!open.isEmpty()) {
      for (Offer file : open) {
        ask(file);
      }
      open.removeIf(file -> file.stage == Stage.STORED);
      // Both ends then read their copies at the same time.
      sender.flush();
      Workers.forEach(
          open.stream().filter(file -> file.compared != null).toList(),
          SYNCS_AT_ONCE,
          IncomingGroup::digest);
      try (Workers commits = new Workers(SYNCS_AT_ONCE)) {
        for (Offer file : open) {
          commits.check();
          try {
            hear(file, commits);
          } catch (IOException | Failure e) {
            throw Receiver.notStored(file.entry.name(), e);
          }
        }
      }
      Workers.forEach(List.copyOf(unsyncedFolders), SYNCS_AT_ONCE, Disk::syncFolder);
      unsyncedFolders.clear();
    }
  }

  private void lookForRemainder(Offer file) throws IOException {
    file.compared = dryRun ? null : store.remainder(file.entry);
    BasicFileAttributes found = file.compared == null ? null : Disk.attributes(file.compared);
    if (found != null && found.size() > 0 && found.size() <= file.entry.size()) {
      file.stage = Stage.COMPARE_REMAINDER;
      file.length = found.size();
    } else {
      file.stage = dryRun ? Stage.STORED : Stage.RECEIVE;
      file.compared = null;
      file.length = 0;
    }
  }

  private void ask(Offer file) throws InterruptedException {
    String length = Long.toString(file.length);
    switch (file.stage) {
      case COMPARE_CANDIDATE, COMPARE_REMAINDER ->
          sender.tell(FileProtocol.COMPARE, "algorithm", FileProtocol.SHA256, "length", length);
      case RECEIVE -> sender.tell(FileProtocol.READY, "offset", length);
      case STORED -> confirm(file);
    }
  }

  private void confirm(Offer file) throws InterruptedException {
    store.stored(file.entry, file.existed);
    String existed = Boolean.toString(file.existed);
    String path = dataCame ? sender.newDevicePath() : null;
    dataCame = false;
    if (path == null) {
      sender.tell(FileProtocol.STORED, "existed", existed);
    } else {
      Terminal.result("path: " + path);
      sender.tell(FileProtocol.STORED, "existed", existed, "path", path);
    }
  }

  private static void digest(Offer file) {
    try (FileChannel channel = FileChannel.open(file.compared, LinkOption.NOFOLLOW_LINKS)) {
      file.digest = Sha256.of(channel, file.length, file.entry.name());
      if (file.stage == Stage.COMPARE_CANDIDATE) {
        // Whoever wrote it may not have synced it.
        channel.force(true);
      }
    } catch (IOException e) {
      throw Receiver.notStored(file.entry.name(), e);
    }
  }

  private void hear(Offer file, Workers commits) throws IOException, InterruptedException {
    Path compared = file.compared;
    if (compared == null) {
      receiveData(file, commits);
      return;
    }
    file.compared = null;
    boolean same =
        file.digest.equals(FileProtocol.text(sender.expect(FileProtocol.DIGEST), "value"));
    if (file.stage == Stage.COMPARE_REMAINDER) {
      file.stage = Stage.RECEIVE;
      file.length = same ? file.length : 0;
    } else if (same) {
      file.stage = Stage.STORED;
      file.existed = true;
      unsyncedFolders.add(compared.resolveSibling(""));
    } else if (overwrite) {
      lookForRemainder(file);
    } else {
      throw Destination.differs(file.entry.name());
    }
  }

  private void receiveData(Offer file, Workers commits) throws IOException, InterruptedException {
    IncomingFile incoming = store.begin(file.entry, file.kind, file.length);
    try {
      append(incoming, file.entry, file.length);
    } catch (IOException | InterruptedException | RuntimeException | Error e) {
      try (incoming) {
        throw e;
      }
    }
    dataCame = true;
    commits.start(
        () -> {
          try (incoming) {
            file.existed = incoming.commit();
            file.stage = Stage.STORED;
          } catch (IOException e) {
            throw Receiver.notStored(file.entry.name(), e);
          }
        });
  }

  private void append(IncomingFile file, Manifest.Entry entry, long start)
      throws IOException, InterruptedException {
    long size = entry.size();
    try (Progress progress = Progress.start(entry.name(), size)) {
      for (long offset = start; ; progress.reach(offset)) {
        try (ProtocolChannel.Data message = sender.receiveData()) {
          Map<String, String> fields = message.fields();
          if (FileProtocol.type(fields).equals(FileProtocol.END) && offset == size) {
            return;
          }
          FileProtocol.expect(fields, FileProtocol.DATA);
          if (FileProtocol.number(fields, "offset") != offset) {
            throw FileProtocol.violation("data came out of order");
          }
          long length = message.size();
          if (length > size - offset) {
            throw FileProtocol.violation("a message is larger than the rest of the file");
          }
          file.append(message.bytes().toArray(ByteBuffer[]::new));
          offset += length;
        }
      }
    }
  }
}
