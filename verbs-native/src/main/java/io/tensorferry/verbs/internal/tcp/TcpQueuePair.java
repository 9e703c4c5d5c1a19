package io.tensorferry.verbs.internal.tcp;

import io.tensorferry.verbs.internal.QueuePairAddress;
import io.tensorferry.verbs.internal.QueuePairSpec;
import io.tensorferry.verbs.internal.QueuePairState;
import io.tensorferry.verbs.internal.WorkStatus;
import io.tensorferry.verbs.internal.soft.SoftQueuePair;
import io.tensorferry.verbs.internal.soft.WorkQueue;

/** A queue pair whose sends are frames on one connection. */
final class TcpQueuePair extends SoftQueuePair {
  /** Means nothing on a stream, but the handshake takes the smaller of the two ends' values. */
  private static final int MTU = 4096;

  private final Connection connection;
  private final TcpCompletionQueue completions;
  private final boolean control;
  private final int number;
  private int peerNumber;

  TcpQueuePair(Connection connection, TcpCompletionQueue completions, QueuePairSpec spec) {
    super(completions.pending(), spec, TcpFabric.LIMITS);
    this.connection = connection;
    this.completions = completions;
    this.control = spec.control();
    this.number = connection.nextPairNumber();
  }

  @Override
  public QueuePairAddress address() {
    return new QueuePairAddress(
        0, connection.gid(), number, 0, MTU, Framing.MAX_SEND_BYTES, connection.token());
  }

  // Sends share their socket, so whatever it takes brings each of them nearer.
  @Override
  public long sendProgress() {
    return connection.writes();
  }

  @Override
  public void submit() {
    if (!sends.isEmpty() && connection.flush()) {
      connection.scheduleWakes(completions);
    }
  }

  @Override
  protected void connect(QueuePairAddress peer) {
    connection.dial(peer);
    peerNumber = peer.number();
  }

  @Override
  protected void onError() {
    connection.abandon(this);
  }

  boolean mustHoldSend() {
    return holdsEarlySends() && receives.isEmpty() && state() == QueuePairState.RTS;
  }

  /** Whether a frame of this length can go into the oldest receive. If not, the pair fails. */
  boolean admit(int length) {
    if (state() == QueuePairState.RESET || state() == QueuePairState.ERR) {
      return false;
    }
    if (receives.isEmpty()) {
      fail(WorkStatus.NO_RECEIVE, WorkStatus.NO_RECEIVE);
      return false;
    }
    if (length > receives.totalBytes(0)) {
      fail(WorkStatus.FLUSHED, WorkStatus.TOO_LONG);
      return false;
    }
    return true;
  }

  void destroy() {
    connection.remove(this);
  }

  WorkQueue sends() {
    return sends;
  }

  WorkQueue receives() {
    return receives;
  }

  TcpCompletionQueue completions() {
    return completions;
  }

  boolean isControl() {
    return control;
  }

  int number() {
    return number;
  }

  int peerNumber() {
    return peerNumber;
  }
}
