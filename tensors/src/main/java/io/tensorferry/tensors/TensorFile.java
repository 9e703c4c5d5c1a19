package io.tensorferry.tensors;

import static java.util.Objects.requireNonNull;

import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import org.jspecify.annotations.Nullable;

/**
 * An open safetensors, {@code .npy} or {@code .npz} file, a sharded model's index, or a model's
 * folder. What it is goes by content, not by name. Opening reads and checks only the headers.
 *
 * <pre>{@code
 * try (TensorFile file = TensorFile.open(path);
 *     TensorMessage model = file.read(pool)) {
 *   ...
 * }
 * }</pre>
 *
 * <p>A file that is damaged or of another kind, such as a PyTorch checkpoint, fails with an {@link
 * IOException} that says what it is and what to do. Nothing is ever unpickled. Every method is safe
 * on any thread but may block, so keep them off the event loop. {@link Safetensors} and {@link
 * NumPy} write files.
 */
public final class TensorFile implements AutoCloseable {
  /** What was opened. Later releases may add formats. */
  public enum Format {
    SAFETENSORS,
    /** One array, named after the file less its {@code .npy}. */
    NPY,
    NPZ,
    /** A {@code model.safetensors.index.json}, with the shards that it names. */
    INDEX,
    /**
     * What its index lists or, if it has none, its tensor files. The names of a sub-folder's
     * tensors start with its path, as in {@code unet/conv.weight}.
     */
    FOLDER
  }

  private final Path path;
  private final Format format;
  private final Catalog catalog;
  private final Map<String, TensorSpec> specs = new LinkedHashMap<>();
  private volatile boolean closed;

  private TensorFile(Path path, Format format, Catalog catalog) {
    this.path = path;
    this.format = format;
    this.catalog = catalog;
    catalog.tensors.forEach((name, tensor) -> specs.put(name, tensor.spec()));
  }

  /** Opens a file or a folder, following symbolic links. The caller closes the result. */
  public static TensorFile open(Path path) throws IOException {
    return openAs(path, Files.isDirectory(path) ? Format.FOLDER : null);
  }

  /**
   * Opens only that format. Use it for a stranger's file, which as an index would name other files.
   */
  public static TensorFile open(Path path, Format format) throws IOException {
    return openAs(path, requireNonNull(format, "format"));
  }

  public Format format() {
    return format;
  }

  /** The tensors' names, dtypes and shapes, in the order in which they are stored. */
  public Map<String, TensorSpec> tensors() {
    return Collections.unmodifiableMap(specs);
  }

  /** A safetensors file's {@code __metadata__}. Of several files, the first with a key sets it. */
  public Map<String, String> metadata() {
    return Collections.unmodifiableMap(catalog.metadata);
  }

  /** The files that were opened. An index follows its shards. */
  public List<Path> files() {
    return Collections.unmodifiableList(catalog.files);
  }

  /**
   * Reads every tensor into the pool, as little-endian and row-major whatever the file has. The
   * caller closes the result, which outlives this file.
   */
  public TensorMessage read(TensorPool pool) throws IOException {
    checkOpen();
    Descriptor descriptor = describe(path, specs, metadata());
    List<Tensor> tensors = new ArrayList<>();
    try {
      for (StoredTensor tensor : catalog.tensors.values()) {
        tensors.add(tensor.read(pool));
      }
    } catch (IOException | RuntimeException e) {
      tensors.forEach(Tensor::close);
      throw e;
    }
    return new TensorMessage(descriptor, tensors.toArray(new Tensor[0]), null);
  }

  /**
   * Reads one tensor into the pool. The caller closes it.
   *
   * @throws NoSuchElementException if there is none of that name
   */
  public Tensor read(String name, TensorPool pool) throws IOException {
    checkOpen();
    StoredTensor tensor = catalog.tensors.get(name);
    if (tensor == null) {
      throw new NoSuchElementException(this + " has no tensor " + Text.quote(name));
    }
    return tensor.read(pool);
  }

  /**
   * Checks the tensors' bytes against their checksums, as reading does, but keeps none of them.
   * Only {@code .npz} files have checksums.
   */
  public void verify() throws IOException {
    checkOpen();
    for (StoredTensor tensor : catalog.tensors.values()) {
      tensor.verify();
    }
  }

  /** Closes the files. What they hold can still be listed. Closing again does nothing. */
  @Override
  public void close() {
    closed = true;
    catalog.close();
  }

  @Override
  public String toString() {
    return "TensorFile(" + Text.reason(path.toString()) + ")";
  }

  static Descriptor describe(Path path, Map<String, TensorSpec> specs, Map<String, String> metadata)
      throws IOException {
    try {
      return new Descriptor(
          specs.keySet().toArray(new String[0]),
          specs.values().toArray(new TensorSpec[0]),
          metadata);
    } catch (IllegalArgumentException e) {
      throw FileErrors.at(path, "too much for one message: " + e.getMessage());
    }
  }

  private static TensorFile openAs(Path path, @Nullable Format expected) throws IOException {
    Catalog catalog = new Catalog();
    try {
      if (expected == Format.FOLDER) {
        catalog.addFolder(path, FolderScan.of(path));
        return new TensorFile(path, Format.FOLDER, catalog);
      }
      return new TensorFile(path, catalog.addFile(path, expected, ""), catalog);
    } catch (IOException | RuntimeException e) {
      catalog.close();
      throw e;
    }
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException(this + " is closed: open it again");
    }
  }
}
