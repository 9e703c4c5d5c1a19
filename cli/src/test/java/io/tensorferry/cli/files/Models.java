package io.tensorferry.cli.files;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;

/** Small files for the tests. */
final class Models {
  private Models() {}

  /** A safetensors file with one tensor of these bytes. */
  static byte[] of(String data) {
    String header =
        "{\"t\":{\"dtype\":\"U8\",\"shape\":[%1$d],\"data_offsets\":[0,%1$d]}}"
            .formatted(data.length());
    byte[] rest = (header + data).getBytes(StandardCharsets.US_ASCII);
    return ByteBuffer.allocate(8 + rest.length)
        .order(ByteOrder.LITTLE_ENDIAN)
        .putLong(header.length())
        .put(rest)
        .array();
  }
}
