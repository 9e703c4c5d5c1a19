package io.tensorferry.protocol.internal;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.Map;
import java.util.TreeMap;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class DescriptorCodecTest {
  private static final String EXAMPLE =
      "01000000 0100 77 0c 02 0200000000000000 0300000000000000 01000000 01000000 6b 01000000 76";

  @Test
  void theFormatIsAsDocumented() {
    assertThat(DescriptorCodec.encode(descriptor("w", Map.of("k", "v")))).isEqualTo(hex(EXAMPLE));
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "größe/重み", "😀", "a\0b\n", "�"})
  void anyUnicodeSurvives(String text) {
    Descriptor sent = descriptor(text, Map.of(text, text));
    byte[] bytes = DescriptorCodec.encode(sent);
    assertThat(bytes).hasSize(sent.encodedBytes());
    assertThat(decode(bytes).isSameAs(sent)).isTrue();
  }

  @Test
  void bytesFromALaterReleaseAreIgnored() {
    assertThat(decode(hex(EXAMPLE + "ffff")).metadata()).isEqualTo(Map.of("k", "v"));
  }

  @ParameterizedTest
  @CsvSource({
    "ffffffff, above the limit",
    "00000100 00, truncated",
    "01000000 0100 ff 0c 00 00000000, not UTF-8",
    "01000000 0000 63 00 00000000, unknown dtype 99",
    "02000000 0000 0c 00 0000 0c 00 00000000, appears twice",
    "01000000 0000 0c 01 ffffffffffffffff 00000000, negative",
    "00000000 02000000 0000000000000000 0000000000000000, twice"
  })
  void badDescriptorsAreRefused(String bytes, String cause) {
    assertThatThrownBy(() -> decode(hex(bytes)))
        .isInstanceOf(ProtocolException.class)
        .hasMessageContaining(cause);
  }

  @Test
  void everyTruncationIsRefused() {
    byte[] whole = hex(EXAMPLE);
    for (int length = 0; length < whole.length; length++) {
      byte[] cut = Arrays.copyOf(whole, length);
      assertThatThrownBy(() -> decode(cut)).isInstanceOf(ProtocolException.class);
    }
  }

  @Test
  void textThatWouldNotSurviveIsRefusedAtTheSender() {
    assertThatThrownBy(() -> descriptor("\ud83d", Map.of()))
        .hasMessageContaining("half a surrogate pair");
    assertThatThrownBy(() -> descriptor("x".repeat(65_536), Map.of()))
        .hasMessageContaining("65535 bytes");
    assertThatThrownBy(() -> descriptor("w", Map.of("k", "v".repeat(16 << 20))))
        .hasMessageContaining("split it");
  }

  @Test
  void metadataInAnotherOrderIsAnotherDescriptor() {
    TreeMap<String, String> entries = new TreeMap<>(Map.of("a", "1", "b", "2"));
    assertThat(descriptor("w", entries).isSameAs(descriptor("w", entries.descendingMap())))
        .isFalse();
  }

  private static Descriptor descriptor(String name, Map<String, String> metadata) {
    return new Descriptor(
        new String[] {name}, new TensorSpec[] {TensorSpec.of(DType.F32, 2, 3)}, metadata);
  }

  private static Descriptor decode(byte[] bytes) {
    return DescriptorCodec.decode(bytes, bytes.length);
  }

  static byte[] hex(String text) {
    return HexFormat.of().parseHex(text.replace(" ", ""));
  }
}
