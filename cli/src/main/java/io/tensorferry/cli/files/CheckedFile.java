package io.tensorferry.cli.files;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.tensorferry.cli.support.Failure;
import io.tensorferry.tensors.TensorFile;
import java.io.IOException;
import java.io.InputStream;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.List;
import java.util.Locale;
import java.util.regex.Pattern;

/** A file to send, which is no damaged tensor file and no LFS pointer. */
public record CheckedFile(
    Path path, String name, FileKind kind, int tensorCount, int mode, FileVersion version) {
  private static final int SAMPLE_BYTES = 1024;
  private static final Pattern INDEX_NAME =
      Pattern.compile("safetensors(\\.\\w+)?\\.index(\\.\\w+)?\\.json$");

  /** Narrow, since raw weights may start with any bytes. */
  private static final Pattern TENSOR_START =
      Pattern.compile("(?s).{4}\0{4}\\s*\\{\\s*(\"[^\0]{2}|}\\s*$)|\u0093NUMPY");

  private static final Pattern NPZ_START = Pattern.compile("(?s)PK\3\4.{26}[^\0]*\\.npy");
  private static final Pattern PICKLE_START = Pattern.compile("\u0080[\2-\5]");
  private static final Pattern LFS_START =
      Pattern.compile("(\u00ef\u00bb\u00bf)?version https://(git-lfs|hawser)");

  static CheckedFile of(Path path, String name) throws IOException {
    BasicFileAttributes attributes = Files.readAttributes(path, BasicFileAttributes.class);
    if (!attributes.isRegularFile()) {
      throw new Failure(path + ": not a regular file, so it cannot be copied: use --exclude");
    }
    String start = startOf(path);
    if (attributes.size() < SAMPLE_BYTES && LFS_START.matcher(start).lookingAt()) {
      throw new Failure(
          path
              + ": a Git LFS pointer, not the file that it stands for: run `git lfs pull`, or use"
              + " --exclude");
    }
    FileKind kind = FileKind.COMPANION;
    int tensorCount = 0;
    if (claimsTensors(lowerName(path), start) || isLiveIndex(path)) {
      try (TensorFile file = TensorFile.open(path)) {
        kind = FileKind.of(file.format());
        if (kind != FileKind.COMPANION) {
          file.verify();
          tensorCount = file.tensors().size();
        }
      }
    }
    return new CheckedFile(
        path, name, kind, tensorCount, Permissions.of(path), FileVersion.of(attributes));
  }

  /** The shards of an index, which may have any name. None for any other file. */
  List<Path> shards() throws IOException {
    if (kind != FileKind.COMPANION || !startOf(path).contains("{")) {
      return List.of();
    }
    try (TensorFile index = TensorFile.open(path, TensorFile.Format.INDEX)) {
      return index.files().stream().filter(file -> !file.equals(path)).toList();
    } catch (IOException noIndex) {
      return List.of();
    }
  }

  public long size() {
    return version.size();
  }

  Manifest.Entry entry() {
    return new Manifest.Entry(name, Manifest.Type.FILE, version.size(), mode);
  }

  /** Fails if the file is no longer the one that was checked. */
  void checkUnchanged() throws IOException {
    if (!FileVersion.of(Files.readAttributes(path, BasicFileAttributes.class)).equals(version)) {
      throw changed();
    }
  }

  /** Of its first bytes. */
  String sha256(long length) {
    try {
      // Opening a pipe that has taken its place would block.
      checkUnchanged();
      try (FileChannel file = FileChannel.open(path)) {
        String digest = Sha256.of(file, length, name);
        checkUnchanged();
        return digest;
      }
    } catch (IOException e) {
      throw new Failure(path + ": " + Failure.reason(e), e);
    }
  }

  /** Of a small file. */
  byte[] readAll() {
    try {
      checkUnchanged();
      try (InputStream file = Files.newInputStream(path)) {
        byte[] bytes = new byte[(int) size()];
        if (file.readNBytes(bytes, 0, bytes.length) < bytes.length) {
          throw changed();
        }
        checkUnchanged();
        return bytes;
      }
    } catch (IOException e) {
      throw new Failure(path + ": " + Failure.reason(e), e);
    }
  }

  Failure changed() {
    return new Failure(path + ": it changed while it was being sent: send it again");
  }

  private static boolean claimsTensors(String name, String start) {
    // macOS keeps a file's attributes under its name with this prefix.
    if (name.startsWith("._")) {
      return false;
    }
    // numpy.load takes a pickle under either of its extensions.
    boolean pickled = !name.endsWith(".safetensors") && PICKLE_START.matcher(start).lookingAt();
    boolean named = name.endsWith(".safetensors") || name.endsWith(".npy") || name.endsWith(".npz");
    return (named && !pickled)
        || TENSOR_START.matcher(start).lookingAt()
        || (!name.contains(".") && NPZ_START.matcher(start).lookingAt());
  }

  /** Transformers leaves an old index behind when it saves one file, and then ignores it. */
  private static boolean isLiveIndex(Path path) {
    String name = lowerName(path);
    return !name.startsWith("._")
        && name.endsWith(".json")
        && INDEX_NAME.matcher(name).find()
        && !(name.equals("model.safetensors.index.json")
            && Files.exists(path.resolveSibling("model.safetensors")));
  }

  private static String lowerName(Path path) {
    return String.valueOf(path.getFileName()).toLowerCase(Locale.ROOT);
  }

  private static String startOf(Path path) throws IOException {
    try (InputStream file = Files.newInputStream(path)) {
      return new String(file.readNBytes(SAMPLE_BYTES), ISO_8859_1);
    }
  }
}
