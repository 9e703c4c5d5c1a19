package io.tensorferry.tests.gpu;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.direct.BlockingChannel;
import io.tensorferry.actors.direct.BlockingListener;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.DeviceEvent;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.tensors.TensorMessage;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;

/** Runs the code of docs/tasks/gpu.md. */
@Tag("cuda")
@ExtendWith(CudaDriver.class)
class GpuManualTest {
  @Test
  void anotherLibrarysTensorArrivesOnTheReceiversGpu() throws Exception {
    try (BlockingTensorferry ferry = BlockingTensorferry.create()) {
      TensorDevice gpu = TensorDevice.named("cuda:0");
      ChannelSettings ontoGpu = ferry.settings().withReceiveDevice(gpu);
      try (BlockingListener listener = ferry.listen(Endpoint.parse("127.0.0.1:0"), ontoGpu);
          Tensor values = ferry.pool().on(gpu).copyOf(new float[] {7, 6, 5, 4, 3, 2})) {
        FutureTask<Void> sender =
            new FutureTask<>(
                () -> {
                  try (BlockingChannel channel = ferry.connect(listener.endpoint())) {
                    send(channel, gpu, values.address(), values.share()::close, 0);
                  }
                  return null;
                });
        new Thread(sender).start();
        try (BlockingChannel channel = listener.accept();
            TensorMessage message = channel.receive().orElseThrow()) {
          assertThat(message.tensor("output").device()).isEqualTo(gpu);
          assertThat(firstValue(ferry, message.tensor("output"))).isEqualTo(7);
          sender.get();
        }
      }
    }
  }

  private static void send(
      BlockingChannel channel, TensorDevice gpu, long address, Runnable free, long stream)
      throws Exception {
    Tensor output = gpu.unsafeWrapAddress(address, free, DType.F32, 2, 3);
    DeviceEvent written = gpu.unsafeRecordEvent(stream); // A CUstream, or an hsa_signal_t.
    channel.send(TensorMessage.of("output", output).after(written));
  }

  private static float firstValue(BlockingTensorferry ferry, Tensor received) {
    try (Tensor onHost = ferry.pool().allocateUninitialized(received.spec())) {
      received.copyTo(onHost).await();
      return onHost.floats().get(0);
    }
  }
}
