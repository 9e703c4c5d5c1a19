package io.tensorferry.tensors;

import static java.util.Objects.requireNonNull;

import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.internal.format.Catalog;
import io.tensorferry.tensors.internal.format.Content;
import io.tensorferry.tensors.internal.format.FileErrors;
import io.tensorferry.tensors.internal.format.StoredTensor;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;

/**
 * An open safetensors, {@code .npy} or {@code .npz} file, a sharded model's index, or a model's
 * folder. What it is goes by content, but an index, which names other files, must also end in
 * {@code .json}. Opening reads and checks only the headers.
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
  private final Map<String, String> unreadable = new LinkedHashMap<>();
  private volatile boolean closed;

  private TensorFile(Path path, Catalog catalog) {
    this.path = path;
    this.catalog = catalog;
    Content content = catalog.format();
    format = content == null ? Format.FOLDER : Format.valueOf(content.name());
    catalog.tensors.forEach(
        (name, tensor) -> {
          if (tensor.problem() == null) {
            specs.put(name, tensor.spec());
          } else {
            unreadable.put(name, tensor.problem());
          }
        });
  }

  /** Opens a file or a folder, following symbolic links. The caller closes the result. */
  public static TensorFile open(Path path) throws IOException {
    return Files.isDirectory(path)
        ? open(path, Format.FOLDER)
        : new TensorFile(path, Catalog.ofFile(path, null));
  }

  /** Opens only that format, whatever the file's name. */
  public static TensorFile open(Path path, Format format) throws IOException {
    return new TensorFile(
        path,
        requireNonNull(format, "format") == Format.FOLDER
            ? Catalog.ofFolder(path, null)
            : Catalog.ofFile(path, Content.valueOf(format.name())));
  }

  /**
   * Opens one of a folder's {@link #variants}. Weights that lack it are taken as {@link
   * #open(Path)} takes them.
   */
  public static TensorFile openVariant(Path folder, String variant) throws IOException {
    requireNonNull(variant, "variant");
    if (Files.isRegularFile(folder)) {
      throw FileErrors.at(folder, "a file has no variants: name its folder, or no variant");
    }
    return new TensorFile(folder, Catalog.ofFolder(folder, variant));
  }

  public Format format() {
    return format;
  }

  /** The tensors' names, dtypes and shapes, in the order in which they are stored. */
  public Map<String, TensorSpec> tensors() {
    return Collections.unmodifiableMap(specs);
  }

  /**
   * The NumPy arrays that no tensor can hold, such as those of strings, each with one line on what
   * it is and what to do. They are not among the {@link #tensors}, and reading one fails.
   */
  public Map<String, String> unreadable() {
    return Collections.unmodifiableMap(unreadable);
  }

  /**
   * A folder's other versions of its weights, sorted: {@code fp16} if it has a {@code
   * model.fp16.safetensors}. Unless {@linkplain #openVariant one is chosen}, each set of weights
   * gives its plain files or, if it has none, its only variant.
   */
  public List<String> variants() {
    return Collections.unmodifiableList(catalog.variants);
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
   *
   * @throws IOException also if an array is {@link #unreadable}: read the others by name then
   */
  public TensorMessage read(TensorPool pool) throws IOException {
    checkOpen();
    for (Map.Entry<String, StoredTensor> tensor : catalog.tensors.entrySet()) {
      tensor.getValue().checkReadable(tensor.getKey());
    }
    List<Tensor> tensors = new ArrayList<>();
    try {
      for (StoredTensor tensor : catalog.tensors.values()) {
        tensors.add(load(tensor, pool));
      }
    } catch (IOException | RuntimeException e) {
      tensors.forEach(Tensor::close);
      throw e;
    }
    return TensorMessage.labelled(describe(specs, metadata()), tensors.toArray(new Tensor[0]));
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
    tensor.checkReadable(name);
    return load(tensor, pool);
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

  static Descriptor describe(Map<String, TensorSpec> specs, Map<String, String> metadata) {
    return Descriptor.unlimited(
        specs.keySet().toArray(new String[0]), specs.values().toArray(new TensorSpec[0]), metadata);
  }

  private static Tensor load(StoredTensor stored, TensorPool pool) throws IOException {
    try (Tensor tensor = pool.allocateUninitialized(stored.spec())) {
      if (tensor.device().isHost()) {
        stored.readInto(tensor.extent);
      } else {
        try (Tensor onHost = load(stored, pool.on(TensorDevice.host()))) {
          onHost.copyTo(tensor).await();
        }
      }
      return tensor.share();
    }
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException(this + " is closed: open it again");
    }
  }
}
