package io.tensorferry.actors;

import io.tensorferry.actors.internal.Loop;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.tensors.internal.pool.SharedBudget;
import io.tensorferry.verbs.internal.Device;
import io.tensorferry.verbs.internal.Provider;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** What all of an actor system's channels share. Thread-safe. */
final class Services {
  /** Staging takes at most this part of what a device may lock, over all loops. */
  private static final int LOCKABLE_SHARE = 8;

  final String systemName;
  final Allocator allocator;
  final SharedBudget sharedBudget;
  final GpuServices gpus;
  final HeapAllowance descriptorHeap = new HeapAllowance(Runtime.getRuntime().maxMemory() / 2);
  final LiveChannels channels = new LiveChannels();
  final Statistics statistics = new Statistics();
  final StoppedChannels stopped = new StoppedChannels();

  private final List<Provider> providers;
  private final int loopCount;
  private final Map<Loop, RegisteredStaging> stagings = new ConcurrentHashMap<>();

  Services(
      String systemName,
      Allocator allocator,
      long sharedBudgetBytes,
      List<Provider> providers,
      int loopCount,
      GpuServices gpus) {
    this.gpus = gpus;
    this.systemName = systemName;
    this.allocator = allocator;
    this.sharedBudget = new SharedBudget(sharedBudgetBytes, allocator.cap());
    this.providers = providers;
    this.loopCount = loopCount;
  }

  Provider provider(String label) {
    return providers.stream()
        .filter(provider -> provider.kind().label().equals(label))
        .findFirst()
        .orElseThrow();
  }

  /** The loop's staging buffers, registered with these devices. Off the loop. */
  Staging registeredStaging(Loop loop, List<Device> devices) {
    long lockableBytes = devices.get(0).limits().lockableBytes() / LOCKABLE_SHARE / loopCount;
    RegisteredStaging staging =
        stagings.computeIfAbsent(
            loop, key -> new RegisteredStaging(allocator.cap(), lockableBytes));
    devices.forEach(staging::prepare);
    return staging;
  }

  /** Off the loop. */
  void trimIdle() {
    providers.forEach(Provider::trimIdle);
    allocator.trimIdle();
    gpus.trimIdle();
  }

  /** Once no channel is left. Off the loop. */
  void close() {
    stagings.values().forEach(RegisteredStaging::close);
    gpus.close();
    allocator.close();
    providers.forEach(Provider::close);
  }
}
