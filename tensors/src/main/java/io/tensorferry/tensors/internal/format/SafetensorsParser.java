package io.tensorferry.tensors.internal.format;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Limits;
import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.LongStream;

/**
 * Parses and checks one safetensors header: a little-endian 64-bit length, then that much JSON. It
 * streams, so a false length costs no memory.
 */
public final class SafetensorsParser {
  static final String METADATA = "__metadata__";
  static final int MAX_HEADER_BYTES = 100_000_000;

  private static final String FORMAT = "safetensors";

  /** The tensors are in the order of their bytes, which run from the offset to the file's end. */
  public record Header(
      Map<String, TensorSpec> tensors, Map<String, String> metadata, long dataOffset) {}

  private record Entry(String name, TensorSpec spec, long begin, long end) {}

  private final JsonParser json;
  private final List<Entry> entries = new ArrayList<>();
  private final Map<String, String> metadata = new LinkedHashMap<>();

  private SafetensorsParser(JsonParser json) {
    this.json = json;
  }

  /** The header of a file that must be in this format. */
  public static Header parse(Path file) throws IOException {
    try (FileChannel channel = Content.open(file)) {
      var unused = Content.formatOf(file, channel, Content.SAFETENSORS);
      return parse(channel);
    } catch (IOException e) {
      throw FileErrors.at(file, e);
    }
  }

  static Header parse(FileChannel file) throws IOException {
    long fileBytes = file.size();
    long dataOffset = Long.BYTES + headerLength(file, fileBytes);
    // Our own decoder, since Jackson would guess at other encodings and let bad UTF-8 pass.
    try (JsonParser json =
        Json.FACTORY.createParser(
            new InputStreamReader(
                ByteSource.of(file, Long.BYTES, dataOffset),
                StandardCharsets.UTF_8.newDecoder()))) {
      SafetensorsParser parser = new SafetensorsParser(json);
      parser.readRoot();
      return new Header(
          parser.layOut(fileBytes - dataOffset),
          Collections.unmodifiableMap(parser.metadata),
          dataOffset);
    } catch (CharacterCodingException e) {
      throw invalid("its header is not UTF-8");
    } catch (JsonProcessingException e) {
      throw invalid("its header's JSON is bad: " + Json.problem(e));
    } catch (IllegalArgumentException e) {
      throw invalid(String.valueOf(e.getMessage()));
    }
  }

  private static long headerLength(FileChannel file, long fileBytes) throws IOException {
    byte[] start = ByteSource.of(file, 0, Long.BYTES).readNBytes(Long.BYTES);
    if (start.length < Long.BYTES) {
      throw truncated("it has only " + start.length + " bytes");
    }
    long length = ByteBuffer.wrap(start).order(ByteOrder.LITTLE_ENDIAN).getLong();
    if (length < 0 || length > MAX_HEADER_BYTES) {
      throw invalid(
          "its header claims "
              + Long.toUnsignedString(length)
              + " bytes, above the limit of "
              + MAX_HEADER_BYTES);
    }
    if (length > fileBytes - Long.BYTES) {
      throw truncated("its header needs " + length + " bytes and has " + (fileBytes - Long.BYTES));
    }
    return length;
  }

  private void readRoot() throws IOException {
    check(json.nextToken() == JsonToken.START_OBJECT, "its header is not a JSON object");
    for (String name = json.nextFieldName(); name != null; name = json.nextFieldName()) {
      if (name.equals(METADATA)) {
        readMetadata();
      } else {
        try {
          entries.add(readEntry(unicode(name)));
        } catch (IllegalArgumentException e) {
          throw invalid("tensor " + Text.quote(name) + ": " + e.getMessage());
        }
      }
    }
    check(json.nextToken() == null, "its header goes on after the JSON object");
  }

  private void readMetadata() throws IOException {
    if (json.nextToken() == JsonToken.VALUE_NULL) {
      return;
    }
    check(json.isExpectedStartObjectToken(), METADATA + " is not a JSON object");
    for (String key = json.nextFieldName(); key != null; key = json.nextFieldName()) {
      if (json.nextToken() != JsonToken.VALUE_STRING) {
        throw invalid("the " + METADATA + " value of " + Text.quote(key) + " is not a string");
      }
      metadata.put(unicode(key), unicode(json.getText()));
    }
  }

  private Entry readEntry(String name) throws IOException {
    check(json.nextToken() == JsonToken.START_OBJECT, "it is not a JSON object");
    DType dtype = null;
    long[] shape = null;
    long[] offsets = null;
    for (String field = json.nextFieldName(); field != null; field = json.nextFieldName()) {
      json.nextToken();
      switch (field) {
        case "dtype" -> dtype = readDtype();
        case "shape" -> shape = readSizes(field, Limits.MAX_RANK);
        case "data_offsets" -> offsets = readSizes(field, 2);
        default -> Json.skip(json);
      }
    }
    if (dtype == null || shape == null || offsets == null || offsets.length != 2) {
      throw new IllegalArgumentException("it needs a dtype, a shape and two data_offsets");
    }
    TensorSpec spec = TensorSpec.of(dtype, shape);
    if (offsets[1] - offsets[0] != spec.byteSize()) {
      throw new IllegalArgumentException(
          spec
              + " takes "
              + spec.byteSize()
              + " bytes, but its data_offsets are "
              + Arrays.toString(offsets));
    }
    return new Entry(name, spec, offsets[0], offsets[1]);
  }

  private DType readDtype() throws IOException {
    String name = json.getText();
    for (DType dtype : DType.values()) {
      if (dtype != DType.C128 && dtype.name().equals(name)) {
        return dtype;
      }
    }
    throw new IllegalArgumentException("its dtype " + Text.quote(name) + " is unknown");
  }

  private long[] readSizes(String field, int maxCount) throws IOException {
    LongStream.Builder sizes = LongStream.builder();
    boolean valid = json.isExpectedStartArrayToken();
    for (int count = 0; valid && json.nextToken() != JsonToken.END_ARRAY; count++) {
      valid =
          count < maxCount
              && json.hasToken(JsonToken.VALUE_NUMBER_INT)
              && json.getNumberType() != JsonParser.NumberType.BIG_INTEGER
              && json.getLongValue() >= 0;
      if (valid) {
        sizes.add(json.getLongValue());
      }
    }
    if (!valid) {
      throw new IllegalArgumentException(
          "its "
              + field
              + " is not a list of at most "
              + maxCount
              + " integers from 0 to 2^63 - 1");
    }
    return sizes.build().toArray();
  }

  private Map<String, TensorSpec> layOut(long dataBytes) throws IOException {
    entries.sort(Comparator.comparingLong(Entry::begin).thenComparingLong(Entry::end));
    Map<String, TensorSpec> tensors = new LinkedHashMap<>();
    long end = 0;
    String previous = "";
    for (Entry entry : entries) {
      if (entry.begin() < end) {
        throw invalid(
            "tensors " + Text.quote(previous) + " and " + Text.quote(entry.name()) + " overlap");
      }
      if (entry.begin() > end) {
        throw invalid(
            "it has a hole of "
                + (entry.begin() - end)
                + " bytes before tensor "
                + Text.quote(entry.name()));
      }
      tensors.put(entry.name(), entry.spec());
      end = entry.end();
      previous = entry.name();
    }
    if (end > dataBytes) {
      throw truncated("its tensors need " + end + " bytes and have " + dataBytes);
    }
    if (end < dataBytes) {
      throw invalid("it has " + (dataBytes - end) + " bytes after its last tensor");
    }
    return tensors;
  }

  // A JSON escape can spell half a surrogate pair.
  private static String unicode(String text) {
    var unused = Text.utf8Length(text);
    return text;
  }

  private static void check(boolean condition, String problem) {
    if (!condition) {
      throw new IllegalArgumentException(problem);
    }
  }

  private static IOException invalid(String problem) {
    return FileErrors.invalid(FORMAT, problem);
  }

  private static IOException truncated(String problem) {
    return FileErrors.truncated(FORMAT, problem);
  }
}
