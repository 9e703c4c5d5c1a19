package io.tensorferry.tensors;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.core.JsonGenerator;
import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.io.StringWriter;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFileAttributeView;
import java.util.Collection;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.UUID;

/** Writes a safetensors file under a temporary name, and renames it once it is on disk. */
final class SafetensorsWriter {
  private SafetensorsWriter() {}

  static void write(Path file, TensorMessage message) throws IOException {
    // Our own handles, so that the memory is not reused if another thread closes the message.
    Map<String, Tensor> tensors = new LinkedHashMap<>();
    try {
      message.tensors().entrySet().stream()
          .sorted(Comparator.comparingInt(entry -> -entry.getValue().dtype().bits()))
          .forEachOrdered(entry -> tensors.put(entry.getKey(), entry.getValue().share()));
      replace(file, header(tensors, message.metadata()), tensors.values());
    } finally {
      tensors.values().forEach(Tensor::close);
    }
  }

  private static void replace(Path file, ByteBuffer header, Collection<Tensor> tensors)
      throws IOException {
    if (Files.exists(file) && !Files.isRegularFile(file)) {
      throw new IOException(Text.reason(file.toString()) + ": not a regular file");
    }
    Path temporary =
        file.toAbsolutePath().resolveSibling(".safetensors-" + UUID.randomUUID() + ".part");
    try {
      try (FileChannel channel =
          FileChannel.open(temporary, StandardOpenOption.CREATE_NEW, StandardOpenOption.WRITE)) {
        keepPermissions(file, temporary);
        writeAll(channel, header);
        for (Tensor tensor : tensors) {
          writeAll(channel, tensor);
        }
        channel.force(true);
      }
      Files.move(temporary, file, StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(temporary);
    }
    try (FileChannel directory = FileChannel.open(requireNonNull(temporary.getParent()))) {
      directory.force(true);
    } catch (IOException unsupported) {
      // Not every system can sync a directory, and the file is in place.
    }
  }

  private static void keepPermissions(Path replaced, Path temporary) throws IOException {
    var view = Files.getFileAttributeView(temporary, PosixFileAttributeView.class);
    if (view != null && Files.exists(replaced)) {
      view.setPermissions(Files.getPosixFilePermissions(replaced));
    }
  }

  private static void writeAll(FileChannel channel, Tensor tensor) throws IOException {
    long runBytes = tensor.extent.runBytes();
    for (long done = 0; done < tensor.byteSize(); ) {
      int length = (int) Math.min(Safetensors.IO_BYTES, runBytes - done % runBytes);
      writeAll(channel, tensor.bytes(done, length));
      done += length;
    }
  }

  private static void writeAll(FileChannel channel, ByteBuffer bytes) throws IOException {
    while (bytes.hasRemaining()) {
      channel.write(bytes);
    }
  }

  private static ByteBuffer header(Map<String, Tensor> tensors, Map<String, String> metadata)
      throws IOException {
    StringWriter text = new StringWriter();
    try (JsonGenerator json = SafetensorsParser.JSON.createGenerator(text)) {
      json.writeStartObject();
      if (!metadata.isEmpty()) {
        json.writeObjectFieldStart(SafetensorsParser.METADATA);
        for (Map.Entry<String, String> entry : metadata.entrySet()) {
          json.writeStringField(readable(entry.getKey()), entry.getValue());
        }
        json.writeEndObject();
      }
      long offset = 0;
      for (Map.Entry<String, Tensor> entry : tensors.entrySet()) {
        writeEntry(json, entry.getKey(), entry.getValue().spec(), offset);
        offset += entry.getValue().byteSize();
      }
      json.writeEndObject();
    }
    byte[] bytes = text.toString().getBytes(StandardCharsets.UTF_8);
    int padded = (bytes.length + Long.BYTES - 1) & -Long.BYTES;
    if (padded > SafetensorsParser.MAX_HEADER_BYTES) {
      throw new IllegalArgumentException(
          "a safetensors header of "
              + padded
              + " bytes is above the limit of "
              + SafetensorsParser.MAX_HEADER_BYTES
              + ": split the message");
    }
    ByteBuffer header = ByteBuffer.allocate(Long.BYTES + padded).order(ByteOrder.LITTLE_ENDIAN);
    header.putLong(padded).put(bytes);
    while (header.hasRemaining()) {
      header.put((byte) ' ');
    }
    return header.flip();
  }

  private static void writeEntry(JsonGenerator json, String name, TensorSpec spec, long offset)
      throws IOException {
    if (name.equals(SafetensorsParser.METADATA)) {
      throw new IllegalArgumentException(
          "safetensors reserves the name " + name + ": rename that tensor");
    }
    if (spec.dtype() == DType.C128) {
      throw new IllegalArgumentException(
          "safetensors has no C128 for tensor "
              + Text.quote(name)
              + ": store it as F64 with a last dimension of 2");
    }
    json.writeObjectFieldStart(readable(name));
    json.writeStringField("dtype", spec.dtype().name());
    json.writeFieldName("shape");
    json.writeArray(spec.shape(), 0, spec.rank());
    json.writeFieldName("data_offsets");
    json.writeArray(new long[] {offset, offset + spec.byteSize()}, 0, 2);
    json.writeEndObject();
  }

  private static String readable(String name) {
    if (name.length() > SafetensorsParser.MAX_NAME_CHARS) {
      throw new IllegalArgumentException(
          "the name "
              + Text.quote(name)
              + " is above the limit of "
              + SafetensorsParser.MAX_NAME_CHARS
              + " characters: shorten it");
    }
    return name;
  }
}
