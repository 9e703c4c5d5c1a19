package io.tensorferry.actors.internal.send;

import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.internal.chunk.Checksums;
import io.tensorferry.actors.internal.chunk.Chunk;
import io.tensorferry.actors.internal.chunk.ChunkPlanner;
import io.tensorferry.actors.internal.fabric.NicPair;
import io.tensorferry.actors.internal.fabric.QueuePairMatrix;
import io.tensorferry.actors.internal.gpu.DeviceWork;
import io.tensorferry.actors.internal.scope.ChannelScope;
import io.tensorferry.protocol.internal.ProtocolException;
import io.tensorferry.tensors.internal.payload.Segments;
import io.tensorferry.verbs.internal.ScatterList;
import java.util.ArrayDeque;
import org.jspecify.annotations.Nullable;

/**
 * Fills the peer's grants, each on the pair that the peer chose and in the order of its receives.
 */
public final class ChunkSender {
  /** Staging copies and checksums in one turn stop at about this, so that others get theirs. */
  private static final int READ_BYTES_PER_TURN = 1 << 20;

  final ChunkPlanner planner;

  private final QueuePairMatrix matrix;
  private final @Nullable Checksums checksums;
  private final ChannelScope scope;
  private final Outbound outbound;

  /** Chunks that a GPU has yet to start staging, in the order of their grants. */
  private final ArrayDeque<Chunk<Outgoing>> unfilled = new ArrayDeque<>(0);

  private final Queues[] queues;
  private int unposted;
  private boolean unsubmitted;

  ChunkSender(
      ChannelScope scope,
      QueuePairMatrix matrix,
      DeviceWork deviceWork,
      @Nullable Checksums checksums,
      Outbound outbound) {
    this.matrix = matrix;
    this.checksums = checksums;
    this.scope = scope;
    this.outbound = outbound;
    planner = new ChunkPlanner(scope, matrix, deviceWork, true, checksums != null);
    queues = matrix.pairs().stream().map(pair -> new Queues()).toArray(Queues[]::new);
    matrix.route(NicPair.CHUNK_SEND, (pair, status, bytes, immediate) -> onSent(pair));
  }

  void grant(Outgoing message, long offset, int bytes, int number, int localNic, int remoteNic) {
    NicPair pair = matrix.settledPair(localNic, remoteNic);
    boolean inRange =
        offset >= 0
            && bytes > 0
            && bytes <= matrix.sizes().chunkBytes()
            && offset <= message.bytes - bytes;
    if (pair == null
        || message.segments == null
        || message.payload == null
        || !inRange
        || queues[pair.index].granted.size() >= matrix.sizes().chunks()) {
      throw new ProtocolException(
          "it asked for a chunk outside its message, its queue or the matrix");
    }
    // The peer learns of a loss too, and then asks again.
    if (!pair.lost) {
      add(new Chunk<>(message, number, pair, offset, bytes));
    }
  }

  /** Whether a message could go now as one chunk that needs no grant. */
  boolean canPush(Segments segments, long bytes) {
    NicPair pair = matrix.controlPair();
    // With more pairs, striping gains more than a round trip costs.
    return matrix.settledPairs().size() == 1
        && pair.bulk().holdsEarlySends()
        && queues[pair.index].granted.size() < matrix.sizes().chunks()
        && bytes <= planner.maxChunkBytes(segments);
  }

  void push(Outgoing message) {
    add(new Chunk<>(message, (int) message.number, matrix.controlPair(), 0, (int) message.bytes));
  }

  /** Posts what the queues take, and returns how many chunks that was. */
  public int postChunks() {
    int before = unposted;
    if (unposted > 0) {
      for (NicPair pair : matrix.usablePairs()) {
        post(pair);
      }
      startFilling();
    }
    planner.endRound();
    unsubmitted |= unposted < before;
    return before - unposted;
  }

  public void submit() {
    if (unsubmitted) {
      unsubmitted = false;
      matrix.submitChunks();
    }
  }

  /** A send is back, whether or not it succeeded: only the receiver knows what it lacks. */
  private void onSent(NicPair pair) {
    pair.onSendOver();
    finish(queues[pair.index].sending.removeFirst());
  }

  /** Forgets the grants that a lost pair has yet to send. */
  public void onLost(NicPair pair) {
    while (!queues[pair.index].granted.isEmpty()) {
      unposted--;
      Chunk<Outgoing> chunk = queues[pair.index].granted.removeFirst();
      if (!chunk.filling) {
        finish(chunk);
      }
    }
    unfilled.removeIf(chunk -> chunk.pair == pair);
  }

  /** Once the fabric is closed, and nothing can read the chunks' memory. */
  void abandon() {
    planner.endRound();
    for (NicPair pair : matrix.settledPairs()) {
      queues[pair.index].sending.forEach(this::finish);
      queues[pair.index].granted.forEach(this::finish);
      queues[pair.index].sending.clear();
      queues[pair.index].granted.clear();
    }
  }

  private void add(Chunk<Outgoing> chunk) {
    queues[chunk.pair.index].granted.addLast(chunk);
    chunk.message.openChunks++;
    unposted++;
    if (planner.route(chunk, requireNonNull(chunk.message.segments)) == Chunk.Route.GPU_STAGED) {
      unfilled.addLast(chunk);
    }
  }

  // As far ahead of the sends as there are buffers, so that copy and transfer overlap.
  private void startFilling() {
    while (!unfilled.isEmpty()) {
      Chunk<Outgoing> chunk = unfilled.getFirst();
      Outgoing message = chunk.message;
      if (!message.isStopped()) {
        Segments segments = requireNonNull(message.segments);
        if (!planner
            .device()
            .takeBuffer(
                chunk, segments, chunk.equals(queues[chunk.pair.index].granted.peekFirst()))) {
          return;
        }
        chunk.filling = true;
        planner
            .device()
            .copy(
                chunk,
                segments,
                requireNonNull(message.payload),
                failure -> onFilled(chunk, failure));
      }
      unfilled.removeFirst();
    }
  }

  private void onFilled(Chunk<Outgoing> chunk, @Nullable String failure) {
    chunk.filling = false;
    if (failure != null) {
      outbound.fail(chunk.message, failure);
    }
    if (chunk.pair.lost) {
      finish(chunk);
    }
    scope.wake();
  }

  private void post(NicPair pair) {
    long readBytes = 0;
    while (!queues[pair.index].granted.isEmpty()
        && queues[pair.index].sending.size() < matrix.sizes().chunks()) {
      if (readBytes >= READ_BYTES_PER_TURN) {
        scope.wake();
        break;
      }
      Chunk<Outgoing> chunk = queues[pair.index].granted.getFirst();
      Outgoing message = chunk.message;
      Segments segments = requireNonNull(message.segments);
      // A posted receive cannot be taken back, so a message that was stopped fills it with nothing.
      boolean stopped = message.isStopped();
      if (chunk.filling
          || (chunk.route == Chunk.Route.GPU_STAGED && chunk.buffer == null && !stopped)) {
        break;
      }
      ScatterList source = stopped ? planner.nothing() : planner.plan(chunk, segments);
      if (source == null) {
        break;
      }
      chunk.copyStaged(segments, true);
      int checksum = checksums == null || stopped ? 0 : checksums.of(chunk, segments);
      readBytes += chunk.stagedCount == 0 && checksums == null ? 0 : chunk.bytes;
      pair.bulk().postSend(pair.workId(NicPair.CHUNK_SEND), source, chunk.number ^ checksum);
      message.postedBytes += source.totalBytes();
      pair.bytesSent += source.totalBytes();
      queues[pair.index].sending.addLast(queues[pair.index].granted.removeFirst());
      unposted--;
      pair.sendsInFlight++;
    }
  }

  private void finish(Chunk<Outgoing> chunk) {
    planner.release(chunk);
    chunk.message.openChunks--;
    outbound.onChunkDone(chunk.message);
  }

  /** One pair's chunks: those that the peer has asked for, then those posted. */
  private static final class Queues {
    final ArrayDeque<Chunk<Outgoing>> granted = new ArrayDeque<>();
    final ArrayDeque<Chunk<Outgoing>> sending = new ArrayDeque<>();
  }
}
