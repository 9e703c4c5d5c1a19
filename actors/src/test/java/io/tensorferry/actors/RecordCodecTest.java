package io.tensorferry.actors;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class RecordCodecTest {
  private static final RecordCodec<Integer> COUNT =
      RecordCodec.ofText("count", String::valueOf, Integer::valueOf);

  private final TensorPool pool = TensorPool.create();
  private final TensorMessage plain =
      TensorMessage.builder().add("x", pool.copyOf(new int[] {7})).metadata("a", "b").build();

  @AfterEach
  void nothingHasLeaked() {
    plain.close();
    assertThat(pool.bytesInUse()).isZero();
    pool.close();
  }

  @Test
  void aRecordJoinsTheSameMemoryAndMetadata() {
    var view = plain.tensor("x").ints();
    try (TensorMessage message = COUNT.attach(42, plain)) {
      view.put(0, 8);
      assertThat(plain.isOpen()).isFalse();
      assertThat(message.tensor("x").ints().get(0)).isEqualTo(8);
      assertThat(message.metadata())
          .isEqualTo(
              Map.of("a", "b", "tensorferry.record-type", "count", "tensorferry.record", "42"));
      assertThat(COUNT.matches(message)).isTrue();
      assertThat(COUNT.read(message)).isEqualTo(42);
    }
  }

  @Test
  void bytesTravelAsPaddedBase64() {
    RecordCodec<byte[]> raw = RecordCodec.ofBytes("raw", bytes -> bytes, bytes -> bytes);
    try (TensorMessage message = raw.attach(new byte[] {-5, -1}, plain)) {
      assertThat(message.metadata()).containsEntry("tensorferry.record", "+/8=");
      assertThat(raw.read(message)).containsExactly(-5, -1);
    }
  }

  @Test
  void aMissingWrongOrBrokenRecordNamesTheFix() {
    assertThatThrownBy(() -> COUNT.read(plain))
        .isInstanceOf(RecordException.class)
        .hasMessageContaining("attach one of type \"count\"");
    assertThat(COUNT.matches(withRecord("word\n", "1"))).isFalse();
    assertThatThrownBy(() -> COUNT.read(withRecord("word\n", "1")))
        .isInstanceOf(RecordException.class)
        .hasMessageContaining("\"word\\u000a\", not \"count\": use codecs of one type name");
    assertThatThrownBy(() -> COUNT.read(withRecord("count", "one\n")))
        .isInstanceOf(RecordException.class)
        .hasMessageContaining("the same format")
        .hasMessageNotContaining("\n")
        .hasCauseInstanceOf(NumberFormatException.class);
  }

  @Test
  void aRecordThatCannotBeAttachedLeavesTheMessageWithItsOwner() {
    RecordCodec<String> nothing = RecordCodec.ofText("text", text -> null, text -> text);
    RecordCodec<String> text = RecordCodec.ofText("text", value -> value, value -> value);

    assertThatThrownBy(() -> nothing.attach("", plain)).hasMessageContaining("returned null");
    assertThatThrownBy(() -> text.attach("x".repeat(16 << 20), plain))
        .hasMessageContaining("above the limit");
    assertThat(plain.tensor("x").ints().get(0)).isEqualTo(7);
  }

  private static TensorMessage withRecord(String type, String record) {
    return TensorMessage.builder()
        .metadata("tensorferry.record-type", type)
        .metadata("tensorferry.record", record)
        .build();
  }
}
