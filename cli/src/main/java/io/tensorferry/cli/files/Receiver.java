package io.tensorferry.cli.files;

import io.tensorferry.cli.support.Failure;
import io.tensorferry.cli.support.Terminal;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.Iterator;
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
    var welcome =
        FileProtocol.message(FileProtocol.WELCOME)
            .metadata("version", version)
            .metadata("deletes", Boolean.toString(output.deletes()));
    if (version.equals(FileProtocol.VERSION)) {
      welcome.metadata("group", Integer.toString(FileProtocol.MAX_GROUP));
    }
    sender.send(welcome.build());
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
        receiveUnrelated(next);
      }
      next = sender.receiveFields();
    }
  }

  private boolean isFolder(Map<String, String> offer) {
    return version.equals(FileProtocol.VERSION)
        && FileProtocol.type(offer).equals(FileProtocol.FOLDER);
  }

  private void receiveUnrelated(Map<String, String> first) throws InterruptedException {
    IncomingGroup group = new IncomingGroup(sender, new Unrelated(), output.overwrites(), false);
    for (Map<String, String> next = first; ; next = sender.receiveFields()) {
      Map<String, String> offer = next;
      FileProtocol.expect(offer, FileProtocol.FILE);
      Manifest.Entry file = Manifest.Entry.of(offer, Manifest.Type.FILE);
      if (!storing(file.name(), () -> group.add(file, offer))) {
        receive(group, file.name());
        return;
      }
    }
  }

  private void receiveFolder(Map<String, String> offer) throws InterruptedException {
    Manifest manifest = receiveManifest(offer);
    boolean dryRun = isDryRun(offer);
    List<String> lines = new ArrayList<>();
    FolderPlan outcome;
    try (IncomingFolder folder =
        storing(manifest.title(), () -> begin(manifest, FileProtocol.flag(offer, "delete")))) {
      sender.tell(FileProtocol.ACCEPTED);
      Iterator<Manifest.Entry> files = manifest.all(Manifest.Type.FILE).iterator();
      while (files.hasNext()) {
        IncomingGroup group =
            new IncomingGroup(sender, new InFolder(folder, lines), output.overwrites(), dryRun);
        for (boolean more = true; more; ) {
          if (!files.hasNext()) {
            throw FileProtocol.violation("more files came than were listed");
          }
          Manifest.Entry file = files.next();
          more = storing(file.name(), () -> group.add(file, awaitOffer(file)));
        }
        receive(group, manifest.title());
      }
      outcome =
          storing(
              manifest.title(),
              () -> {
                sender.expect(FileProtocol.COMMIT);
                return dryRun ? folder.plan() : folder.commit();
              });
    }
    if (manifest.isLoneFile()) {
      storedAlone.addAll(manifest.names(Manifest.Type.FILE));
    }
    if (!dryRun) {
      outcome.removed().forEach(path -> lines.add("deleted " + outcome.nameOf(path)));
      Terminal.results(lines);
    }
    tellEach(FileProtocol.DELETED, outcome, outcome.removed());
    tellEach(FileProtocol.KEPT, outcome, outcome.leftOver());
    sender.tell(FileProtocol.COMMITTED);
  }

  private IncomingFolder begin(Manifest manifest, boolean senderDeletes)
      throws IOException, InterruptedException {
    if (manifest.isLoneFile() && !output.deletes()) {
      output.checkLeftOvers(manifest.entries().get(0).name(), storedAlone);
    }
    return output.begin(manifest, senderDeletes);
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

  private Map<String, String> awaitOffer(Manifest.Entry listed) throws InterruptedException {
    Map<String, String> offer = sender.expect(FileProtocol.FILE);
    if (!FileProtocol.text(offer, "name").equals(listed.name())
        || FileProtocol.number(offer, "size") != listed.size()) {
      throw FileProtocol.violation("another file came than was listed");
    }
    return offer;
  }

  private static void receive(IncomingGroup group, String title) throws InterruptedException {
    try {
      group.receive();
    } catch (IOException e) {
      throw notStored(title, e);
    }
  }

  private void tellEach(String type, FolderPlan plan, List<Path> paths)
      throws InterruptedException {
    for (Path path : paths) {
      sender.tell(type, "name", plan.nameOf(path));
    }
  }

  private static String report(Manifest.Entry file, boolean existed) {
    String what = file.name() + " (" + Terminal.size(file.size());
    return existed ? "skipped " + what + ", already here)" : "received " + what + ")";
  }

  private static <T> T storing(String name, Step<T> step) throws InterruptedException {
    try {
      return step.run();
    } catch (IOException | Failure e) {
      throw notStored(name, e);
    }
  }

  static Failure notStored(String name, Exception cause) {
    return cause instanceof IOException e
        ? new Failure("cannot store " + name + ": " + Failure.reason(e), e)
        : new Failure(name + " was not stored: " + cause.getMessage(), cause);
  }

  /** Each file takes its name as soon as it is whole. */
  private final class Unrelated implements IncomingGroup.Store {
    @Override
    public @Nullable Path candidate(Manifest.Entry file) throws IOException {
      return output.candidate(file.name());
    }

    @Override
    public @Nullable Path remainder(Manifest.Entry file) {
      return null;
    }

    @Override
    public IncomingFile begin(Manifest.Entry file, FileKind kind, long offset) throws IOException {
      output.checkLeftOvers(file.name(), storedAlone);
      return output.begin(file.name(), kind, file.size(), file.mode());
    }

    @Override
    public void stored(Manifest.Entry file, boolean existed) {
      storedAlone.add(file.name());
      Terminal.result(report(file, existed));
    }
  }

  /** The files wait for the folder's commit, and so do the lines about them. */
  private record InFolder(IncomingFolder folder, List<String> lines)
      implements IncomingGroup.Store {
    @Override
    public @Nullable Path candidate(Manifest.Entry file) {
      return folder.candidate(file);
    }

    @Override
    public @Nullable Path remainder(Manifest.Entry file) throws IOException {
      return folder.remainder(file);
    }

    @Override
    public IncomingFile begin(Manifest.Entry file, FileKind kind, long offset) throws IOException {
      return folder.begin(file, kind, offset);
    }

    @Override
    public void stored(Manifest.Entry file, boolean existed) {
      lines.add(report(file, existed));
    }
  }
}
