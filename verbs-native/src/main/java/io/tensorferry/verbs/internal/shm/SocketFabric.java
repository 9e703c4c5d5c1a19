package io.tensorferry.verbs.internal.shm;

import io.tensorferry.verbs.internal.Device;
import io.tensorferry.verbs.internal.Fabric;
import io.tensorferry.verbs.internal.FabricContext;
import io.tensorferry.verbs.internal.PeerMemory;
import io.tensorferry.verbs.internal.memory.RawMemory;
import io.tensorferry.verbs.internal.tcp.LocalLane;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import java.security.SecureRandom;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** One channel's queue pairs on a Unix socket, for a peer that cannot poll rings. */
final class SocketFabric implements Fabric {
  private final @Nullable String sharingProblem;
  private final boolean streams;
  private final LocalLane lane;
  private final Fabric queues;
  private final @Nullable Callers callers;
  private volatile PeerMemory peer = () -> "the peer has not called";

  SocketFabric(
      FabricContext context,
      SecureRandom random,
      @Nullable String sharingProblem,
      boolean streams) {
    this.sharingProblem = sharingProblem;
    this.streams = streams;
    byte[] gid = new byte[Rendezvous.NAME_BYTES];
    byte[] token = new byte[Rendezvous.NAME_BYTES];
    random.nextBytes(gid);
    random.nextBytes(token);
    lane = new LocalLane(context, gid, token, this::connect);
    queues = lane.fabric("shm");
    if (lane.isDialler()) {
      callers = null;
    } else {
      callers = new Callers(context.poller(), gid, lane.greeting(), this::onCall);
      context.poller().execute(callers::start);
    }
  }

  @Override
  public List<Device> devices() {
    return queues.devices();
  }

  @Override
  public PeerMemory peerMemory() {
    return sharingProblem == null ? peer : () -> sharingProblem;
  }

  // Shuts the socket down, which tells the peer not to trust what we lent it.
  @Override
  public void close() {
    if (callers != null) {
      callers.close();
    }
    queues.close();
  }

  private SocketChannel connect(byte[] gid) {
    SocketChannel socket = UnixSockets.toChannel(UnixSockets.connect(gid));
    identify(socket);
    return socket;
  }

  private void onCall(SocketChannel socket, SelectionKey key) {
    identify(socket);
    lane.adopt(socket, key);
  }

  private void identify(SocketChannel socket) {
    int fd = RawMemory.descriptorOf(socket);
    peer = PeerProcess.at(fd, () -> lane.socketPasses(open -> UnixSockets.isHeld(fd)), streams);
  }
}
