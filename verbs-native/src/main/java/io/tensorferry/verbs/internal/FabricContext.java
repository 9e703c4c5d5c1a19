package io.tensorferry.verbs.internal;

import io.tensorferry.verbs.internal.memory.MemoryCap;

/**
 * What a channel gives its provider.
 *
 * @param poller the channel's loop
 * @param bootstrap the channel's connection, which {@code tcp} also uses for data
 * @param wake run on the loop when an armed completion queue may have work
 * @param memory what the provider's rings and buffers count against
 */
public record FabricContext(Poller poller, Bootstrap bootstrap, Runnable wake, MemoryCap memory) {
  /** For a fabric outside any actor system, under the default cap. */
  public FabricContext(Poller poller, Bootstrap bootstrap, Runnable wake) {
    this(poller, bootstrap, wake, new MemoryCap(0, () -> {}));
  }
}
