package io.tensorferry.actors.internal.fabric;

import io.tensorferry.actors.internal.loop.Loop;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.verbs.internal.Device;
import io.tensorferry.verbs.internal.Provider;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.IntSupplier;

/**
 * What all of an actor system's matrices share: providers, memory and staging buffers. Thread-safe.
 */
public final class FabricServices {
  /** Staging takes at most this part of what a device may lock, over all loops. */
  private static final int LOCKABLE_SHARE = 8;

  public final Allocator allocator;

  /** Set only by tests, to have this system ask for shm over a socket as Python does. */
  public volatile boolean requiresSocket;

  /** How many channels share the locked-memory limit. */
  final IntSupplier channels;

  private final List<Provider> providers;
  private final int loopCount;
  private final Map<Loop, RegisteredStaging> stagings = new ConcurrentHashMap<>();

  public FabricServices(
      Allocator allocator, List<Provider> providers, int loopCount, IntSupplier channels) {
    this.allocator = allocator;
    this.providers = providers;
    this.loopCount = loopCount;
    this.channels = channels;
  }

  public Provider provider(String label) {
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
  public void trimIdle() {
    providers.forEach(Provider::trimIdle);
    allocator.trimIdle();
  }

  /** Once no channel is left. Off the loop. */
  public void close() {
    stagings.values().forEach(RegisteredStaging::close);
    allocator.close();
    providers.forEach(Provider::close);
  }
}
