package io.tensorferry.tensors.internal.format;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.AccessDeniedException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** What a file is, by its bytes. */
public enum Content {
  SAFETENSORS("a safetensors file"),
  NPY("an .npy file"),
  NPZ("an .npz file"),
  INDEX("the index of a sharded model"),
  PYTORCH(
      "a PyTorch checkpoint, which is a pickle and is never loaded: convert it with"
          + " `safetensors.torch.save_file(torch.load(FILE, weights_only=True), OUT)`"),
  PICKLE(
      "a Python pickle, which is never loaded: if you trust it, load it in Python and save its"
          + " arrays with `numpy.savez`"),
  GGUF(
      "a GGUF file, llama.cpp's format, which is not supported: use the model's safetensors"
          + " release, or convert it to safetensors"),
  LFS_POINTER("a Git LFS pointer, not the file that it stands for: run `git lfs pull`"),
  OTHER(
      "not a safetensors, .npy or .npz file: name one of those, or the model's folder if this"
          + " belongs to one");

  private static final int SAMPLE_BYTES = 1024;
  private static final Pattern SAFETENSORS_START = Pattern.compile("(?s).{4}\0{4}\\s*\\{");
  private static final Pattern LFS_START =
      Pattern.compile("(\u00ef\u00bb\u00bf)?version https://(git-lfs|hawser)");
  private static final Pattern PICKLE_START = Pattern.compile("\u0080[\2-\5]");
  private static final Pattern INDEX_NAME = Pattern.compile("\\.index(\\.\\w+)?\\.json$");

  /** The pickled magic number that starts a checkpoint from before PyTorch 1.6. */
  private static final String OLD_PYTORCH_MAGIC = "\u008a\nl\u00fc\u009cF\u00f9 j\u00a8P\u0019";

  /** What it is and, if it cannot be read, what to do. */
  final String description;

  Content(String description) {
    this.description = description;
  }

  /** Opens a regular file, through any links. */
  static FileChannel open(Path file) throws IOException {
    checkLink(file);
    // Opening a pipe would block, and a pipe has no size to check a header against.
    if (Files.exists(file) && !Files.isRegularFile(file)) {
      throw FileErrors.at(file, "not a regular file");
    }
    return FileChannel.open(file);
  }

  /** Fails for a symbolic link that leads to nothing. */
  static void checkLink(Path path) throws IOException {
    if (!Files.isSymbolicLink(path)) {
      return;
    }
    try {
      var unused = path.toRealPath();
    } catch (AccessDeniedException e) {
      throw e;
    } catch (IOException e) {
      throw FileErrors.at(
          path,
          "a symbolic link to "
              + Text.quote(Files.readSymbolicLink(path).toString())
              + (e instanceof NoSuchFileException
                  ? ", which does not exist: download the file again, or remove the link"
                  : ", which cannot be followed, as in a loop of links: mend or remove the link"));
    }
  }

  /** The format in which to read a file: the expected one or, with none, any that we can read. */
  static Content formatOf(Path file, FileChannel channel, @Nullable Content expected)
      throws IOException {
    Content content = expected == null ? of(file, channel) : of(channel);
    if (expected != null && content == OTHER) {
      // Its reader says what is wrong.
      return expected;
    }
    if (!List.of(SAFETENSORS, NPY, NPZ, INDEX).contains(content)) {
      throw new IOException(content.description);
    }
    // Or an upload that is stored as x.safetensors could have its neighbours read.
    if (expected == null
        && content == INDEX
        && !file.toString().toLowerCase(Locale.ROOT).endsWith(".json")) {
      throw new IOException(
          content.description + ", which names other files: to follow it, end its name in .json");
    }
    if (expected != null && content != expected) {
      throw new IOException(content.description + ", where the format " + expected + " is needed");
    }
    return content;
  }

  /** The name counts only if the bytes say nothing: that format's reader then names the damage. */
  static Content of(Path path, FileChannel file) throws IOException {
    Content content = of(file);
    if (content != OTHER) {
      return content;
    }
    String name = String.valueOf(path.getFileName()).toLowerCase(Locale.ROOT);
    for (Content named : List.of(SAFETENSORS, NPY, NPZ)) {
      if (name.endsWith("." + named.name().toLowerCase(Locale.ROOT))) {
        return named;
      }
    }
    return name.contains("safetensors") && INDEX_NAME.matcher(name).find() ? INDEX : OTHER;
  }

  static Content of(FileChannel file) throws IOException {
    String start =
        new String(ByteSource.of(file, 0, SAMPLE_BYTES).readNBytes(SAMPLE_BYTES), ISO_8859_1);
    // First, since a header's length can look like any magic number.
    if (SAFETENSORS_START.matcher(start).lookingAt()) {
      return SAFETENSORS;
    }
    if (start.startsWith(NpyHeader.MAGIC)) {
      return NPY;
    }
    if (start.startsWith("PK\3\4") || start.startsWith("PK\5\6")) {
      return ofArchive(file, start);
    }
    if (start.startsWith("GGUF")) {
      return GGUF;
    }
    if (LFS_START.matcher(start).lookingAt()) {
      return LFS_POINTER;
    }
    if (PICKLE_START.matcher(start).lookingAt()) {
      return start.contains(OLD_PYTORCH_MAGIC) ? PYTORCH : PICKLE;
    }
    return ShardIndex.isIn(file) ? INDEX : OTHER;
  }

  private static Content ofArchive(FileChannel file, String start) {
    List<String> names;
    try {
      names = ZipDirectory.read(file).stream().map(ZipMember::name).toList();
    } catch (IOException damaged) {
      // The first member's name is near the start.
      return start.contains("/data.pkl") ? PYTORCH : start.contains(NpyHeader.SUFFIX) ? NPZ : OTHER;
    }
    if (names.isEmpty() || names.stream().anyMatch(NpyHeader::hasSuffix)) {
      return NPZ;
    }
    return names.stream().anyMatch(name -> name.endsWith("data.pkl")) ? PYTORCH : OTHER;
  }
}
