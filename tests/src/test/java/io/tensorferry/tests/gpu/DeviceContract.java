package io.tensorferry.tests.gpu;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.DeviceEvent;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import io.tensorferry.tensors.internal.TensorAccess;
import io.tensorferry.tests.channel.DeviceChannelSuite;
import io.tensorferry.tests.channel.Rig;
import io.tensorferry.verbs.internal.gpu.Gpu;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What every GPU does, as seen through the public API. */
public abstract class DeviceContract {
  /** Such as {@code cuda:0}. Its runtime is ready once the subclass's set-up has run. */
  protected abstract String deviceName();

  /** Starts work on that device, as a user would. */
  protected abstract HeldWork hold();

  @Nested
  class OverShm extends DeviceChannelSuite {
    OverShm() {
      super("shm", DeviceContract.this::device, DeviceContract.this::hold);
    }
  }

  @Nested
  class OverTcp extends DeviceChannelSuite {
    OverTcp() {
      super("tcp", DeviceContract.this::device, DeviceContract.this::hold);
    }
  }

  /** Whether the runtime caches freed memory, and still reports it as the GPU's. */
  protected boolean keepsFreedMemoryMapped() {
    return false;
  }

  @Test
  void theDeviceIsListedAndDescribed() {
    TensorDevice device = device();
    assertThat(TensorDevice.gpus()).contains(device);
    assertThat(device.name()).isEqualTo(deviceName());
    assertThat(device.isHost()).isFalse();
    assertThat(device.model()).isNotBlank();
    assertThat(device.memoryBytes()).isPositive();
    assertThat(device.pciAddress().orElseThrow())
        .matches("[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\\.[0-7]");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> TensorDevice.named(deviceName().replaceAll("\\d+", "99")))
        .withMessageContaining(deviceName());
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 4099, 5_000_001})
  void bytesGoToTheDeviceAcrossItAndBack(int bytes) {
    try (TensorPool host = TensorPool.create()) {
      TensorPool pool = host.on(device());
      try (Tensor first = AnyPatterns.fill(pool.allocate(DType.U8, bytes), bytes);
          Tensor second = pool.allocate(DType.U8, bytes)) {
        assertThat(first.device()).isEqualTo(device());
        assertThat(pool.bytesInUse()).isGreaterThanOrEqualTo(2L * bytes);
        assertThat(host.bytesInUse()).isZero();
        first.copyTo(second).await();
        AnyPatterns.check(second, bytes);
      }
      assertThat(pool.bytesInUse()).isZero();
    }
  }

  @Test
  void rowsAreStackedAcrossDevicesAndCopiedToArrays() {
    int[] values = IntStream.range(0, 1_100_000).toArray();
    try (TensorPool host = TensorPool.create()) {
      TensorPool pool = host.on(device());
      try (Tensor onGpu = pool.copyOf(values);
          Tensor blocks = onGpu.blocks(2, 3, 1);
          Tensor onHost = host.copyOf(new int[] {-1});
          Tensor up = pool.stackRows(List.of(blocks, onHost));
          Tensor down = host.stackRows(List.of(onHost, blocks));
          Tensor halves = pool.copyOf(new float[] {1.5f, -2}, DType.BF16);
          Tensor empty = pool.copyOf(ByteBuffer.allocate(0), DType.U8)) {
        assertThat(Arrays.mismatch(onGpu.toIntArray(), values)).isEqualTo(-1);
        assertThat(blocks.toIntArray()).containsExactly(6, 7, 2, 3);
        assertThat(List.of(up, halves)).map(Tensor::device).containsOnly(device());
        assertThat(up.toIntArray()).containsExactly(6, 7, 2, 3, -1);
        assertThat(down.toIntArray()).containsExactly(-1, 6, 7, 2, 3);
        assertThat(halves.toFloatArray()).containsExactly(1.5f, -2);
        assertThat(empty.toByteArray()).isEmpty();
      }
      assertThat(pool.bytesInUse() + host.bytesInUse()).isZero();
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 4099, 5_000_001})
  void anAllocationHasOnlyZerosAndLeavesItsNeighbourAlone(int bytes) {
    try (TensorPool host = TensorPool.create();
        Tensor onHost = host.allocateUninitialized(DType.U8, bytes)) {
      TensorPool pool = host.on(device());
      Tensor earlier = AnyPatterns.fill(pool.allocateUninitialized(DType.U8, bytes), 1);
      long address = earlier.address();
      try (Tensor neighbour = AnyPatterns.fill(pool.allocateUninitialized(DType.U8, bytes), 2)) {
        earlier.close();
        try (Tensor reused = pool.allocate(DType.U8, bytes);
            Tensor fresh = pool.allocate(DType.U8, bytes)) {
          assertThat(reused.address()).isEqualTo(address);
          for (Tensor tensor : new Tensor[] {reused, fresh}) {
            tensor.copyTo(onHost).await();
            assertThat(onHost.bytes().mismatch(ByteBuffer.allocate(bytes))).isEqualTo(-1);
          }
        }
        AnyPatterns.check(neighbour, 2);
      }
    }
  }

  @Test
  void aWrapsCallbackWaitsForTheWorkThatUsesIt() {
    Gpu library = TensorAccess.get().gpu(device());
    long address = library.allocate(1000);
    CompletableFuture<Long> freed = new CompletableFuture<>();
    Runnable free =
        () -> {
          library.free(address);
          freed.complete(address);
        };
    Tensor wrap = device().unsafeWrapAddress(address, free, DType.U8, 1000);
    try (HeldWork work = hold()) {
      DeviceEvent event = device().unsafeRecordEvent(work.handle());
      TensorMessage.of("t", wrap).after(event).close();
      assertThat(event.isDone()).isFalse();
      assertThat(freed).isNotDone();
      work.release();
      event.await();
    }
    assertThat(freed.join()).isEqualTo(address);
  }

  @Test
  void slicesAndBlocksCopyOnlyTheirOwnElements() {
    try (TensorPool host = TensorPool.create();
        Tensor source = host.on(device()).copyOf(new int[] {0, 1, 2, 3, 4, 5}, 6);
        Tensor target = host.on(device()).copyOf(new int[] {9, 9, 9, 9, 9, 9}, 6);
        Tensor blocks = source.blocks(2, 2, 0);
        Tensor slice = target.slice(1, 4);
        Tensor result = host.allocate(DType.I32, 6)) {
      blocks.copyTo(slice).await();
      target.copyTo(result).await();
      int[] values = new int[6];
      result.ints().get(values);
      assertThat(values).containsExactly(9, 4, 5, 0, 1, 9);
    }
  }

  @Test
  void readingOnTheHostIsAnException() {
    try (TensorPool host = TensorPool.create();
        Tensor tensor = host.on(device()).allocate(DType.F32, 4, 4);
        Tensor row = tensor.slice(1, 1)) {
      for (Runnable read :
          new Runnable[] {tensor::bytes, tensor::floats, row::floats, () -> row.bytes(0, 1)}) {
        assertThatIllegalStateException().isThrownBy(read::run).withMessageContaining(deviceName());
      }
    }
  }

  @Test
  void anotherLibrarysMemoryIsWrappedAndNeverFreed() {
    Gpu library = TensorAccess.get().gpu(device());
    int bytes = 2 << 20;
    long address = library.allocate(bytes);
    try (Tensor part = device().unsafeWrapAddress(address + 256, DType.U8, 1000)) {
      assertThat(part.address()).isEqualTo(address + 256);
      AnyPatterns.fill(part, 1);
    }
    try (Tensor whole = device().unsafeWrapAddress(address, DType.U8, bytes);
        Tensor part = whole.slice(256, 1000)) {
      AnyPatterns.check(part, 1);
    }
    assertThatIllegalArgumentException()
        .isThrownBy(() -> device().unsafeWrapAddress(address + 1, DType.U8, bytes));
    library.free(address);
    if (!keepsFreedMemoryMapped()) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> device().unsafeWrapAddress(address, DType.U8, 1));
    }
  }

  @Test
  void hostMemoryIsNotWrappedAsTheDevices() {
    try (TensorPool host = TensorPool.create();
        Tensor onHost = host.allocate(DType.U8, 100)) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> device().unsafeWrapAddress(onHost.address(), DType.U8, 100))
          .withMessageContaining(deviceName());
    }
  }

  @Test
  void anEventFollowsTheUsersWorkAndKeepsItsTensorsFromThePool() {
    try (TensorPool host = TensorPool.create()) {
      TensorPool pool = host.on(device());
      TensorMessage message = TensorMessage.of("t", pool.allocate(DType.U8, 1000));
      try (HeldWork work = hold()) {
        DeviceEvent event = device().unsafeRecordEvent(work.handle());
        message.after(event).close();
        assertThat(event.isDone()).isFalse();
        assertThat(pool.bytesInUse()).isPositive();
        work.release();
        event.await();
        assertThat(event.isDone()).isTrue();
      }
      Rig.awaitTrue(() -> "the tensor never came back", () -> pool.bytesInUse() == 0);
    }
  }

  @Test
  void runningOutOfMemoryIsAnErrorThatPasses() {
    try (TensorPool host = TensorPool.create()) {
      TensorPool pool = host.on(device());
      assertThatThrownBy(() -> pool.allocate(DType.U8, 2 * device().memoryBytes()))
          .hasMessageContainingAll("cannot allocate", deviceName());
      try (Tensor tensor = AnyPatterns.fill(pool.allocate(DType.U8, 100), 1)) {
        AnyPatterns.check(tensor, 1);
      }
    }
  }

  private TensorDevice device() {
    return TensorDevice.named(deviceName());
  }
}
