package io.tensorferry.verbs.internal.tcp;

import io.tensorferry.verbs.internal.CompletionQueue;
import io.tensorferry.verbs.internal.Device;
import io.tensorferry.verbs.internal.DeviceLimits;
import io.tensorferry.verbs.internal.Fabric;
import io.tensorferry.verbs.internal.FabricContext;
import io.tensorferry.verbs.internal.QueuePair;
import io.tensorferry.verbs.internal.QueuePairSpec;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.soft.SoftQueuePair;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** One channel's matrix of connections. */
final class TcpFabric implements Fabric {
  static final DeviceLimits LIMITS =
      new DeviceLimits(4096, 1 << 20, Framing.MAX_SCATTER, Framing.MAX_SEND_BYTES, Long.MAX_VALUE);

  private final FabricContext context;
  private final Connector connector;
  private final List<Device> devices;
  private final Map<Cell, Connection> connections = new HashMap<>();
  private final List<TcpQueuePair> pairs = new ArrayList<>();
  private boolean closed;

  private record Cell(int localNic, int remoteNic) {}

  /** Gives a cell its connection. */
  interface Connector {
    Connection open(int localNic, int remoteNic);
  }

  TcpFabric(FabricContext context, String nicName, int nics, Connector connector) {
    this.context = context;
    this.connector = connector;
    this.devices = IntStream.range(0, nics).<Device>mapToObj(i -> new Nic(nicName + i, i)).toList();
  }

  @Override
  public List<Device> devices() {
    return devices;
  }

  @Override
  public synchronized void close() {
    closed = true;
    pairs.forEach(TcpQueuePair::destroy);
    pairs.clear();
    connections.values().forEach(Connection::onFabricClosed);
    connections.clear();
  }

  private synchronized QueuePair createPair(
      int nic, TcpCompletionQueue completions, QueuePairSpec spec) {
    if (closed) {
      throw new VerbsException("cannot create a queue pair on a closed fabric: open another");
    }
    if (spec.remoteNic() < 0) {
      throw new VerbsException("the peer's NIC index must be 0 or more, not " + spec.remoteNic());
    }
    Connection connection =
        connections.computeIfAbsent(
            new Cell(nic, spec.remoteNic()), cell -> connector.open(nic, spec.remoteNic()));
    TcpQueuePair pair = new TcpQueuePair(connection, completions, spec);
    connection.add(pair, context.memory());
    completions.drive(connection);
    pairs.add(pair);
    return pair;
  }

  private final class Nic implements Device {
    private final String name;
    private final int index;

    Nic(String name, int index) {
      this.name = name;
      this.index = index;
    }

    @Override
    public String name() {
      return name;
    }

    @Override
    public DeviceLimits limits() {
      return LIMITS;
    }

    @Override
    public CompletionQueue createCompletionQueue(int depth) {
      SoftQueuePair.checkCompletionDepth(depth, LIMITS);
      return new TcpCompletionQueue(context);
    }

    @Override
    public QueuePair createQueuePair(CompletionQueue completions, QueuePairSpec spec) {
      if (!(completions instanceof TcpCompletionQueue own)) {
        throw new VerbsException("a tcp queue pair needs a completion queue of its own device");
      }
      return createPair(index, own, spec);
    }
  }
}
