package io.tensorferry.actors;

import static java.util.Objects.requireNonNull;

import io.tensorferry.protocol.internal.FrameWriter;
import io.tensorferry.protocol.internal.ProtocolException;
import io.tensorferry.tensors.internal.Allocator;
import io.tensorferry.tensors.internal.Segments;
import io.tensorferry.verbs.internal.ScatterList;
import java.util.ArrayDeque;
import java.util.List;
import java.util.function.Consumer;

/** Cuts admitted messages into chunks, stripes those over the matrix, and checks what arrives. */
final class ChunkReceiver {
  /** Far more than an honest peer's queues and buffers can hold. */
  private static final int MAX_PUSHED = 1 << 14;

  final ChunkPlanner planner;

  private final Matrix matrix;
  private final Allocator allocator;
  private final ArrayDeque<Incoming> pushed = new ArrayDeque<>();
  private final ArrayDeque<Incoming> ungranted = new ArrayDeque<>();

  /** Chunks whose receive is posted but whose grant has yet to go in a frame. */
  private final ArrayDeque<Chunk<Incoming>> untold = new ArrayDeque<>();

  private int nextNumber;
  private int nextPair;
  private int posted;

  ChunkReceiver(Matrix matrix, Allocator allocator, Runnable wake) {
    this.allocator = allocator;
    this.matrix = matrix;
    planner = new ChunkPlanner(matrix, false, wake);
  }

  void receive(Incoming message) {
    ungranted.addLast(message);
  }

  /**
   * The peer sends this message whole without waiting, so it gets a receive whatever becomes of it.
   */
  void expectPush(Incoming message) {
    long bytes = message.descriptor.payloadBytes();
    if (!matrix.controlPair().bulk().holdsEarlySends()
        || bytes == 0
        || bytes > matrix.sizes().chunkBytes()
        || pushed.size() == MAX_PUSHED) {
      throw new ProtocolException("it pushed a message that needs a grant");
    }
    message.pushed = true;
    pushed.addLast(message);
  }

  /** Posts receives while any pair has room. Must come before {@link #writeGrants}. */
  void postReceives() {
    int before = posted;
    while (!pushed.isEmpty() && postPushed(pushed.getFirst())) {
      pushed.removeFirst();
    }
    while (pushed.isEmpty() && !ungranted.isEmpty()) {
      Incoming message = ungranted.getFirst();
      if (message.isOver() || message.grantedBytes == message.descriptor.payloadBytes()) {
        ungranted.removeFirst();
      } else if (!postNext(message)) {
        break;
      }
    }
    planner.endRound();
    if (posted != before) {
      matrix.submitChunks();
    }
  }

  boolean awaitsChunks() {
    for (int i = 0; i < matrix.usablePairs().size(); i++) {
      if (matrix.usablePairs().get(i).told > 0) {
        return true;
      }
    }
    return false;
  }

  /** Says whether every grant fitted. */
  boolean writeGrants(FrameWriter frame) {
    while (!untold.isEmpty()) {
      Chunk<Incoming> chunk = untold.getFirst();
      if (!frame.ready(
          chunk.message.number,
          chunk.offset,
          chunk.bytes,
          chunk.number,
          chunk.pair.remoteNic,
          chunk.pair.localNic)) {
        return false;
      }
      untold.removeFirst().pair.told++;
    }
    return true;
  }

  /** Takes the completion of a pair's oldest receive, and returns the message that it was for. */
  Incoming onReceived(Pair pair, int bytes, int number) {
    Chunk<Incoming> chunk = pair.receiving.getFirst();
    if (pair.told == 0 || number != chunk.number || (bytes != chunk.bytes && bytes != 0)) {
      throw new ProtocolException(
          "it sent chunk " + number + " of " + bytes + " bytes, which is not what was granted");
    }
    pair.told--;
    pair.receiving.removeFirst();
    pair.bytesReceived += bytes;
    Incoming message = chunk.message;
    if (bytes > 0 && !message.isOver()) {
      chunk.copyStaged(requireNonNull(message.segments), false);
      message.receivedBytes += bytes;
    }
    return finish(chunk);
  }

  /** Once the fabric is closed, and nothing can write the chunks' memory. */
  void abandon(Consumer<Incoming> onChunkDone) {
    planner.endRound();
    for (Pair pair : matrix.usablePairs()) {
      pair.receiving.forEach(chunk -> onChunkDone.accept(finish(chunk)));
      pair.receiving.clear();
    }
    pushed.forEach(onChunkDone);
  }

  private boolean postPushed(Incoming message) {
    Pair pair = matrix.controlPair();
    if (isFull(pair)) {
      return false;
    }
    int bytes = (int) message.descriptor.payloadBytes();
    if (message.parked == null && message.stage != Incoming.Stage.RECEIVING) {
      message.parked = allocator.allocate(bytes);
      message.segments = new Segments(message.parked, bytes);
    }
    boolean done = post(new Chunk<>(message, (int) message.number, pair, 0, bytes));
    pair.told += done ? 1 : 0;
    return done;
  }

  private boolean postNext(Incoming message) {
    Pair pair = leastBusyPair();
    if (isFull(pair)) {
      return false;
    }
    int bytes =
        (int)
            Math.min(
                message.maxChunkBytes, message.descriptor.payloadBytes() - message.grantedBytes);
    Chunk<Incoming> chunk = new Chunk<>(message, nextNumber, pair, message.grantedBytes, bytes);
    if (!post(chunk)) {
      return false;
    }
    untold.addLast(chunk);
    message.grantedBytes += bytes;
    nextNumber++;
    nextPair = (nextPair + 1) % matrix.usablePairs().size();
    return true;
  }

  private boolean post(Chunk<Incoming> chunk) {
    ScatterList target = planner.plan(chunk, requireNonNull(chunk.message.segments));
    if (target == null) {
      return false;
    }
    chunk.pair.receiving.addLast(chunk);
    chunk.message.openUses++;
    posted++;
    chunk.pair.bulk().postReceive(chunk.pair.workId(Pair.CHUNK_RECEIVE), target);
    return true;
  }

  private boolean isFull(Pair pair) {
    return pair.receiving.size() >= matrix.sizes().chunks();
  }

  // So a slow pair gets less. Ties go round, so that short messages use every pair too.
  private Pair leastBusyPair() {
    List<Pair> pairs = matrix.usablePairs();
    Pair best = pairs.get(nextPair);
    for (int i = 1; i < pairs.size(); i++) {
      Pair other = pairs.get((nextPair + i) % pairs.size());
      if (other.receiving.size() < best.receiving.size()) {
        best = other;
      }
    }
    return best;
  }

  private Incoming finish(Chunk<Incoming> chunk) {
    planner.release(chunk);
    chunk.message.openUses--;
    return chunk.message;
  }
}
