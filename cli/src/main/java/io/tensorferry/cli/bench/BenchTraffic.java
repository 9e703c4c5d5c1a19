package io.tensorferry.cli.bench;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Peer;
import io.tensorferry.cli.support.Failure;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.nio.ByteBuffer;

/**
 * One end's numbered messages. A subclass is a kind of work: where they lie, and what they hold.
 */
abstract class BenchTraffic implements AutoCloseable {
  static final String NAME = "data";

  private long sent;
  private long received;

  /** May touch much memory, so call it off the loop. */
  static BenchTraffic create(
      TensorPool pool, TensorDevice device, BenchCell cell, int outBytes, int inBytes) {
    return cell.work() == BenchCell.Work.POSTED
        ? new PostedBuffers(pool, device, cell.window(), outBytes, inBytes)
        : new GivenTensors(pool, cell.work() == BenchCell.Work.FRESH, outBytes, inBytes);
  }

  final long sent() {
    return sent;
  }

  final long received() {
    return received;
  }

  final void send(ActorRef<Channel.Command> channel, int count) {
    for (int i = 0; i < count; i++) {
      channel.tell(Channel.send(produce(sent++)));
    }
  }

  /** Checks the next message and lets go of it, so that a reply also frees its memory. */
  final void receive(Channel.Received event) {
    if (!holds(event.message(), received)) {
      event.message().close();
      throw new Failure("message " + received + " arrived with the wrong contents");
    }
    received++;
    release(event);
  }

  TensorDevice device() {
    return TensorDevice.host();
  }

  /** Call it before the first message arrives. */
  void meet(Peer peer) {}

  /** Call it once, with the new channel. */
  void prepare(ActorRef<Channel.Command> channel) {}

  @Override
  public void close() {}

  abstract TensorMessage produce(long number);

  abstract boolean holds(TensorMessage message, long number);

  abstract void release(Channel.Received event);

  static void stamp(ByteBuffer view, long number) {
    view.putLong(0, number).putLong(view.capacity() - Long.BYTES, number);
  }

  static boolean isStamped(ByteBuffer view, long number) {
    return view.getLong(0) == number && view.getLong(view.capacity() - Long.BYTES) == number;
  }
}
