package io.tensorferry.actors.internal.session;

import io.tensorferry.actors.internal.fabric.FabricServices;
import io.tensorferry.actors.internal.gpu.GpuServices;
import io.tensorferry.actors.internal.receive.HeapAllowance;
import io.tensorferry.actors.internal.receive.Inbound;
import io.tensorferry.actors.internal.stats.Statistics;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.tensors.internal.pool.SharedBudget;

/** What all of an actor system's channels share. Thread-safe. */
public final class Services {
  final String systemName;
  public final FabricServices fabrics;
  public final Allocator allocator;
  public final GpuServices gpus;
  public final Inbound.Shared receiving;
  public final Statistics statistics = new Statistics();

  public Services(
      String systemName, FabricServices fabrics, GpuServices gpus, long sharedBudgetBytes) {
    this.systemName = systemName;
    this.fabrics = fabrics;
    this.gpus = gpus;
    allocator = fabrics.allocator;
    receiving =
        new Inbound.Shared(
            allocator,
            new SharedBudget(sharedBudgetBytes, allocator.cap()),
            new HeapAllowance(Runtime.getRuntime().maxMemory() / 2));
  }

  /** Off the loop. */
  public void trimIdle() {
    fabrics.trimIdle();
    gpus.trimIdle();
  }

  /** Once no channel is left. Off the loop. */
  public void close() {
    gpus.close();
    fabrics.close();
  }
}
