package io.tensorferry.cli.files;

import static java.util.Objects.requireNonNull;

import io.tensorferry.cli.support.Failure;
import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorFile;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * A file, read as a series of bounded messages: of a safetensors file its header and then its
 * tensors, and of any other its bytes as they are.
 */
final class SourceFile implements AutoCloseable {
  static final int MESSAGE_BYTES = 2 << 20;
  static final int MESSAGE_TENSORS = 1024;

  /** Keeps a name, and a message's names together, well within the channel's limits. */
  private static final int MAX_NAME_CHARS = 1024;

  private static final String UNNAMED = "bytes";

  private final CheckedFile item;
  private final Path path;
  private final FileChannel file;
  private Iterator<Map.Entry<String, TensorSpec>> unread;
  private Map.@Nullable Entry<String, TensorSpec> current;
  private long currentDone;
  private long offset;

  private SourceFile(CheckedFile item, FileChannel file) throws IOException {
    this.item = item;
    this.path = item.path();
    this.file = file;
    Map<String, TensorSpec> tensors = Map.of();
    if (item.kind() == FileKind.SAFETENSORS) {
      try (TensorFile listed = TensorFile.open(path, TensorFile.Format.SAFETENSORS)) {
        tensors = listed.tensors();
      }
    }
    // All of this must be about one file.
    item.checkUnchanged();
    unread = tensors.entrySet().iterator();
    long leading = size() - tensors.values().stream().mapToLong(TensorSpec::byteSize).sum();
    String name = item.kind() == FileKind.SAFETENSORS ? "header" : UNNAMED;
    current = leading == 0 ? null : Map.entry(name, TensorSpec.of(DType.U8, leading));
  }

  static SourceFile open(CheckedFile item) {
    Path path = item.path();
    try {
      // Opening a pipe that has taken its place would block.
      item.checkUnchanged();
      FileChannel file = FileChannel.open(path);
      try {
        return new SourceFile(item, file);
      } catch (IOException | RuntimeException e) {
        file.close();
        throw e;
      }
    } catch (IOException e) {
      throw failure(path, e);
    }
  }

  String name() {
    return item.name();
  }

  long size() {
    return item.size();
  }

  /** Before the first message: leaves out the bytes that the receiver has. */
  void skipTo(long start) throws IOException {
    if (start > 0) {
      offset = start;
      file.position(start);
      unread = Collections.emptyIterator();
      current =
          start == size() ? null : Map.entry(UNNAMED, TensorSpec.of(DType.U8, size() - start));
    }
  }

  /** How much of the file has been read. */
  long offset() {
    return offset;
  }

  boolean hasNext() {
    return current != null;
  }

  /** Reads the next {@code data} message, which the caller owns. */
  TensorMessage next(TensorPool pool) {
    var message = FileProtocol.message(FileProtocol.DATA).metadata("offset", Long.toString(offset));
    List<Tensor> tensors = new ArrayList<>();
    try {
      long bytes = 0;
      for (Map.Entry<String, TensorSpec> piece : nextPieces()) {
        Tensor tensor = pool.allocateUninitialized(piece.getValue());
        tensors.add(tensor);
        message.add(piece.getKey(), tensor);
        bytes += tensor.byteSize();
      }
      read(tensors.stream().map(Tensor::bytes).toArray(ByteBuffer[]::new), bytes);
      return message.build();
    } catch (IOException e) {
      tensors.forEach(Tensor::close);
      throw failure(path, e);
    } catch (RuntimeException e) {
      tensors.forEach(Tensor::close);
      throw e;
    }
  }

  /** Fails if the file was written to since it was opened: what was read may mix two versions. */
  void checkUnchanged() throws IOException {
    boolean changed = file.size() != size();
    if (!changed && Files.exists(path)) {
      BasicFileAttributes now = Files.readAttributes(path, BasicFileAttributes.class);
      // Another file under the same name has not touched the one that is open.
      changed =
          Objects.equals(now.fileKey(), item.version().key())
              && !now.lastModifiedTime().equals(item.version().modified());
    }
    if (changed) {
      throw item.changed();
    }
  }

  @Override
  public void close() throws IOException {
    file.close();
  }

  /** Either one slice, or as many whole tensors as fit. */
  private List<Map.Entry<String, TensorSpec>> nextPieces() {
    Map.Entry<String, TensorSpec> first = requireNonNull(current);
    if (needsSlices(first) || offset == 0 || currentDone > 0) {
      long length = Math.min(MESSAGE_BYTES, first.getValue().byteSize() - currentDone);
      currentDone += length;
      if (currentDone == first.getValue().byteSize()) {
        advance();
      }
      String name = first.getKey().length() > MAX_NAME_CHARS ? UNNAMED : first.getKey();
      return List.of(Map.entry(name, TensorSpec.of(DType.U8, length)));
    }
    List<Map.Entry<String, TensorSpec>> pieces = new ArrayList<>();
    long room = MESSAGE_BYTES;
    while (current != null
        && !needsSlices(current)
        && current.getValue().byteSize() <= room
        && pieces.size() < MESSAGE_TENSORS) {
      pieces.add(current);
      room -= current.getValue().byteSize();
      advance();
    }
    return pieces;
  }

  private static boolean needsSlices(Map.Entry<String, TensorSpec> tensor) {
    return tensor.getValue().byteSize() > MESSAGE_BYTES
        || tensor.getKey().length() > MAX_NAME_CHARS;
  }

  private void advance() {
    current = unread.hasNext() ? unread.next() : null;
    currentDone = 0;
  }

  private void read(ByteBuffer[] buffers, long bytes) throws IOException {
    for (long end = offset + bytes; offset < end; ) {
      long read = file.read(buffers);
      if (read < 0) {
        throw item.changed();
      }
      offset += read;
    }
  }

  private static Failure failure(Path path, IOException cause) {
    return new Failure(path + ": " + Failure.reason(cause), cause);
  }
}
