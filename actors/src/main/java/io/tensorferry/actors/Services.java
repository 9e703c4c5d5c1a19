package io.tensorferry.actors;

import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.tensors.internal.pool.SharedBudget;

/** What all of an actor system's channels share. Thread-safe. */
final class Services {
  final String systemName;
  final FabricServices fabrics;
  final Allocator allocator;
  final GpuServices gpus;
  final Inbound.Shared receiving;
  final Statistics statistics = new Statistics();

  Services(String systemName, FabricServices fabrics, GpuServices gpus, long sharedBudgetBytes) {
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
  void trimIdle() {
    fabrics.trimIdle();
    gpus.trimIdle();
  }

  /** Once no channel is left. Off the loop. */
  void close() {
    gpus.close();
    fabrics.close();
  }
}
