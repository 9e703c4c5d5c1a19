package io.tensorferry.cli.files;

import io.tensorferry.cli.support.Failure;
import io.tensorferry.cli.support.Terminal;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** The receiving end of the file protocol, for one sender, on a thread of its own. */
final class Receiver {
  private static final int MAX_MANIFEST_CHARS = 100_000_000;

  private final ProtocolChannel sender;
  private final OutputDirectory output;
  private final String version;
  private final Set<String> storedAlone = new HashSet<>();
  private String devicePath = "";

  /** A step of storing something, whose errors do not yet name it. */
  private interface Step<T> {
    T run() throws IOException, InterruptedException;
  }

  Receiver(ProtocolChannel sender, OutputDirectory output, String version) {
    this.sender = sender;
    this.output = output;
    this.version = version;
  }

  /** Waits for the peer's first message, which must announce a file or a folder. */
  Map<String, String> awaitFirstOffer() throws InterruptedException {
    sender.awaitEstablished(state -> {});
    sender.send(
        FileProtocol.message(FileProtocol.WELCOME)
            .metadata("version", version)
            .metadata("deletes", Boolean.toString(output.deletes()))
            .build());
    Map<String, String> first = sender.receiveFields();
    if (!isFolder(first)) {
      FileProtocol.expect(first, FileProtocol.FILE);
    }
    return first;
  }

  boolean isDryRun(Map<String, String> offer) {
    return isFolder(offer) && FileProtocol.flag(offer, "dry-run");
  }

  /** Stores that offer and the following ones, until the sender says that it is done. */
  void receiveAll(Map<String, String> first) throws InterruptedException {
    for (Map<String, String> next = first; !FileProtocol.type(next).equals(FileProtocol.DONE); ) {
      if (isFolder(next)) {
        receiveFolder(next);
      } else {
        FileProtocol.expect(next, FileProtocol.FILE);
        receiveAlone(next);
      }
      next = sender.receiveFields();
    }
  }

  private boolean isFolder(Map<String, String> offer) {
    return version.equals(FileProtocol.VERSION)
        && FileProtocol.type(offer).equals(FileProtocol.FOLDER);
  }

  private void receiveAlone(Map<String, String> offer) throws InterruptedException {
    String name = FileProtocol.text(offer, "name");
    long size = FileProtocol.number(offer, "size");
    boolean existed =
        storing(
            name,
            () -> {
              FileKind kind = FileKind.named(FileProtocol.text(offer, "format"));
              if (FileProtocol.lists(offer, "digests", FileProtocol.SHA256)
                  && isIdentical(output.candidate(name), name, size)) {
                return true;
              }
              output.checkLeftOvers(name, storedAlone);
              try (IncomingFile file = output.begin(name, kind, size, FileProtocol.mode(offer))) {
                return receiveData(file, name, 0, size);
              }
            });
    storedAlone.add(name);
    Terminal.result(report(name, size, existed));
    confirm(existed);
  }

  private void receiveFolder(Map<String, String> offer) throws InterruptedException {
    Manifest manifest = receiveManifest(offer);
    boolean dryRun = isDryRun(offer);
    List<String> lines = new ArrayList<>();
    FolderPlan outcome;
    try (IncomingFolder folder =
        storing(
            manifest.title(), () -> output.begin(manifest, FileProtocol.flag(offer, "delete")))) {
      sender.send(FileProtocol.message(FileProtocol.ACCEPTED).build());
      for (Manifest.Entry file : manifest.all(Manifest.Type.FILE)) {
        boolean existed = storing(file.name(), () -> receiveInto(folder, file, dryRun));
        lines.add(report(file.name(), file.size(), existed));
        confirm(existed);
      }
      outcome =
          storing(
              manifest.title(),
              () -> {
                sender.expect(FileProtocol.COMMIT);
                return dryRun ? folder.plan() : folder.commit();
              });
    }
    if (!dryRun) {
      lines.forEach(Terminal::result);
      outcome.removed().forEach(path -> Terminal.result("deleted " + outcome.nameOf(path)));
    }
    tellEach(FileProtocol.DELETED, outcome, outcome.removed());
    tellEach(FileProtocol.KEPT, outcome, outcome.leftOver());
    sender.send(FileProtocol.message(FileProtocol.COMMITTED).build());
  }

  private Manifest receiveManifest(Map<String, String> offer) throws InterruptedException {
    long count = FileProtocol.number(offer, "entries");
    List<Manifest.Entry> entries = new ArrayList<>();
    for (long chars = 0; entries.size() < count; ) {
      Manifest.Entry entry = Manifest.Entry.of(sender.expect(FileProtocol.ENTRY));
      entries.add(entry);
      chars += entry.name().length();
      if (count > Manifest.MAX_ENTRIES || chars > MAX_MANIFEST_CHARS) {
        throw new Failure("the folder has too many names to hold: send it in parts");
      }
    }
    return new Manifest(
        FileProtocol.text(offer, "name"),
        FileProtocol.flag(offer, "whole"),
        FileProtocol.text(offer, "source"),
        entries);
  }

  /** True if the file is in place already. */
  private boolean receiveInto(IncomingFolder folder, Manifest.Entry entry, boolean dryRun)
      throws IOException, InterruptedException {
    Map<String, String> offer = sender.expect(FileProtocol.FILE);
    if (!FileProtocol.text(offer, "name").equals(entry.name())
        || FileProtocol.number(offer, "size") != entry.size()) {
      throw FileProtocol.violation("another file came than was listed");
    }
    FileKind kind = FileKind.named(FileProtocol.text(offer, "format"));
    boolean existed = isIdentical(folder.candidate(entry), entry.name(), entry.size());
    if (existed || dryRun) {
      return existed;
    }
    try (IncomingFolder.StagedFile file = folder.begin(entry, kind)) {
      long arrived = file.length();
      long offset = arrived > 0 && hasSameDigest(arrived, file::sha256) ? arrived : 0;
      file.resumeAt(offset);
      return receiveData(file, entry.name(), offset, entry.size());
    }
  }

  /** Whether a candidate is the sender's file. Fails if it is not, and must stay. */
  private boolean isIdentical(@Nullable Path candidate, String name, long size)
      throws IOException, InterruptedException {
    if (candidate == null
        || !Files.isRegularFile(candidate, LinkOption.NOFOLLOW_LINKS)
        || Files.size(candidate) != size) {
      return false;
    }
    try (FileChannel file = FileChannel.open(candidate, LinkOption.NOFOLLOW_LINKS)) {
      if (hasSameDigest(size, () -> Sha256.of(file, size, name))) {
        Disk.syncFile(candidate);
        return true;
      }
    }
    if (!output.overwrites()) {
      throw Destination.differs(name);
    }
    return false;
  }

  /** Both ends read their copies at the same time. */
  private boolean hasSameDigest(long length, Step<String> ours)
      throws IOException, InterruptedException {
    sender.send(
        FileProtocol.message(FileProtocol.COMPARE)
            .metadata("algorithm", FileProtocol.SHA256)
            .metadata("length", Long.toString(length))
            .build());
    return ours.run().equals(FileProtocol.text(sender.expect(FileProtocol.DIGEST), "value"));
  }

  /** Asks for the bytes from {@code start} on, and commits the file. */
  private boolean receiveData(IncomingFile file, String name, long start, long size)
      throws IOException, InterruptedException {
    sender.send(
        FileProtocol.message(FileProtocol.READY).metadata("offset", Long.toString(start)).build());
    try (Progress progress = Progress.start(name, size)) {
      for (long offset = start; ; progress.reach(offset)) {
        try (TensorMessage message = sender.receiveOnHost()) {
          Map<String, String> fields = message.metadata();
          if (FileProtocol.type(fields).equals(FileProtocol.END) && offset == size) {
            return file.commit();
          }
          FileProtocol.expect(fields, FileProtocol.DATA);
          if (FileProtocol.number(fields, "offset") != offset) {
            throw FileProtocol.violation("data came out of order");
          }
          if (message.byteSize() > Math.min(size - offset, FileProtocol.MAX_MESSAGE_BYTES)) {
            throw FileProtocol.violation(
                "a message is larger than the rest of the file, or than 16 MiB");
          }
          file.append(
              message.tensors().values().stream()
                  .filter(tensor -> tensor.byteSize() > 0)
                  .map(Tensor::bytes)
                  .toArray(ByteBuffer[]::new));
          offset += message.byteSize();
        }
      }
    }
  }

  private void confirm(boolean existed) throws InterruptedException {
    TensorMessage.Builder stored =
        FileProtocol.message(FileProtocol.STORED).metadata("existed", Boolean.toString(existed));
    String path = sender.devicePath();
    if (!path.equals(devicePath)) {
      devicePath = path;
      Terminal.result("path: " + path);
      stored.metadata("path", path);
    }
    sender.send(stored.build());
  }

  private void tellEach(String type, FolderPlan plan, List<Path> paths)
      throws InterruptedException {
    for (Path path : paths) {
      sender.send(FileProtocol.message(type).metadata("name", plan.nameOf(path)).build());
    }
  }

  private static String report(String name, long size, boolean existed) {
    return existed
        ? "skipped " + name + " (" + Terminal.size(size) + ", already here)"
        : "received " + name + " (" + Terminal.size(size) + ")";
  }

  private static <T> T storing(String name, Step<T> step) throws InterruptedException {
    try {
      return step.run();
    } catch (IOException e) {
      throw new Failure("cannot store " + name + ": " + Failure.reason(e), e);
    } catch (Failure e) {
      throw new Failure(name + " was not stored: " + e.getMessage(), e);
    }
  }
}
