package io.tensorferry.protocol.internal;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.MessageLimits.Kind;
import java.io.IOException;
import java.io.StringWriter;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * All the names of a message whose tensors travel once, each under its first name. On the wire it
 * is a metadata entry, which lists {@code [position, name, index]} for each further name.
 * Immutable.
 */
public final class Ties {
  static final String KEY = "tensorferry.ties";

  private static final JsonFactory JSON = new JsonFactory();
  private static final String MALFORMED = "they are not a list of a position, a name and an index";

  final String text;

  /** Every name, with no metadata. */
  final Descriptor all;

  private final int[] sources;

  private Ties(String text, Descriptor all, int[] sources) {
    this.text = text;
    this.all = all;
    this.sources = sources;
  }

  /**
   * Describes what travels of a message.
   *
   * @param sources as {@link #source} gives them, so each tensor's first name has the next number
   */
  public static Descriptor travelling(Descriptor message, int[] sources) {
    List<String> names = new ArrayList<>();
    List<TensorSpec> specs = new ArrayList<>();
    StringWriter text = new StringWriter();
    try (JsonGenerator out = JSON.createGenerator(text)) {
      out.writeStartArray();
      for (int i = 0; i < sources.length; i++) {
        if (sources[i] == names.size()) {
          names.add(message.name(i));
          specs.add(message.spec(i));
        } else {
          out.writeStartArray();
          out.writeNumber(i);
          out.writeString(message.name(i));
          out.writeNumber(sources[i]);
          out.writeEndArray();
        }
      }
      out.writeEndArray();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return new Descriptor(
        names.toArray(new String[0]),
        specs.toArray(new TensorSpec[0]),
        message.metadata(),
        new Ties(text.toString(), message.withMetadata(Map.of()), sources),
        false);
  }

  /** Checks a peer's ties for the tensors that travel. The limits count every name. */
  static Ties read(String text, String[] names, TensorSpec[] specs, MessageLimits limits) {
    List<Tie> ties = parse(text, names.length, limits);
    int[] sources = new int[names.length + ties.size()];
    String[] allNames = new String[sources.length];
    TensorSpec[] allSpecs = new TensorSpec[sources.length];
    long bytes = 0;
    for (int i = 0, tied = 0; i < sources.length; i++) {
      int travelled = i - tied;
      if (tied < ties.size() && ties.get(tied).position == i) {
        Tie tie = ties.get(tied++);
        require(tie.index >= 0 && tie.index < travelled, "one names no earlier tensor");
        sources[i] = tie.index;
        allNames[i] = tie.name;
      } else {
        require(travelled < names.length, "a position is out of order");
        sources[i] = travelled;
        allNames[i] = names[travelled];
      }
      allSpecs[i] = specs[sources[i]];
      bytes += allSpecs[i].byteSize();
      Kind.PAYLOAD.enforce(bytes, limits.payloadBytes());
    }
    return new Ties(text, Descriptor.unlimited(allNames, allSpecs, Map.of()), sources);
  }

  /** How many names the message has. */
  public int count() {
    return sources.length;
  }

  /** For the name at that position, the index of its tensor among those that travel. */
  public int source(int position) {
    return sources[position];
  }

  private static List<Tie> parse(String text, int tensors, MessageLimits limits) {
    List<Tie> ties = new ArrayList<>();
    try (JsonParser in = JSON.createParser(text)) {
      next(in, JsonToken.START_ARRAY);
      while (in.nextToken() == JsonToken.START_ARRAY) {
        Kind.TENSORS.enforce(tensors + ties.size() + 1L, limits.tensors());
        int position = next(in, JsonToken.VALUE_NUMBER_INT).getIntValue();
        String name = next(in, JsonToken.VALUE_STRING).getText();
        Kind.NAME.enforce(Text.utf8Length(name), limits.nameBytes());
        ties.add(new Tie(position, name, next(in, JsonToken.VALUE_NUMBER_INT).getIntValue()));
        next(in, JsonToken.END_ARRAY);
      }
      require(in.currentToken() == JsonToken.END_ARRAY && in.nextToken() == null, MALFORMED);
    } catch (IOException e) {
      require(false, MALFORMED);
    }
    return ties;
  }

  private static JsonParser next(JsonParser in, JsonToken expected) throws IOException {
    require(in.nextToken() == expected, MALFORMED);
    return in;
  }

  private static void require(boolean holds, String problem) {
    if (!holds) {
      throw new ProtocolException("a message's ties are bad: " + problem);
    }
  }

  private record Tie(int position, String name, int index) {}
}
