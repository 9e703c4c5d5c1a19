package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DELIVERED;
import static io.tensorferry.tests.channel.Rig.LARGE;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Messages of every kind arrive whole and in order. */
interface MessageContract extends OnRig {
  int MAX_INLINE_BYTES = 8168;

  @Test
  default void sizesAroundTheInlineLimitAndChunkBoundaries() {
    Link link = rig().open();
    long[] sizes =
        LongStream.of(1, 4096, MAX_INLINE_BYTES, 8192, 1 << 17, 1 << 20, 2 << 20)
            .flatMap(size -> LongStream.of(size - 1, size, size + 1))
            .toArray();
    for (int i = 0; i < sizes.length; i++) {
      link.client().send(i, sizes[i]);
    }
    for (int i = 0; i < sizes.length; i++) {
      link.server().receive(i, sizes[i]);
    }
    assertThat(link.client().outcomes(sizes.length).values()).containsOnly(DELIVERED);
    assertThat(link.client().inspect().pairs().get(0).bytesSent())
        .isEqualTo(LongStream.of(sizes).filter(size -> size > MAX_INLINE_BYTES).sum());
  }

  @Test
  default void everyDtypeKeepsItsShapeAndIsAligned() {
    Link link = rig().open();
    for (long rows : new long[] {0, 1, 3, 1001}) {
      TensorMessage.Builder builder = TensorMessage.builder();
      for (DType dtype : DType.values()) {
        builder.add(dtype.name(), rig().ferry.allocate(dtype, rows, 1, 4));
      }
      expectUnchanged(link, builder.build());
    }
  }

  @Test
  default void scalarsEmptyTensorsAndEmptyMessages() {
    Link link = rig().open();
    expectUnchanged(link, TensorMessage.of("scalar", rig().ferry.allocate(DType.F64)));
    expectUnchanged(
        link, TensorMessage.of("empty", rig().ferry.allocate(DType.F32, 5, 0, 1L << 40)));
    expectUnchanged(link, TensorMessage.builder().build());
    expectUnchanged(link, TensorMessage.builder().metadata("only", "metadata").build());
    expectUnchanged(link, rig().buffers(0, LARGE, 0, 0, 1, 0));
  }

  @Test
  default void namesAndMetadataStayText() {
    Link link = rig().open();
    TensorMessage.Builder builder = TensorMessage.builder();
    for (String text : List.of("重み", "größe", "🚢", "", "a\0b\n", "../x", "long".repeat(10_000))) {
      builder.add(text, rig().ferry.allocate(DType.I16, 3)).metadata(text, text + "é");
    }
    expectUnchanged(link, builder.build());
  }

  @Test
  default void messagesThatDifferOnlyInTheirDescriptionAreNotConfused() {
    Link link = rig().open();
    for (String variant : List.of("a U8 x", "a U8 x", "b U8 x", "b I8 x", "b I8 y", "a U8 x")) {
      String[] parts = variant.split(" ");
      expectUnchanged(
          link,
          TensorMessage.builder()
              .add(parts[0], rig().ferry.allocate(DType.valueOf(parts[1]), 8))
              .metadata("key", parts[2])
              .build());
    }
  }

  @Test
  default void tinyAndLargeTensorsMix() {
    Link link = rig().open();
    SplittableRandom random = new SplittableRandom(1);
    expectUnchanged(
        link,
        rig()
            .buffers(
                LongStream.range(0, rig().scaled(2000, 300))
                    .map(
                        i ->
                            random.nextInt(4) == 0
                                ? random.nextInt(4000, 40_000)
                                : random.nextInt(70))
                    .toArray()));
    expectUnchanged(link, rig().buffers(1, 3 << 20, 3, 4095, 4096, 7, 1 << 20, 1));
  }

  @Test
  default void readOnlyMemoryCanBeSent() {
    Link link = rig().open();
    for (int bytes : new int[] {SMALL, LARGE}) {
      ByteBuffer buffer = ByteBuffer.allocateDirect(bytes);
      Patterns.fill(Tensor.wrap(buffer, DType.U8, bytes), 5).close();
      link.client()
          .tell(
              Channel.send(
                  TensorMessage.of("t0", Tensor.wrap(buffer.asReadOnlyBuffer(), DType.U8, bytes))));
      link.server().receive(5, bytes);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {SMALL, LARGE, 1 << 20})
  default void aTensorWithTwoNamesTravelsOnceAndStaysTiedWhenSentOn(int bytes) {
    Link link = rig().open();
    link.client().tell(Channel.send(tied(bytes)));
    link.server().tell(Channel.send(link.server().take(Received.class).message()));
    Tensor head;
    try (TensorMessage back = link.client().take(Received.class).message()) {
      assertThat(back.tensors().keySet()).containsExactly("embed", "head", "bias");
      assertThat(back.metadata()).isEqualTo(Map.of("step", "1"));
      assertThat(back.byteSize()).isEqualTo(2L * bytes + 1);
      Patterns.check(back.tensor("head"), 7);
      Patterns.check(back.tensor("bias"), 8);
      Patterns.fill(back.tensor("embed"), 9);
      head = back.tensor("head").share();
    }
    try (head) {
      Patterns.check(head, 9);
    }
    assertThat(link.server().inspect().bytesReceived()).isEqualTo(bytes + 1L);
  }

  @Test
  default void aTensorWithTwoNamesFillsBothOfTheReceiversOwn() {
    Link link = rig().open("", "receive-mode = posted");
    TensorMessage.Builder own = TensorMessage.builder();
    Map.of("embed", LARGE, "head", LARGE, "bias", 1)
        .forEach((name, bytes) -> own.add(name, rig().ferry.allocate(DType.U8, bytes)));
    link.server().tell(Channel.post(own.build()));
    link.client().tell(Channel.send(tied(LARGE)));
    try (TensorMessage arrived = link.server().take(Received.class).message()) {
      Patterns.check(arrived.tensor("embed"), 7);
      Patterns.check(arrived.tensor("head"), 7);
    }
  }

  @Test
  default void tiesAreFoundAmongManyTensorsAndOnlyBetweenEqualOnes() {
    Link link = rig().open();
    TensorMessage.Builder builder = TensorMessage.builder();
    try (TensorMessage layers = rig().message(1, LongStream.range(8, 48).toArray())) {
      layers.tensors().forEach((name, tensor) -> builder.add(name, tensor.share()));
      builder
          .add("tied", layers.tensor("t0").share())
          .add("view", layers.tensor("t0").reshape(2, 4));
    }
    link.client().tell(Channel.send(builder.build()));
    try (TensorMessage arrived = link.server().take(Received.class).message()) {
      assertThat(arrived.tensor("view").bytes()).isEqualTo(arrived.tensor("t0").bytes());
      Patterns.fill(arrived.tensor("t0"), 9);
      Patterns.check(arrived.tensor("tied"), 9);
      assertThat(arrived.tensor("view").bytes()).isNotEqualTo(arrived.tensor("t0").bytes());
    }
  }

  @Test
  default void tiesGiveWayToThePeersLimitOnMetadata() {
    Link link = rig().open("", "max-metadata-entries = 1");
    link.client().tell(Channel.send(tied(SMALL)));
    try (TensorMessage arrived = link.server().take(Received.class).message()) {
      Patterns.fill(arrived.tensor("embed"), 9);
      Patterns.check(arrived.tensor("head"), 7);
    }
  }

  @Test
  default void bothEndsSendAtOnce() {
    Link link = rig().open();
    int count = rig().scaled(1000, 60);
    long[] sizes = {SMALL, LARGE, 0, 8000, 9000};
    for (int i = 0; i < count; i++) {
      link.client().send(i, sizes[i % sizes.length]);
      link.server().send(count + i, sizes[i % sizes.length]);
    }
    for (int i = 0; i < count; i++) {
      link.server().receive(i, sizes[i % sizes.length]);
      link.client().receive(count + i, sizes[i % sizes.length]);
    }
    assertThat(link.client().outcomes(count).values()).containsOnly(DELIVERED);
    assertThat(link.server().outcomes(count).values()).containsOnly(DELIVERED);
  }

  /** Soft-RoCE's largest message is 8 MiB. */
  @ParameterizedTest
  @ValueSource(strings = {"chunk-size = 1MiB", "chunk-size = 64MiB"})
  default void aTensorAboveTheDevicesLargestMessage(String chunkSize) {
    expectUnchanged(rig().open(chunkSize, chunkSize), rig().buffers((17 << 20) + 1));
  }

  @Test
  default void theSmallestQueuesAndWindowStillCarryEverything() {
    String tight = Rig.TINY_CHUNKS + ", control-depth = 4, window = 1, budget = 1";
    Link link = rig().open(tight, tight);
    for (int i = 0; i < 20; i++) {
      link.client().send(i, i * 1000L);
      link.server().send(i, i * 1000L);
    }
    for (int i = 0; i < 20; i++) {
      link.server().receive(i, i * 1000L);
      link.client().receive(i, i * 1000L);
    }
  }

  private TensorMessage tied(int bytes) {
    Tensor weight = Patterns.fill(rig().ferry.allocate(DType.U8, bytes), 7);
    return TensorMessage.builder()
        .add("embed", weight)
        .add("head", weight.share())
        .add("bias", Patterns.fill(rig().ferry.allocate(DType.U8, 1), 8))
        .metadata("step", "1")
        .build();
  }

  private static void expectUnchanged(Link link, TensorMessage message) {
    var specs = specs(message);
    link.client().tell(Channel.send(Patterns.fill(message, 3)));
    try (TensorMessage arrived = link.server().take(Received.class).message()) {
      assertThat(specs(arrived)).isEqualTo(specs);
      assertThat(arrived.metadata()).containsExactlyEntriesOf(message.metadata());
      Patterns.check(arrived, 3);
      for (Tensor tensor : arrived.tensors().values()) {
        if (tensor.byteSize() > 0) {
          assertThat(
                  tensor.bytes().alignmentOffset(0, Math.max(1, tensor.dtype().bits() / Byte.SIZE)))
              .isZero();
        }
      }
    }
  }

  private static List<Map.Entry<String, TensorSpec>> specs(TensorMessage message) {
    return message.tensors().entrySet().stream()
        .map(entry -> Map.entry(entry.getKey(), entry.getValue().spec()))
        .toList();
  }
}
