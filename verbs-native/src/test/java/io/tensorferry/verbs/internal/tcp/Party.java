package io.tensorferry.verbs.internal.tcp;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.verbs.internal.Bootstrap;
import io.tensorferry.verbs.internal.CompletionQueue;
import io.tensorferry.verbs.internal.Fabric;
import io.tensorferry.verbs.internal.FabricContext;
import io.tensorferry.verbs.internal.Poller;
import io.tensorferry.verbs.internal.QueuePair;
import io.tensorferry.verbs.internal.QueuePairSpec;
import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.WorkStatus;
import java.util.ArrayList;
import java.util.List;

/** The channel's side of one bootstrap connection: it records what the provider reports. */
final class Party implements Bootstrap.Receiver {
  static final ScatterList NOTHING = new ScatterList(0);

  final Bootstrap bootstrap;
  final List<byte[]> messages = new ArrayList<>();
  final List<Ending> endings = new ArrayList<>();
  final List<Done> done = new ArrayList<>();
  final List<CompletionQueue> queues = new ArrayList<>();
  int wakes;
  int wakesBeforeEnd;
  Fabric fabric;

  record Ending(String cause, boolean malformed) {}

  record Done(long workId, WorkStatus status, int bytes, int immediate) {}

  Party(Bootstrap bootstrap) {
    this.bootstrap = bootstrap;
    bootstrap.receiveWith(this);
  }

  Party open(TcpProvider provider, Poller loop) {
    fabric = provider.open(new FabricContext(loop, bootstrap, () -> wakes++));
    queues.clear();
    fabric.devices().forEach(device -> queues.add(device.createCompletionQueue(4096)));
    return this;
  }

  /** A pair in INIT. */
  QueuePair pair(int nic, int remoteNic, boolean control) {
    QueuePairSpec spec = new QueuePairSpec(remoteNic, control, 1024, 1024, 128);
    QueuePair pair = fabric.devices().get(nic).createQueuePair(queues.get(nic), spec);
    pair.toInit();
    return pair;
  }

  void closeFabric() {
    queues.clear();
    if (fabric != null) {
      fabric.close();
    }
  }

  int poll() {
    int work = 0;
    for (CompletionQueue queue : queues) {
      work +=
          queue.poll(
              (id, status, bytes, immediate) -> done.add(new Done(id, status, bytes, immediate)));
    }
    return work;
  }

  @Override
  public void onMessage(byte[] message) {
    assertThat(endings).isEmpty();
    messages.add(message);
  }

  @Override
  public void onEnd(String cause, boolean malformed) {
    wakesBeforeEnd = wakes;
    endings.add(new Ending(cause, malformed));
  }
}
