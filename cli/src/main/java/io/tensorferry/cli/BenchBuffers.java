package io.tensorferry.cli;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Channel;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Objects;
import java.util.stream.Stream;

/**
 * One end's send and receive buffers, used in turn, and the sequence numbers in their first and
 * last 8 bytes.
 */
final class BenchBuffers implements AutoCloseable {
  private static final String NAME = "data";

  private final Tensor[] out;
  private final Tensor[] in;
  private final ByteBuffer[] outViews;
  private final ByteBuffer[] inViews;
  private long sent;
  private long received;

  /** Touches every page, so call it off the loop. */
  BenchBuffers(TensorPool pool, int window, int outBytes, int inBytes) {
    out = new Tensor[window];
    in = new Tensor[window];
    try {
      Arrays.setAll(out, i -> touched(pool, outBytes));
      Arrays.setAll(in, i -> touched(pool, inBytes));
    } catch (IllegalStateException e) {
      close();
      throw e;
    }
    outViews = Arrays.stream(out).map(Tensor::bytes).toArray(ByteBuffer[]::new);
    inViews = Arrays.stream(in).map(Tensor::bytes).toArray(ByteBuffer[]::new);
  }

  long sent() {
    return sent;
  }

  long received() {
    return received;
  }

  void postAll(ActorRef<Channel.Command> channel) {
    for (Tensor buffer : in) {
      channel.tell(Channel.post(TensorMessage.of(NAME, buffer.share())));
    }
  }

  /** The window makes reuse safe: a buffer's last message has been acknowledged by now. */
  void send(ActorRef<Channel.Command> channel, int count) {
    for (int i = 0; i < count; i++) {
      int slot = (int) sent & (out.length - 1);
      outViews[slot].putLong(0, sent).putLong(outViews[slot].capacity() - Long.BYTES, sent);
      channel.tell(Channel.send(TensorMessage.of(NAME, out[slot].share())));
      sent++;
    }
  }

  /** Checks the next message, which lies in the next buffer, and posts that buffer again. */
  void receive(Channel.Received event) {
    ByteBuffer view = inViews[(int) received & (in.length - 1)];
    if (view.getLong(0) != received || view.getLong(view.capacity() - Long.BYTES) != received) {
      event.message().close();
      throw new Failure("message " + received + " arrived with the wrong sequence number");
    }
    received++;
    event.channel().tell(Channel.post(event.message()));
  }

  @Override
  public void close() {
    Stream.of(out, in).flatMap(Arrays::stream).filter(Objects::nonNull).forEach(Tensor::close);
  }

  private static Tensor touched(TensorPool pool, int bytes) {
    Tensor tensor = pool.allocate(DType.U8, bytes);
    byte[] filler = new byte[Math.min(bytes, 1 << 16)];
    Arrays.fill(filler, (byte) 0x5a);
    for (ByteBuffer view = tensor.bytes(); view.hasRemaining(); ) {
      view.put(filler, 0, Math.min(filler.length, view.remaining()));
    }
    return tensor;
  }
}
