package io.tensorferry.tensors.internal.format;

import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import io.tensorferry.protocol.internal.Limits;
import io.tensorferry.protocol.internal.Text;
import java.io.CharConversionException;
import java.io.IOException;
import java.io.StringWriter;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.text.Normalizer;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.SortedSet;
import java.util.TreeSet;

/** A sharded model's index: JSON whose {@code weight_map} names the file of each tensor. */
record ShardIndex(Map<String, String> shardOfTensor) {
  static final String USUAL_NAME = "model.safetensors.index.json";
  static final String UNSHARDED_NAME = "model.safetensors";

  private static final String FORMAT = "index";
  private static final String WEIGHT_MAP = "weight_map";
  private static final int MAX_BYTES = SafetensorsParser.MAX_HEADER_BYTES;

  /** Whether the file starts as an index does. The rest may be damaged. */
  static boolean isIn(FileChannel file) throws IOException {
    try (JsonParser json = Json.FACTORY.createParser(ByteSource.of(file, 0, MAX_BYTES))) {
      // That would remember every word of a tokenizer.
      json.disable(JsonParser.Feature.STRICT_DUPLICATE_DETECTION);
      return json.nextToken() == JsonToken.START_OBJECT && findWeightMap(json);
    } catch (JsonProcessingException | CharConversionException notJson) {
      return false;
    }
  }

  static ShardIndex read(FileChannel file) throws IOException {
    if (file.size() > MAX_BYTES) {
      throw invalid("it is above the limit of " + MAX_BYTES + " bytes");
    }
    try (JsonParser json = Json.FACTORY.createParser(ByteSource.of(file, 0, MAX_BYTES))) {
      if (json.nextToken() != JsonToken.START_OBJECT || !findWeightMap(json)) {
        throw invalid("it is not a JSON object with a " + WEIGHT_MAP);
      }
      ShardIndex index = new ShardIndex(readWeightMap(json));
      if (findWeightMap(json) || json.nextToken() != null) {
        throw invalid("it goes on after the JSON object");
      }
      return index;
    } catch (JsonProcessingException e) {
      throw invalid("its JSON is bad: " + Json.problem(e));
    }
  }

  SortedSet<String> shards() {
    return new TreeSet<>(shardOfTensor.values());
  }

  /** Transformers loads an unsharded file first, and saving one leaves an old index behind. */
  boolean isSuperseded(Path file) {
    return file.endsWith(USUAL_NAME)
        && Files.isRegularFile(file.resolveSibling(UNSHARDED_NAME))
        && !shardOfTensor.containsValue(UNSHARDED_NAME)
        && !shardOfTensor.containsValue("./" + UNSHARDED_NAME);
  }

  /** Finds a shard next to the index as it was named, not next to where a link to it leads. */
  static Path locate(Path index, String shard) throws IOException {
    // macOS may have decomposed the accents of a file's name, but not those in the index.
    for (String spelling :
        List.of(
            shard,
            Normalizer.normalize(shard, Normalizer.Form.NFC),
            Normalizer.normalize(shard, Normalizer.Form.NFD))) {
      Path path = index.resolveSibling(relative(index, spelling));
      if (Files.exists(path, LinkOption.NOFOLLOW_LINKS)) {
        return path;
      }
    }
    throw FileErrors.at(
        index,
        "it names the shard " + Text.quote(shard) + ", which is missing: download or copy it");
  }

  void write(Path file, long totalBytes) throws IOException {
    StringWriter text = new StringWriter();
    try (JsonGenerator json = Json.FACTORY.createGenerator(text)) {
      json.useDefaultPrettyPrinter().writeStartObject();
      json.writeObjectFieldStart("metadata");
      json.writeNumberField("total_size", totalBytes);
      json.writeEndObject();
      json.writeObjectFieldStart(WEIGHT_MAP);
      for (Map.Entry<String, String> entry : shardOfTensor.entrySet()) {
        json.writeStringField(entry.getKey(), entry.getValue());
      }
      json.writeEndObject();
      json.writeEndObject();
    }
    ByteBuffer bytes = StandardCharsets.UTF_8.encode(text + "\n");
    AtomicFile.replace(file, channel -> TensorBytes.into(channel).accept(bytes));
  }

  private static Path relative(Path index, String shard) throws IOException {
    try {
      Path path = index.getFileSystem().getPath(shard).normalize();
      if (path.getRoot() == null && !path.startsWith("..") && !path.toString().isEmpty()) {
        return path;
      }
    } catch (InvalidPathException e) {
      throw invalid("the shard " + Text.quote(shard) + " is no file name in this locale");
    }
    throw invalid("the shard " + Text.quote(shard) + " is not in its folder");
  }

  private static boolean findWeightMap(JsonParser json) throws IOException {
    for (String key = json.nextFieldName(); key != null; key = json.nextFieldName()) {
      if (json.nextToken() == JsonToken.START_OBJECT && key.equals(WEIGHT_MAP)) {
        return true;
      }
      Json.skip(json);
    }
    return false;
  }

  private static Map<String, String> readWeightMap(JsonParser json) throws IOException {
    Map<String, String> shardOfTensor = new LinkedHashMap<>();
    Map<String, String> interned = new HashMap<>();
    for (String tensor = json.nextFieldName(); tensor != null; tensor = json.nextFieldName()) {
      if (json.nextToken() != JsonToken.VALUE_STRING) {
        throw invalid("the shard of tensor " + Text.quote(tensor) + " is not a string");
      }
      if (shardOfTensor.size() == Limits.MAX_TENSORS) {
        throw invalid("it has more than " + Limits.MAX_TENSORS + " tensors");
      }
      shardOfTensor.put(tensor, interned.computeIfAbsent(json.getText(), shard -> shard));
    }
    return shardOfTensor;
  }

  private static IOException invalid(String problem) {
    return FileErrors.invalid(FORMAT, problem);
  }
}
