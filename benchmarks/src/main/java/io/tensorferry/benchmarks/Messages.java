package io.tensorferry.benchmarks;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Channel;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * The memory of one direction of a load at one end, with a sequence number at each message's two
 * ends.
 */
final class Messages implements AutoCloseable {
  private static final byte[] FILLER = new byte[64 * Load.KIB];

  static {
    Arrays.fill(FILLER, (byte) 0x5a);
  }

  private final TensorPool pool;
  private final Load load;
  private final String[] names;
  private final List<Slot> slots = new ArrayList<>();
  private long next;

  /** The views are made once, so that numbering a reused message allocates nothing. */
  private record Slot(List<Tensor> tensors, ByteBuffer head, ByteBuffer tail) {
    Slot(List<Tensor> tensors) {
      this(tensors, headOf(tensors.get(0)), tailOf(tensors.get(tensors.size() - 1)));
    }
  }

  /** Touches every page, so call it off the loop. */
  Messages(TensorPool pool, Load load, boolean sending) {
    this.pool = pool;
    this.load = load;
    names = IntStream.range(0, load.tensors()).mapToObj(i -> "t" + i).toArray(String[]::new);
    for (int i = 0; i < load.window() && (sending || load.storage() == Load.Storage.REUSED); i++) {
      slots.add(new Slot(Stream.generate(() -> touched(sending)).limit(names.length).toList()));
    }
    // Back to the pool: pages that nobody has written are all one page, and too quick to read.
    if (load.storage() == Load.Storage.POOL) {
      close();
    }
  }

  TensorMessage nextToSend() {
    long number = next++;
    if (slots.isEmpty()) {
      Tensor tensor = pool.allocateUninitialized(DType.U8, load.bytes());
      tensor.bytes().putLong(0, number).putLong(load.bytes() - Long.BYTES, number);
      return TensorMessage.of(names[0], tensor);
    }
    Slot slot = slot(number);
    slot.head.putLong(0, number);
    slot.tail.putLong(0, number);
    return share(slot);
  }

  void postAll(ActorRef<Channel.Command> channel) {
    slots.forEach(slot -> channel.tell(Channel.post(share(slot))));
  }

  /** Checks the next message, and posts its memory again or closes it. */
  void receive(Channel.Received event) {
    if (slots.isEmpty()) {
      checkAndClose(event.message());
    } else {
      long number = next++;
      check(number, slot(number).head, slot(number).tail);
      event.channel().tell(Channel.post(event.message()));
    }
  }

  void checkAndClose(TensorMessage message) {
    try (message) {
      check(
          next++,
          headOf(message.tensor(names[0])),
          tailOf(message.tensor(names[names.length - 1])));
    }
  }

  @Override
  public void close() {
    slots.forEach(slot -> slot.tensors.forEach(Tensor::close));
    slots.clear();
  }

  private Slot slot(long number) {
    return slots.get((int) (number % slots.size()));
  }

  private TensorMessage share(Slot slot) {
    if (names.length == 1) {
      return TensorMessage.of(names[0], slot.tensors.get(0).share());
    }
    TensorMessage.Builder message = TensorMessage.builder();
    for (int i = 0; i < names.length; i++) {
      message.add(names[i], slot.tensors.get(i).share());
    }
    return message.build();
  }

  /** Blocks are a random half of their parent's, in an order that differs at the two ends. */
  private Tensor touched(boolean sending) {
    int bytes = load.bytes() / load.tensors();
    if (load.blocks() == 1) {
      return filled(bytes);
    }
    List<Integer> order = new ArrayList<>(IntStream.range(0, 2 * load.blocks()).boxed().toList());
    Collections.shuffle(order, new Random(sending ? 1 : 2));
    try (Tensor parent = filled(2L * bytes)) {
      return parent.blocks(
          bytes / load.blocks(), order.stream().limit(load.blocks()).mapToInt(i -> i).toArray());
    }
  }

  private Tensor filled(long bytes) {
    Tensor tensor = pool.allocateUninitialized(DType.U8, bytes);
    for (ByteBuffer view = tensor.bytes(); view.hasRemaining(); ) {
      view.put(FILLER, 0, Math.min(FILLER.length, view.remaining()));
    }
    return tensor;
  }

  private static void check(long number, ByteBuffer head, ByteBuffer tail) {
    if (head.getLong(0) != number || tail.getLong(0) != number) {
      throw new IllegalStateException("message " + number + " has the wrong sequence number");
    }
  }

  private static ByteBuffer headOf(Tensor tensor) {
    return tensor.bytes(0, Long.BYTES);
  }

  private static ByteBuffer tailOf(Tensor tensor) {
    return tensor.bytes(tensor.byteSize() - Long.BYTES, Long.BYTES);
  }
}
