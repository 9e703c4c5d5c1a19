package io.tensorferry.cli.bench;

import io.tensorferry.actors.Channel;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.nio.ByteBuffer;

/** The works {@code given} and {@code fresh}: each message is a new pool tensor, given away. */
final class GivenTensors extends BenchTraffic {
  private final TensorPool pool;
  private final boolean everyByte;
  private final int outBytes;
  private final int inBytes;

  GivenTensors(TensorPool pool, boolean everyByte, int outBytes, int inBytes) {
    this.pool = pool;
    this.everyByte = everyByte;
    this.outBytes = outBytes;
    this.inBytes = inBytes;
  }

  @Override
  TensorMessage produce(long number) {
    Tensor tensor = pool.allocateUninitialized(DType.U8, outBytes);
    if (everyByte) {
      FreshData.write(tensor.bytes(), number);
    } else {
      stamp(tensor.bytes(), number);
    }
    return TensorMessage.of(NAME, tensor);
  }

  @Override
  boolean holds(TensorMessage message, long number) {
    ByteBuffer view = message.tensor(NAME).bytes();
    return view.capacity() == inBytes
        && (everyByte ? FreshData.isIn(view, number) : isStamped(view, number));
  }

  @Override
  void release(Channel.Received event) {
    event.message().close();
  }
}
