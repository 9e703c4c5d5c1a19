import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.actors.testkit.ChannelPair;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledForJreRange;
import org.junit.jupiter.api.condition.JRE;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** NewerJdkTest compiles and runs this. */
@Timeout(120)
class SegmentTest {
  /** Netty uses shared arenas only if it starts before JNA has got native access. */
  private static final ByteBuf EARLY = ByteBufAllocator.DEFAULT.directBuffer(8).writeLong(0);

  private static final ActorTestKit KIT = ActorTestKit.create();

  @AfterAll
  static void terminate() {
    EARLY.release();
    KIT.shutdownTestKit();
  }

  @Test
  void theCallbackClosesTheArena() throws Exception {
    try (var pair = ChannelPair.openAsync(KIT.system())) {
      AsyncChannel channel = pair.client();

      Arena arena = Arena.ofShared();
      MemorySegment segment = arena.allocateFrom(JAVA_FLOAT, 1, 2, 3, 4);
      channel.send(TensorMessage.of("x", Tensor.wrap(segment, arena::close, DType.F32, 2, 2)));

      try (TensorMessage message = pair.server().receive().get().orElseThrow()) {
        assertThat(message.tensor("x").toFloatArray()).containsExactly(1, 2, 3, 4);
      }
      await(() -> assertThat(segment.scope().isAlive()).isFalse());
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"shm", "tcp"})
  void anArenaCannotCloseUnderATransferButCanAtItsAnswer(String provider) throws Exception {
    int bytes = 1_000_000; // Too many to leave before the offer is accepted.
    ChannelSettings settings = Tensorferry.get(KIT.system()).settings().withProvider(provider);
    ChannelSettings offers = settings.withReceiveMode(ReceiveMode.OFFERS);
    try (var pair = ChannelPair.openAsync(KIT.system(), settings, offers)) {
      Arena sender = Arena.ofShared();
      Arena receiver = Arena.ofShared();
      MemorySegment source = sender.allocate(bytes).fill((byte) 7);
      MemorySegment target = receiver.allocate(bytes);
      var sent = pair.client().send(TensorMessage.of("x", Tensor.wrap(source, DType.U8, bytes)));
      var offer = pair.server().nextOffer().get().orElseThrow();
      assertThatIllegalStateException().isThrownBy(sender::close);

      offer.accept(TensorMessage.of("x", Tensor.wrap(target, DType.U8, bytes)));
      assertThatIllegalStateException().isThrownBy(receiver::close);

      sent.result().thenRun(sender::close).toCompletableFuture().get(60, SECONDS);
      pair.server().receive().get().orElseThrow().close();
      assertThat(target.toArray(JAVA_BYTE)).containsOnly(7);
      receiver.close();
    }
  }

  @Test
  void theLastHandleLetsTheArenaCloseAndAStaleViewThenThrows() {
    Arena arena = Arena.ofShared();
    ByteBuffer buffer = arena.allocateFrom(JAVA_FLOAT, 1, 2, 3).asByteBuffer();
    Tensor tensor = Tensor.wrap(buffer.order(LITTLE_ENDIAN).position(4), DType.F32, 2);
    Tensor slice = tensor.slice(1, 1);
    FloatBuffer view = slice.floats();
    tensor.close();
    assertThatIllegalStateException().isThrownBy(arena::close);
    assertThat(view.get(0)).isEqualTo(3);

    slice.close();
    arena.close();
    assertThatIllegalStateException().isThrownBy(() -> view.get(0));
  }

  @Test
  void aDroppedHandleLetsGoOfItsArenaBeforeItsCallback() {
    Arena arena = Arena.ofShared();
    Tensor.wrap(arena.allocate(1), arena::close, DType.U8);
    await(
        () -> {
          System.gc();
          assertThat(arena.scope().isAlive()).isFalse();
        });
  }

  @Test
  void arenasThatNeverCloseAndReadOnlySegmentsAreWrapped() {
    for (Arena arena : List.of(Arena.global(), Arena.ofAuto())) {
      MemorySegment segment = arena.allocateFrom(JAVA_FLOAT, 1, 2).asSlice(4).asReadOnly();
      try (Tensor tensor = Tensor.wrap(segment, DType.F32);
          Tensor empty = Tensor.wrap(segment.asSlice(4), DType.F32, 0)) {
        assertThat(tensor.isWritable()).isFalse();
        assertThat(tensor.floats().get()).isEqualTo(2);
        assertThat(empty.toFloatArray()).isEmpty();
      }
    }
  }

  @Test
  void aSegmentAbove2GiBIsWrappedWhole(@TempDir Path folder) throws Exception {
    long bytes = 3L << 30;
    try (Arena arena = Arena.ofShared();
        FileChannel sparse =
            FileChannel.open(
                folder.resolve("sparse"),
                StandardOpenOption.CREATE_NEW,
                StandardOpenOption.READ,
                StandardOpenOption.WRITE)) {
      MemorySegment segment = sparse.map(FileChannel.MapMode.READ_WRITE, 0, bytes, arena);
      segment.set(JAVA_BYTE, bytes - 1, (byte) 7);
      try (Tensor tensor = Tensor.wrap(segment, DType.U8, bytes)) {
        assertThat(tensor.bytes(bytes - 1, 1).get()).isEqualTo((byte) 7);
      }
    }
  }

  @Test
  void aRefusalHoldsNoArena() {
    MemorySegment closed;
    try (Arena shared = Arena.ofShared();
        Arena confined = Arena.ofConfined()) {
      MemorySegment segment = shared.allocate(8);
      assertRefused(segment, "the segment has 8");
      assertRefused(segment.asByteBuffer().order(LITTLE_ENDIAN), "the buffer has 8");
      assertRefused(segment.asSlice(4).asByteBuffer(), "big-endian");
      assertRefused(confined.allocate(4), "Arena.ofShared()");
      assertRefused(confined.allocate(4).asByteBuffer(), "Arena.ofShared()");
      closed = segment.asSlice(4);
    }
    assertRefused(closed, "arena is closed");
    assertRefused(MemorySegment.ofArray(new float[1]), "on the heap");
    assertRefused(new float[1], "a float[] cannot be wrapped");
  }

  /** Or NettyBufferTest would show nothing new here. */
  @Test
  @EnabledForJreRange(min = JRE.JAVA_25)
  void nettysBuffersBelongToASharedArena() {
    MemorySegment segment = MemorySegment.ofBuffer(EARLY.nioBuffer());
    assertThat(segment.scope().getClass().getSimpleName()).isEqualTo("SharedSession");
  }

  private static void assertRefused(Object memory, String cause) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Tensor.wrap(memory, DType.F32, 1))
        .withMessageContaining(cause);
  }

  private static void await(Runnable assertion) {
    KIT.createTestProbe()
        .awaitAssert(
            Duration.ofSeconds(60),
            () -> {
              assertion.run();
              return true;
            });
  }
}
