package io.tensorferry.cli.files;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.tensorferry.cli.support.Failure;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** A folder that becomes each version of a {@link FolderPacker}, as a received folder would. */
final class FollowedFolder {
  private static final int PART_BYTES = 4 << 20;

  private final OutputDirectory parent;
  private final Path path;
  private final String name;

  /** No buffer is empty. */
  private record Content(FileKind kind, List<ByteBuffer> parts) {}

  private FollowedFolder(OutputDirectory parent, Path path, String name) {
    this.parent = parent;
    this.path = path;
    this.name = name;
  }

  static FollowedFolder open(Path folder) throws IOException {
    Path path = Files.exists(folder) ? folder.toRealPath() : folder.toAbsolutePath().normalize();
    Path parent = path.getParent();
    String name = String.valueOf(path.getFileName());
    if (parent == null || Names.problem(name, true) != null) {
      throw new Failure(path + " cannot be switched: name a folder that is not hidden or the root");
    }
    // First, since it undoes what a killed follower had half done.
    OutputDirectory output = OutputDirectory.open(parent, true, true);
    checkIsOurs(path);
    return new FollowedFolder(output, path, name);
  }

  /** Returns once the folder is that version, on disk. Files that are right already stay. */
  void switchTo(long number, TensorMessage version) throws IOException, InterruptedException {
    List<Manifest.Entry> entries = new ArrayList<>();
    Map<Manifest.Entry, Content> files = new LinkedHashMap<>();
    unpack(version, entries, files);
    byte[] note = (number + "\n").getBytes(US_ASCII);
    Manifest.Entry mark =
        new Manifest.Entry(
            name + "/" + FolderPacker.MARK,
            Manifest.Type.FILE,
            note.length,
            Permissions.DEFAULT_FILE);
    entries.add(mark);
    files.put(mark, new Content(FileKind.COMPANION, List.of(ByteBuffer.wrap(note))));
    checkIsOurs(path);
    try (IncomingFolder folder = parent.begin(new Manifest(name, true, "", entries), false)) {
      for (Map.Entry<Manifest.Entry, Content> file : files.entrySet()) {
        store(folder, file.getKey(), file.getValue());
      }
      // Storing may have taken minutes.
      checkIsOurs(path);
      var unused = folder.commit();
    }
  }

  /** A version replaces all that is in it, which must not be somebody's other files. */
  private static void checkIsOurs(Path path) throws IOException {
    if (Disk.exists(path)
        && !Disk.exists(path.resolve(FolderPacker.MARK))
        && !(Files.isDirectory(path)
            && Disk.list(path).stream()
                .allMatch(entry -> Names.isOwn(String.valueOf(entry.getFileName()))))) {
      throw new Failure(
          path
              + " holds what `follow` did not store, and would delete: name a new or empty folder");
    }
  }

  private void unpack(
      TensorMessage version, List<Manifest.Entry> entries, Map<Manifest.Entry, Content> files) {
    String text = version.metadata().get(FolderPacker.LIST);
    if (text == null) {
      throw new Failure("that model is no folder: only `tensorferry publish` can be followed");
    }
    long offset = 0;
    for (PackedMessages list = new PackedMessages(text); list.hasNext(); ) {
      Map<String, String> fields = list.next();
      Manifest.Entry listed = Manifest.Entry.of(fields);
      String stored = listed.name().isEmpty() ? name : name + "/" + listed.name();
      Manifest.Entry entry =
          new Manifest.Entry(stored, listed.type(), listed.size(), listed.mode());
      entries.add(entry);
      if (entry.type() == Manifest.Type.FILE) {
        long head = FileProtocol.number(fields, "head");
        List<ByteBuffer> parts = new ArrayList<>();
        cut(version, FolderPacker.HEADS, offset, head, parts);
        cut(version, FolderPacker.BODY + listed.name(), 0, entry.size() - head, parts);
        files.put(entry, new Content(FileKind.named(FileProtocol.text(fields, "format")), parts));
        offset += head;
      }
    }
  }

  private static void cut(
      TensorMessage version, String name, long offset, long length, List<ByteBuffer> parts) {
    if (length == 0) {
      return;
    }
    Tensor tensor = version.tensors().get(name);
    if (tensor == null || length < 0 || offset + length > tensor.byteSize()) {
      throw FileProtocol.violation("the tensor " + name + " lacks bytes that are listed");
    }
    for (long done = 0; done < length; done += PART_BYTES) {
      parts.add(tensor.bytes(offset + done, (int) Math.min(PART_BYTES, length - done)));
    }
  }

  private static void store(IncomingFolder folder, Manifest.Entry entry, Content content) {
    try {
      if (holds(folder.candidate(entry), entry.size(), content.parts())) {
        return;
      }
      try (IncomingFile file = folder.begin(entry, content.kind(), 0)) {
        for (ByteBuffer part : content.parts()) {
          file.append(new ByteBuffer[] {part});
        }
        file.commit();
      }
    } catch (IOException e) {
      throw Receiver.notStored(entry.name(), e);
    }
  }

  private static boolean holds(@Nullable Path file, long size, List<ByteBuffer> parts)
      throws IOException {
    if (file == null
        || !Files.isRegularFile(file, LinkOption.NOFOLLOW_LINKS)
        || Files.size(file) != size) {
      return false;
    }
    ByteBuffer found = ByteBuffer.allocate((int) Math.min(PART_BYTES, size));
    try (FileChannel channel = FileChannel.open(file, LinkOption.NOFOLLOW_LINKS)) {
      for (ByteBuffer part : parts) {
        found.clear().limit(part.remaining());
        // A short read only costs a needless copy.
        if (channel.read(found) < 0 || !found.flip().equals(part)) {
          return false;
        }
      }
      channel.force(true);
      return true;
    }
  }
}
