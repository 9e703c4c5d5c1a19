package io.tensorferry.gpu;

import static io.tensorferry.gpu.Input.require;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.msgpack.core.MessagePack;
import org.msgpack.core.MessagePackException;
import org.msgpack.core.MessageUnpacker;
import org.msgpack.jackson.dataformat.MessagePackFactory;

/** Collects the kernels from MessagePack notes, with the keys of LLVM's AMDGPUUsage. */
final class Metadata {
  private static final int MAX_DEPTH = 16;
  private static final int MAX_KEYS = 1024;
  private static final long MAX_SIZE = 0xffff_ffffL;

  /** Reuse would keep the last note alive in a thread-local. */
  private static final JsonFactory FACTORY =
      new MessagePackFactory().setReuseResourceInParser(false);

  private final List<CodeObject.Kernel> kernels = new ArrayList<>();

  /** Kinds and type names repeat for every kernel of a library; this keeps one copy of each. */
  private final Map<String, String> shared = new HashMap<>();

  private String target = "";
  private byte[] note = {};

  List<CodeObject.Kernel> kernels() {
    return List.copyOf(kernels);
  }

  /** Empty in version 3. */
  String target() {
    return target;
  }

  void add(byte[] note) throws IOException {
    this.note = note;
    try {
      checkLengths(note);
      try (JsonParser parser = FACTORY.createParser(note)) {
        parser.nextToken();
        Fields fields = fields(parser, "amdhsa.kernels", () -> kernels.add(kernel(parser)));
        target = fields.optionalText("amdhsa.target");
      }
    } catch (JsonProcessingException | MessagePackException e) {
      IOException refusal = Input.damaged("the metadata is not MessagePack");
      refusal.initCause(e);
      throw refusal;
    }
  }

  /** The parser allocates whatever length a string claims. Skipping it does not. */
  private static void checkLengths(byte[] note) throws IOException {
    try (MessageUnpacker values = MessagePack.newDefaultUnpacker(note)) {
      while (values.hasNext()) {
        switch (values.getNextFormat().getValueType()) {
          case ARRAY -> values.unpackArrayHeader();
          case MAP -> values.unpackMapHeader();
          default -> values.skipValue();
        }
      }
    }
  }

  private CodeObject.Kernel kernel(JsonParser parser) throws IOException {
    List<CodeObject.Argument> arguments = new ArrayList<>();
    Fields fields = fields(parser, ".args", () -> arguments.add(argument(parser)));
    return new Contents.Kernel(
        fields.text(".name"),
        fields.text(".symbol"),
        List.copyOf(arguments),
        fields.size(".group_segment_fixed_size"),
        fields.size(".private_segment_fixed_size"),
        fields.size(".kernarg_segment_size"),
        fields.count(".sgpr_count"),
        fields.count(".vgpr_count"),
        fields.optionalCount(".sgpr_spill_count"),
        fields.optionalCount(".vgpr_spill_count"),
        fields.count(".wavefront_size"),
        fields.count(".max_flat_workgroup_size"));
  }

  private CodeObject.Argument argument(JsonParser parser) throws IOException {
    Fields fields = fields(parser, null, () -> {});
    return new Contents.Argument(
        fields.optionalText(".name"),
        shared.computeIfAbsent(fields.optionalText(".type_name"), name -> name),
        shared.computeIfAbsent(fields.text(".value_kind"), kind -> kind),
        fields.size(".offset"),
        fields.size(".size"));
  }

  /** Reads the map that starts at the current token, and each element of one list in it. */
  private Fields fields(JsonParser parser, @Nullable String listKey, Element element)
      throws IOException {
    require(parser.currentToken() == JsonToken.START_OBJECT, "the metadata lacks a map");
    Map<String, Object> values = new HashMap<>();
    while (parser.nextToken() == JsonToken.FIELD_NAME) {
      String key = parser.currentName();
      JsonToken token = parser.nextToken();
      Object value = token;
      if (key.equals(listKey)) {
        require(token == JsonToken.START_ARRAY, "the metadata lacks a list");
        while (parser.nextToken() != JsonToken.END_ARRAY) {
          element.read();
        }
      } else if (token == JsonToken.VALUE_STRING) {
        value = text(parser);
      } else if (token == JsonToken.VALUE_NUMBER_INT) {
        value = parser.getNumberValue();
      } else {
        skip(parser);
      }
      require(
          values.put(key, value) == null && values.size() <= MAX_KEYS,
          "a map of the metadata repeats a key, or has too many");
    }
    require(parser.currentToken() == JsonToken.END_OBJECT, "a key of the metadata is not text");
    return new Fields(values);
  }

  /** The parser decodes short strings in the platform's charset, which need not be UTF-8. */
  private String text(JsonParser parser) throws IOException {
    String text = parser.getText();
    if (text.chars().allMatch(c -> c < 0x80)) {
      return text;
    }
    // It gives the offset in bytes as one in characters.
    int at = (int) parser.currentTokenLocation().getCharOffset();
    try (MessageUnpacker value = MessagePack.newDefaultUnpacker(note, at, note.length - at)) {
      return new String(value.readPayload(value.unpackRawStringHeader()), UTF_8);
    }
  }

  private static void skip(JsonParser parser) throws IOException {
    for (int depth = parser.currentToken().isStructStart() ? 1 : 0; depth > 0; ) {
      JsonToken token = parser.nextToken();
      depth += token.isStructStart() ? 1 : token.isStructEnd() ? -1 : 0;
      require(depth <= MAX_DEPTH, "the metadata is nested too deeply");
    }
  }

  private interface Element {
    void read() throws IOException;
  }

  private record Fields(Map<String, Object> values) {
    String text(String key) throws IOException {
      if (!(values.get(key) instanceof String text)) {
        throw wrong(key);
      }
      if (text.length() > ElfFile.MAX_NAME_BYTES) {
        throw ElfFile.nameTooLong();
      }
      return text;
    }

    String optionalText(String key) throws IOException {
      return values.containsKey(key) ? text(key) : "";
    }

    long size(String key) throws IOException {
      return number(key, MAX_SIZE);
    }

    int count(String key) throws IOException {
      return (int) number(key, Integer.MAX_VALUE);
    }

    int optionalCount(String key) throws IOException {
      return values.containsKey(key) ? count(key) : 0;
    }

    private long number(String key, long max) throws IOException {
      // A value above Long.MAX_VALUE comes out negative.
      if (values.get(key) instanceof Number number && Input.fits(0, number.longValue(), max)) {
        return number.longValue();
      }
      throw wrong(key);
    }

    private static IOException wrong(String key) {
      return Input.damaged("the metadata's " + Text.quote(key) + " is missing or out of range");
    }
  }
}
