package io.tensorferry.verbs.internal.tcp;

import io.tensorferry.verbs.internal.Fabric;
import io.tensorferry.verbs.internal.FabricContext;
import io.tensorferry.verbs.internal.QueuePairAddress;
import io.tensorferry.verbs.internal.VerbsException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import java.util.function.Function;
import java.util.function.Predicate;

/** A lane on a socket that {@code shm} has made: its only cell, for a peer that polls no ring. */
public final class LocalLane extends Connection {
  private final FabricContext context;
  private final byte[] gid;
  private final byte[] token;
  private final Function<byte[], SocketChannel> connector;
  private boolean dialled;

  /**
   * @param gid and {@code token} are what this end's addresses carry
   * @param connector gives a dialler a connected socket that does not block, for the peer's gid
   */
  public LocalLane(
      FabricContext context, byte[] gid, byte[] token, Function<byte[], SocketChannel> connector) {
    super(context.poller(), context.bootstrap().isDialler());
    this.context = context;
    this.gid = gid;
    this.token = token;
    this.connector = connector;
  }

  /** What the dialler must write first. */
  public byte[] greeting() {
    return Framing.laneGreeting(token).array();
  }

  /** The one fabric on this lane, with one NIC. Its close ends the lane. */
  public Fabric fabric(String nicName) {
    return new TcpFabric(context, nicName, 1, (local, remote) -> this);
  }

  /** Takes over a socket that has shown the {@link #greeting}. On the loop. */
  public void adopt(SocketChannel accepted, SelectionKey acceptedKey) {
    synchronized (this) {
      if (hasEnded()) {
        Sockets.close(accepted, acceptedKey);
        return;
      }
      socket = accepted;
      queue(ByteBuffer.wrap(Framing.preamble(Framing.ROLE_LANE)));
    }
    start();
  }

  /** False once the lane has ended. The socket stays open during the test. */
  public synchronized boolean socketPasses(Predicate<SocketChannel> test) {
    return socket != null && test.test(socket);
  }

  @Override
  byte[] gid() {
    return gid.clone();
  }

  @Override
  byte[] token() {
    return token.clone();
  }

  @Override
  synchronized void dial(QueuePairAddress peer) {
    if (!isDialler() || dialled) {
      return;
    }
    if (peer.gid().length != Framing.GID_BYTES || peer.token().length != Framing.TOKEN_BYTES) {
      throw new VerbsException("the peer's shm address is malformed: use another provider");
    }
    socket = connector.apply(peer.gid());
    dialled = true;
    preamble = new PreambleReader(false);
    queue(Framing.laneGreeting(peer.token()));
    onLoop(this::start);
  }

  @Override
  void onSocketCarriesData(SocketChannel carrier) {}

  private void start() {
    synchronized (this) {
      try {
        if (!hasEnded()) {
          register(SelectionKey.OP_READ);
        }
      } catch (IOException e) {
        end(e);
      }
    }
    onReady();
  }
}
