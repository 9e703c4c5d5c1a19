package io.tensorferry.tensors.internal.format;

import com.fasterxml.jackson.core.JsonGenerator;
import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.io.StringWriter;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** Writes safetensors files, and the shards and index of a model's folder. */
public final class SafetensorsWriter {
  private SafetensorsWriter() {}

  public static void write(
      Path file, Map<String, TensorBytes> tensors, Map<String, String> metadata)
      throws IOException {
    Map<String, TensorBytes> aligned = new LinkedHashMap<>();
    tensors.entrySet().stream()
        .sorted(Comparator.comparingInt(entry -> -entry.getValue().spec().dtype().bits()))
        .forEachOrdered(entry -> aligned.put(entry.getKey(), entry.getValue()));
    ByteBuffer header = header(aligned, metadata);
    AtomicFile.replace(
        file,
        channel -> {
          TensorBytes.Sink sink = TensorBytes.into(channel);
          sink.accept(header);
          for (TensorBytes tensor : aligned.values()) {
            tensor.drain(sink);
          }
        });
  }

  public static void writeSharded(
      Path folder,
      Map<String, TensorBytes> tensors,
      Map<String, String> metadata,
      long maxShardBytes)
      throws IOException {
    // Shards cannot be replaced in one step, so a reader would see parts of two models.
    for (String name : List.of(ShardIndex.USUAL_NAME, ShardIndex.UNSHARDED_NAME)) {
      if (Files.exists(folder.resolve(name), LinkOption.NOFOLLOW_LINKS)) {
        throw FileErrors.at(folder, "it holds a model already: write to a new folder");
      }
    }
    Files.createDirectories(folder);
    List<Map<String, TensorBytes>> shards = cut(tensors, maxShardBytes);
    Map<String, String> shardOfTensor = new LinkedHashMap<>();
    List<Path> written = new ArrayList<>();
    try {
      for (Map<String, TensorBytes> shard : shards) {
        String name =
            String.format(
                Locale.ROOT, "model-%05d-of-%05d.safetensors", written.size() + 1, shards.size());
        write(folder.resolve(name), shard, metadata);
        written.add(folder.resolve(name));
        shard.keySet().forEach(tensor -> shardOfTensor.put(tensor, name));
      }
      new ShardIndex(shardOfTensor)
          .write(
              folder.resolve(ShardIndex.USUAL_NAME),
              tensors.values().stream().mapToLong(TensorBytes::byteSize).sum());
    } catch (IOException | RuntimeException e) {
      for (Path shard : written) {
        Files.deleteIfExists(shard);
      }
      throw e;
    }
  }

  private static List<Map<String, TensorBytes>> cut(
      Map<String, TensorBytes> tensors, long maxShardBytes) {
    List<Map<String, TensorBytes>> shards = new ArrayList<>();
    Map<String, TensorBytes> shard = new LinkedHashMap<>();
    long room = maxShardBytes;
    for (Map.Entry<String, TensorBytes> tensor : tensors.entrySet()) {
      if (tensor.getValue().byteSize() > room && !shard.isEmpty()) {
        shards.add(shard);
        shard = new LinkedHashMap<>();
        room = maxShardBytes;
      }
      shard.put(tensor.getKey(), tensor.getValue());
      room -= tensor.getValue().byteSize();
    }
    shards.add(shard);
    return shards;
  }

  private static ByteBuffer header(Map<String, TensorBytes> tensors, Map<String, String> metadata)
      throws IOException {
    StringWriter text = new StringWriter();
    try (JsonGenerator json = Json.FACTORY.createGenerator(text)) {
      json.writeStartObject();
      if (!metadata.isEmpty()) {
        json.writeObjectFieldStart(SafetensorsParser.METADATA);
        for (Map.Entry<String, String> entry : metadata.entrySet()) {
          json.writeStringField(entry.getKey(), entry.getValue());
        }
        json.writeEndObject();
      }
      long offset = 0;
      for (Map.Entry<String, TensorBytes> entry : tensors.entrySet()) {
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
    json.writeObjectFieldStart(name);
    json.writeStringField("dtype", spec.dtype().name());
    json.writeFieldName("shape");
    json.writeArray(spec.shape(), 0, spec.rank());
    json.writeFieldName("data_offsets");
    json.writeArray(new long[] {offset, offset + spec.byteSize()}, 0, 2);
    json.writeEndObject();
  }
}
