package io.tensorferry.tensors;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.internal.payload.Payload;
import java.nio.ByteBuffer;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(60)
class ReleaseCallbackTest {
  private final BlockingQueue<String> released = new LinkedBlockingQueue<>();

  @Test
  void itRunsOnceAfterTheLastHandleAndTransfer() throws InterruptedException {
    Tensor tensor = wrap(() -> released.add(Thread.currentThread().getName()));
    Tensor slice = tensor.slice(1, 2);
    TensorMessage message = TensorMessage.of("t", tensor.share());
    Payload transfer = message.pin();
    tensor.close();
    message.close();
    slice.close();
    assertNothingElseIsDue();

    transfer.release();
    tensor.close();

    assertThat(released.take()).isEqualTo("tensorferry-release");
    System.gc();
    assertNothingElseIsDue();
  }

  @Test
  void itRunsForAHandleThatWasDropped() throws InterruptedException {
    var unused = wrap(() -> released.add("dropped")).spec();
    while (released.poll(10, MILLISECONDS) == null) {
      System.gc();
    }
    assertNothingElseIsDue();
  }

  @Test
  void oneThatThrowsOrInterruptsStopsNoOther() throws InterruptedException {
    wrap(() -> {
          Thread.currentThread().interrupt();
          throw new AssertionError("expected by this test");
        })
        .close();
    assertNothingElseIsDue();
  }

  @Test
  void aRefusedBufferStaysTheCallers() throws InterruptedException {
    assertThatThrownBy(
            () ->
                Tensor.wrap(
                    ByteBuffer.allocateDirect(4), () -> released.add("refused"), DType.F32, 1))
        .hasMessageContaining("big-endian");
    System.gc();
    assertNothingElseIsDue();
  }

  @Test
  void anAddressIsGivenBackToo() throws InterruptedException {
    try (Tensor owner = wrap(() -> {})) {
      TensorDevice.host()
          .unsafeWrapAddress(owner.address(), () -> released.add("device"), DType.U8, 4)
          .close();
      assertThat(released.take()).isEqualTo("device");
      Tensor.unsafeWrapAddress(owner.address(), () -> released.add("host"), DType.U8, 4).close();
      assertThat(released.take()).isEqualTo("host");
    }
  }

  /** Two rounds, since callbacks that are due together run in any order. */
  private void assertNothingElseIsDue() throws InterruptedException {
    for (int round = 0; round < 2; round++) {
      wrap(() -> released.add("marker")).close();
      assertThat(released.take()).isEqualTo("marker");
    }
  }

  private static Tensor wrap(Runnable onRelease) {
    return Tensor.wrap(ByteBuffer.allocateDirect(4), onRelease, DType.U8, 4);
  }
}
