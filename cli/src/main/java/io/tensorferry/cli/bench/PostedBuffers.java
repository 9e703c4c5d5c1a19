package io.tensorferry.cli.bench;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Peer;
import io.tensorferry.cli.support.Devices;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Objects;
import java.util.stream.Stream;

/**
 * The work {@code posted}: send and receive buffers, used in turn, and the sequence numbers in
 * their first and last 8 bytes. A number in a GPU's memory costs a blocking copy, so with one at
 * either end only each buffer's first message, in the warm-up, is numbered and checked.
 */
final class PostedBuffers extends BenchTraffic {
  private final TensorPool hostPool;
  private final TensorDevice device;
  private final Tensor[] out;
  private final Tensor[] in;
  private final ByteBuffer[] outViews;
  private final ByteBuffer[] inViews;
  private long checkedMessages;

  PostedBuffers(TensorPool pool, TensorDevice device, int window, int outBytes, int inBytes) {
    hostPool = pool;
    this.device = device;
    out = new Tensor[window];
    in = new Tensor[window];
    try {
      Arrays.setAll(out, i -> touched(outBytes, i));
      Arrays.setAll(in, i -> touched(inBytes, -1));
    } catch (IllegalStateException e) {
      close();
      throw e;
    }
    outViews = views(out);
    inViews = views(in);
  }

  @Override
  TensorDevice device() {
    return device;
  }

  @Override
  void meet(Peer peer) {
    boolean hostsOnly = device.isHost() && !peer.metadata().containsKey(BenchCell.DEVICE);
    checkedMessages = hostsOnly ? Long.MAX_VALUE : in.length;
  }

  @Override
  void prepare(ActorRef<Channel.Command> channel) {
    for (Tensor buffer : in) {
      channel.tell(Channel.post(TensorMessage.of(NAME, buffer.share())));
    }
  }

  /** The window makes reuse safe: a buffer's last message has been acknowledged by now. */
  @Override
  TensorMessage produce(long number) {
    int slot = (int) number & (out.length - 1);
    if (outViews.length > 0) {
      stamp(outViews[slot], number);
    }
    return TensorMessage.of(NAME, out[slot].share());
  }

  /** Each message lies in the next buffer. */
  @Override
  boolean holds(TensorMessage message, long number) {
    if (number >= checkedMessages) {
      return true;
    }
    int slot = (int) number & (in.length - 1);
    if (inViews.length > 0) {
      return isStamped(inViews[slot], number);
    }
    Tensor buffer = in[slot];
    return numberAt(buffer, 0) == number
        && numberAt(buffer, buffer.byteSize() - Long.BYTES) == number;
  }

  @Override
  void release(Channel.Received event) {
    event.channel().tell(Channel.post(event.message()));
  }

  @Override
  public void close() {
    Stream.of(out, in).flatMap(Arrays::stream).filter(Objects::nonNull).forEach(Tensor::close);
  }

  private long numberAt(Tensor buffer, long offset) {
    try (Tensor there = buffer.slice(offset, Long.BYTES);
        Tensor here = hostPool.allocateUninitialized(DType.U8, Long.BYTES)) {
      there.copyTo(here).await();
      return here.bytes().getLong(0);
    }
  }

  /** None on a GPU. */
  private ByteBuffer[] views(Tensor[] buffers) {
    return device.isHost()
        ? Arrays.stream(buffers).map(Tensor::bytes).toArray(ByteBuffer[]::new)
        : new ByteBuffer[0];
  }

  private Tensor touched(int bytes, long number) {
    Tensor tensor = hostPool.allocateUninitialized(DType.U8, bytes);
    byte[] filler = new byte[Math.min(bytes, 1 << 16)];
    Arrays.fill(filler, (byte) 0x5a);
    for (ByteBuffer view = tensor.bytes(); view.hasRemaining(); ) {
      view.put(filler, 0, Math.min(filler.length, view.remaining()));
    }
    stamp(tensor.bytes(), number);
    try (TensorMessage moved = Devices.move(TensorMessage.of(NAME, tensor), hostPool, device)) {
      return moved.tensor(NAME).share();
    }
  }
}
