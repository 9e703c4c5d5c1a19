package io.tensorferry.actors.internal.fabric;

import static java.util.Objects.requireNonNull;

import io.tensorferry.protocol.internal.BootstrapMessage;
import io.tensorferry.protocol.internal.BootstrapMessage.Cell;
import io.tensorferry.verbs.internal.CompletionQueue;
import io.tensorferry.verbs.internal.Device;
import io.tensorferry.verbs.internal.QueuePair;
import io.tensorferry.verbs.internal.QueuePairAddress;
import io.tensorferry.verbs.internal.QueuePairSpec;
import io.tensorferry.verbs.internal.QueuePairState;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One cell of the matrix: two queue pairs between a local and a remote NIC. Receives match by order
 * alone, so control frames and chunks cannot share one.
 */
public final class NicPair {
  // The kinds of work request, in the low bits of a work id.
  public static final int PROBE = 0;
  public static final int FRAME_SEND = 1;
  public static final int FRAME_RECEIVE = 2;
  public static final int CHUNK_SEND = 3;
  public static final int CHUNK_RECEIVE = 4;
  static final int KIND_BITS = 3;

  /** Its place in the matrix, row by row. */
  public final int index;

  public final int localNic;
  public final int remoteNic;
  public final Device device;

  /** Why this pair is left out, or null. */
  public @Nullable String problem;

  /** Whether it was in use and then failed. It is drained, and never used again. */
  public boolean lost;

  /** Frames and chunks whose send is posted and not back. */
  public int sendsInFlight;

  private long sendsCompleted;
  public long receivesCompleted;
  public int probesCompleted;
  public long bytesSent;
  public long bytesReceived;

  private @Nullable QueuePair control;
  private @Nullable QueuePair bulk;

  public NicPair(int index, int localNic, int remoteNic, Device device) {
    this.index = index;
    this.localNic = localNic;
    this.remoteNic = remoteNic;
    this.device = device;
  }

  public QueuePair control() {
    return requireNonNull(control);
  }

  public QueuePair bulk() {
    return requireNonNull(bulk);
  }

  public List<QueuePair> queuePairs() {
    return Stream.of(control, bulk).filter(Objects::nonNull).toList();
  }

  public long workId(int kind) {
    return (long) index << KIND_BITS | kind;
  }

  public Cell cell() {
    return new Cell(localNic, remoteNic);
  }

  Cell asPeerSeesIt() {
    return new Cell(remoteNic, localNic);
  }

  boolean isUsable() {
    return problem == null;
  }

  public void leaveOut(String why) {
    if (problem == null) {
      problem = why;
    }
  }

  /** A frame's or a chunk's send is back, whether or not it succeeded. */
  public void onSendOver() {
    sendsInFlight--;
    sendsCompleted++;
  }

  /** A number that changes whenever a byte leaves, as far as the provider can tell. */
  public long sendProgress() {
    long partial = sendsInFlight == 0 ? 0 : control().sendProgress() + bulk().sendProgress();
    return (sendsCompleted << Integer.SIZE) + partial;
  }

  /** A number that changes whenever a byte arrives, as far as the provider can tell. */
  public long receiveProgress() {
    return (receivesCompleted << Integer.SIZE) + bulk().receiveProgress();
  }

  /** Creates both queue pairs and moves them to INIT. Off the loop. */
  void create(CompletionQueue completions, BootstrapMessage.Sizes sizes, int maxScatter) {
    control =
        device.createQueuePair(
            completions, new QueuePairSpec(remoteNic, true, sizes.frames(), sizes.frames(), 1));
    control.toInit();
    bulk =
        device.createQueuePair(
            completions,
            new QueuePairSpec(remoteNic, false, sizes.chunks(), sizes.chunks(), maxScatter));
    bulk.toInit();
  }

  public BootstrapMessage.PairSetup setup() {
    return new BootstrapMessage.PairSetup(
        localNic, remoteNic, toWire(control().address()), toWire(bulk().address()));
  }

  /** Moves both queue pairs to RTR and RTS. Off the loop. */
  void connect(BootstrapMessage.PairSetup peer) {
    control().toReadyToReceive(fromWire(peer.control()));
    bulk().toReadyToReceive(fromWire(peer.bulk()));
    control().toReadyToSend();
    bulk().toReadyToSend();
  }

  /** Stops both queue pairs. On the loop. */
  void toError() {
    for (QueuePair queuePair : queuePairs()) {
      if (queuePair.state() != QueuePairState.RESET) {
        queuePair.toError();
      }
    }
  }

  private static BootstrapMessage.Address toWire(QueuePairAddress a) {
    return new BootstrapMessage.Address(
        a.lid(), a.gid(), a.number(), a.psn(), a.mtu(), a.maxMessageBytes(), a.token());
  }

  private static QueuePairAddress fromWire(BootstrapMessage.Address a) {
    return new QueuePairAddress(
        a.lid(), a.gid(), a.number(), a.psn(), a.mtu(), a.maxMessageBytes(), a.token());
  }
}
