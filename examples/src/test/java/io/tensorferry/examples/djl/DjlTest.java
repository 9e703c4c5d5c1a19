package io.tensorferry.examples.djl;

import static io.tensorferry.examples.djl.NdArrays.toArray;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.util.Utils;
import akka.actor.testkit.typed.javadsl.ActorTestKit;
import com.sun.management.ThreadMXBean;
import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.actors.testkit.ChannelPair;
import io.tensorferry.actors.testkit.LeakCheck;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.concurrent.CompletionStage;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

class DjlTest {
  private static ActorTestKit kit;

  private final TensorPool pool = Tensorferry.get(kit.system()).pool();
  private final LeakCheck leaks = LeakCheck.start(kit.system());
  private final NDManager base = NDManager.newBaseManager(Device.cpu(), "PyTorch");

  @BeforeAll
  static void startOffline() {
    // Before the engine loads: online, DJL reports its use and downloads what it lacks.
    System.setProperty("ai.djl.offline", "true");
    assertThat(Utils.isOfflineMode()).as("DJL is offline: unset DJL_OFFLINE").isTrue();
    assumeTrue(
        DjlTest.class.getResource("/native/lib/pytorch.properties") != null,
        "needs pytorch-native-cpu, which the build adds on Linux x86-64 only");
    kit = ActorTestKit.create();
  }

  @AfterAll
  static void terminate() {
    if (kit != null) {
      kit.shutdownTestKit();
    }
  }

  @AfterEach
  void nothingHasLeaked() {
    base.close();
    leaks.close();
  }

  static CompletionStage<Outcome> reply(
      TensorMessage request, AsyncChannel channel, NDManager base) {
    NDManager manager = base.newSubManager();
    try (request) {
      NDArray x = toArray(request.tensor("x"), manager);
      NDArray gram = x.matMul(x.transpose());
      Tensor result = NdArrays.toTensor(gram, manager::close);
      return channel.send(TensorMessage.of("gram", result)).result();
    } catch (RuntimeException e) {
      manager.close();
      throw e;
    }
  }

  @Test
  void aReceivedTensorIsComputedOnAndTheResultIsSentBack() throws Exception {
    try (var pair = ChannelPair.openAsync(kit.system())) {
      pair.client().send(TensorMessage.of("x", pool.copyOf(new float[] {1, 2, 3, 4, 5, 6}, 2, 3)));
      TensorMessage request = pair.server().receive().get(60, SECONDS).orElseThrow();
      reply(request, pair.server(), base).toCompletableFuture().get(60, SECONDS);

      try (TensorMessage reply = pair.client().receive().get(60, SECONDS).orElseThrow()) {
        assertThat(reply.tensor("gram").shape()).containsExactly(2, 2);
        assertThat(reply.tensor("gram").toFloatArray()).containsExactly(14, 32, 32, 77);
      }
      kit.createTestProbe()
          .awaitAssert(Duration.ofSeconds(60), () -> assertThat(pool.bytesInUse()).isZero());
    }
  }

  @Test
  void anArraySharesItsTensorsMemoryAndHoldsItUntilTheManagerCloses() {
    try (Tensor parent = pool.copyOf(new float[] {1, 2, 3, 4}, 2, 2);
        Tensor row = parent.slice(1, 1)) {
      NDArray array = toArray(row, base);
      row.floats().put(0, 30);
      assertThat(array.toFloatArray()).containsExactly(30, 4);
      array.muli(2);
      assertThat(parent.toFloatArray()).containsExactly(1, 2, 60, 8);
    }
    assertThat(pool.bytesInUse()).isPositive();
  }

  @Test
  void aTensorSharesItsArraysMemoryUnlessThatIsNotRowMajor() {
    NDArray array = base.arange(4f).reshape(2, 2);
    try (Tensor same = toTensor(array);
        Tensor transposed = toTensor(array.transpose())) {
      array.addi(10);
      assertThat(same.toFloatArray()).containsExactly(10, 11, 12, 13);
      same.floats().put(0, -1);
      assertThat(array.getFloat(0, 0)).isEqualTo(-1);
      assertThat(transposed.toFloatArray()).containsExactly(0, 2, 1, 3);
    }
  }

  @Test
  void neitherDirectionPutsTheElementsOnTheHeap() {
    try (Tensor tensor = toTensor(base.ones(new Shape(4 << 20)))) {
      Runnable thereAndBack = () -> toTensor(toArray(tensor, base).mul(2)).close();
      thereAndBack.run(); // Loads classes.
      assertThat(heapBytes(thereAndBack)).isLessThan(tensor.byteSize() / 100);
      assertThat(heapBytes(() -> toArray(tensor, base).toByteBuffer()))
          .as("DJL's usual way, which shows that a copy would be seen")
          .isGreaterThanOrEqualTo(tensor.byteSize());
    }
  }

  @Test
  void everyListedTypeKeepsItsValuesAndShape() {
    NdArrays.TYPES.forEach(
        (dtype, type) -> {
          for (Shape shape : new Shape[] {new Shape(), new Shape(0, 3), new Shape(2, 3)}) {
            try (Tensor tensor = toTensor(base.ones(shape).toType(type, true))) {
              assertThat(tensor.dtype()).isEqualTo(dtype);
              NDArray back = toArray(tensor, base);
              assertThat(back.getShape()).isEqualTo(shape);
              assertThat(back.toType(DataType.FLOAT32, true).sum().getFloat())
                  .isEqualTo(shape.size());
            }
          }
        });
  }

  @Test
  void readOnlyMemoryAndOtherTypesAreRefused() {
    try (Tensor readOnly = Tensor.wrap(ByteBuffer.allocateDirect(1).asReadOnlyBuffer(), DType.U8);
        Tensor packed = pool.allocate(DType.F4, 2)) {
      assertThatThrownBy(() -> toArray(readOnly, base)).hasMessageContaining("read-only");
      assertThatThrownBy(() -> toArray(packed, base)).hasMessageContaining("F4");
    }
  }

  /** For an array that stays open until the test's end. */
  private static Tensor toTensor(NDArray array) {
    return NdArrays.toTensor(array, () -> {});
  }

  private static long heapBytes(Runnable work) {
    ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    long before = threads.getCurrentThreadAllocatedBytes();
    work.run();
    return threads.getCurrentThreadAllocatedBytes() - before;
  }
}
