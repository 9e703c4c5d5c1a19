package io.tensorferry.cli.support;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.json.JsonWriteFeature;
import com.fasterxml.jackson.core.util.DefaultPrettyPrinter;
import com.fasterxml.jackson.core.util.Separators;
import java.io.IOException;

/** Prints JSON in ASCII, so that neither the locale nor a terminal changes its meaning. */
public final class JsonOutput {
  /** Writes the fields of an object. */
  public interface Fields {
    void writeTo(JsonGenerator json) throws IOException;
  }

  private static final JsonFactory FACTORY =
      JsonFactory.builder().enable(JsonWriteFeature.ESCAPE_NON_ASCII).build();
  private static final Separators SPACED =
      Separators.createDefaultInstance()
          .withObjectFieldValueSpacing(Separators.Spacing.AFTER)
          .withObjectEntrySpacing(Separators.Spacing.AFTER)
          .withArrayValueSpacing(Separators.Spacing.AFTER)
          .withObjectEmptySeparator("")
          .withArrayEmptySeparator("");

  private JsonOutput() {}

  /** One object on one line of standard output. It is never all in memory. */
  public static void print(Fields fields) throws IOException {
    JsonGenerator json = FACTORY.createGenerator(System.out);
    json.setPrettyPrinter(
        new DefaultPrettyPrinter(SPACED).withObjectIndenter(null).withArrayIndenter(null));
    json.writeStartObject();
    fields.writeTo(json);
    json.writeEndObject();
    json.flush();
    System.out.println();
  }
}
