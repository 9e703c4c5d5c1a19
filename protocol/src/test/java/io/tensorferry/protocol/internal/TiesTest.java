package io.tensorferry.protocol.internal;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import java.util.Collections;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class TiesTest {
  private static final MessageLimits ROOM_FOR_FOUR = new MessageLimits(1000, 1000, 4, 9, 3, 9);

  @Test
  void theFormatIsAsDocumented() {
    Descriptor tied = Ties.travelling(named(Map.of(), "a", "b", "c"), new int[] {0, 0, 1});
    assertThat(DescriptorCodec.encode(tied))
        .isEqualTo(encoded("[[1,\"b\",0]]", "a", "c"))
        .hasSize(tied.encodedBytes());
  }

  @Test
  void everyNameComesBackInItsPlace() {
    Descriptor tied = decode("[[1,\"x\",0], [3,\"\\\"\",1]]", ROOM_FOR_FOUR);
    assertThat(tied.payloadBytes()).isEqualTo(20);
    assertThat(tied.withEveryName().isSameAs(named(Map.of(), "a", "x", "b", "\""))).isTrue();
    assertThat(IntStream.range(0, 4).map(tied.ties()::source)).containsExactly(0, 0, 1, 1);
  }

  @Test
  void descriptorsThatDifferOnlyInTheirTiesAreNotTheSame() {
    Descriptor tied = decode("[[2,\"x\",0]]", ROOM_FOR_FOUR);
    assertThat(tied.isSameAs(decode("[[2,\"x\",0]]", ROOM_FOR_FOUR))).isTrue();
    assertThat(tied.isSameAs(decode("[[2,\"x\",1]]", ROOM_FOR_FOUR))).isFalse();
    assertThat(tied.isSameAs(named(Map.of(), "a", "b"))).isFalse();
    assertThat(named(Map.of(), "a", "b").isSameAs(tied)).isFalse();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          ''                                  | not a list
          {}                                  | not a list
          [[[[1]]]]                           | not a list
          [[1,"x"]]                           | not a list
          [[1,"x",0]] []                      | not a list
          [[1,"x",0]                          | not a list
          [[1,"x",4294967296]]                | not a list
          [[0,"x",0]]                         | no earlier
          [[1,"x",1]]                         | no earlier
          [[2,"x",2]]                         | no earlier
          [[2,"x",-1]]                        | no earlier
          [[3,"x",0]]                         | out of order
          [[2,"x",0],[2,"y",0]]               | out of order
          [[1,"b",0]]                         | appears twice
          [[1,"x",0],[2,"x",0]]               | appears twice
          [[1,"\\ud800",0]]                   | not valid Unicode
          [[1,"long",0]]                      | max-name-length
          [[1,"x",0],[2,"y",0],[3,"z",0]]     | max-tensors
          """)
  void badTiesAreRefused(String text, String cause) {
    assertThatThrownBy(() -> decode(text, ROOM_FOR_FOUR))
        .isInstanceOf(ProtocolException.class)
        .hasMessageContaining(cause);
  }

  @Test
  void everyNameCountsAgainstTheSizeOfAMessage() {
    assertThatThrownBy(() -> decode("[[1,\"x\",0]]", new MessageLimits(29, 1000, 4, 9, 3, 9)))
        .hasMessageContainingAll("30 bytes", "max-message-size");
  }

  @Test
  void aUserCannotSetTheKey() {
    assertThatThrownBy(() -> named(Map.of(Ties.KEY, "[]"), "a"))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContaining("tensorferry.ties is the channel's own");
  }

  private static Descriptor decode(String ties, MessageLimits limits) {
    byte[] bytes = encoded(ties, "a", "b");
    return DescriptorCodec.decode(bytes, bytes.length, limits);
  }

  private static byte[] encoded(String ties, String... names) {
    byte[] bytes = DescriptorCodec.encode(named(Map.of("tensorferry.TIES", ties), names));
    return new String(bytes, ISO_8859_1).replace("TIES", "ties").getBytes(ISO_8859_1);
  }

  private static Descriptor named(Map<String, String> metadata, String... names) {
    TensorSpec[] specs =
        Collections.nCopies(names.length, TensorSpec.of(DType.U8, 10)).toArray(new TensorSpec[0]);
    return new Descriptor(names, specs, metadata);
  }
}
