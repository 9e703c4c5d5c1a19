package io.tensorferry.actors;

import io.tensorferry.protocol.internal.BootstrapMessage;
import io.tensorferry.protocol.internal.BootstrapMessage.Cell;
import io.tensorferry.protocol.internal.BootstrapMessage.HandshakeConnected;
import io.tensorferry.protocol.internal.BootstrapMessage.HandshakeNumNics;
import io.tensorferry.protocol.internal.BootstrapMessage.HandshakeReady;
import io.tensorferry.protocol.internal.BootstrapMessage.HandshakeSetupInfo;
import io.tensorferry.protocol.internal.ProtocolException;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.verbs.internal.Bootstrap;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.memory.MemoryException;
import java.util.List;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * This end's work in each round of trying one provider. A round does its work, writes its message
 * and only then asks for the peer's. A failure does not cut the rounds short but empties the
 * matrix, so both ends reach the same verdict at the same step. On the loop.
 */
final class Handshake {
  final Matrix matrix;

  private final ChannelContext context;
  private final PeerLink link;
  private final String provider;
  private int localNics;

  /** Why the provider as a whole does not work, or empty. */
  private String problem = "";

  Handshake(ChannelContext context, PeerLink link, String provider, FabricServices services) {
    this.context = context;
    this.link = link;
    this.provider = provider;
    matrix = new Matrix(context, services);
  }

  /** Closes what the attempt before this one left, opens the provider, and writes the NIC count. */
  void open(@Nullable Handshake previous) {

    Bootstrap bootstrap = link.bootstrap();
    if (previous != null) {
      previous.matrix.halt();
    }
    step(
        () -> {
          if (previous != null) {
            previous.matrix.close();
          }
          localNics = matrix.open(provider, bootstrap);
        },
        () -> new HandshakeNumNics(provider, localNics, problem));
  }

  /** Builds the matrix, in INIT, and writes its addresses. False if either end has no NIC. */
  boolean build(HandshakeNumNics peer) {
    if (!peer.provider().equals(provider)) {
      throw new ProtocolException(
          "it tried the provider " + Text.quote(peer.provider()) + " instead of " + provider);
    }
    if (localNics == 0 || peer.nics() == 0) {
      problem = localNics == 0 ? problem : "at the peer, " + peer.problem();
      return false;
    }
    step(
        () -> matrix.build(peer.nics()),
        () ->
            new HandshakeSetupInfo(
                matrix.sizes(),
                matrix.workingPairs().stream().map(Pair::setup).toList(),
                problem()));
    return true;
  }

  /** Moves the matrix to RTR and RTS, posts receives for the probes, and says so. */
  void connect(HandshakeSetupInfo peer) {
    long deadlineNs = context.loop.nowNs() + context.settings.handshakeTimeout.toNanos() / 2;
    step(
        () -> matrix.connect(peer, deadlineNs),
        () -> {
          Probe.expect(matrix);
          return new HandshakeConnected(workingCells(), problem());
        });
  }

  /** Probes the pairs that both ends connected, and writes which of them work. */
  void probe(HandshakeConnected peer) {
    matrix.keepOnly(peer.pairs(), peer.problem());
    Probe.run(context, link, matrix, () -> write(new HandshakeReady(workingCells(), problem())));
  }

  /** Keeps the pairs that both ends found good, and says whether there are any. */
  boolean finish(HandshakeReady peer) {
    matrix.keepOnly(peer.pairs(), peer.problem());
    if (matrix.workingPairs().isEmpty()) {
      return false;
    }
    matrix.settle(link.dialler);
    return true;
  }

  String problem() {
    return problem.isEmpty() ? matrix.problem() : problem;
  }

  private List<Cell> workingCells() {
    return matrix.workingPairs().stream().map(Pair::cell).toList();
  }

  private void step(Runnable blockingWork, Supplier<BootstrapMessage> report) {
    context.jobs.attempt(
        blockingWork,
        failure -> {
          if (failure instanceof VerbsException || failure instanceof MemoryException) {
            problem = Text.reason(String.valueOf(failure.getMessage()));
            matrix.pairs().forEach(pair -> pair.leaveOut(problem));
          } else if (failure != null) {
            context.crash(failure);
          }
          if (context.ending() == null) {
            write(report.get());
          }
        });
  }

  private void write(BootstrapMessage message) {
    link.send(message);
    link.next();
  }
}
