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

/** One channel's matrix of connections: the bootstrap for cell (0, 0), and a lane for any other. */
final class TcpFabric implements Fabric {
  static final DeviceLimits LIMITS =
      new DeviceLimits(4096, 1 << 20, Framing.MAX_SCATTER, Framing.MAX_SEND_BYTES, Long.MAX_VALUE);

  private final FabricContext context;
  private final TcpBootstrap bootstrap;
  private final List<Device> devices;
  private final Map<Cell, Lane> lanes = new HashMap<>();
  private final List<TcpQueuePair> pairs = new ArrayList<>();
  private boolean closed;

  private record Cell(int localNic, int remoteNic) {}

  TcpFabric(FabricContext context, TcpBootstrap bootstrap, int nics) {
    this.context = context;
    this.bootstrap = bootstrap;
    this.devices = IntStream.range(0, nics).<Device>mapToObj(Nic::new).toList();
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
    lanes.values().forEach(Lane::close);
    lanes.clear();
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
        nic == 0 && spec.remoteNic() == 0
            ? bootstrap
            : lanes.computeIfAbsent(
                new Cell(nic, spec.remoteNic()), cell -> Lane.open(context.poller(), bootstrap));
    TcpQueuePair pair = new TcpQueuePair(connection, completions, spec);
    connection.add(pair, context.memory());
    completions.drive(connection);
    pairs.add(pair);
    return pair;
  }

  private final class Nic implements Device {
    private final int index;

    Nic(int index) {
      this.index = index;
    }

    @Override
    public String name() {
      return "tcp" + index;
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
