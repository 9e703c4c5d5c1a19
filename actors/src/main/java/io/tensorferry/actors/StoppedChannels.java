package io.tensorferry.actors;

import akka.actor.typed.ActorRef;
import akka.actor.typed.javadsl.Adapter;
import java.util.Collections;
import java.util.Map;
import java.util.WeakHashMap;
import org.jspecify.annotations.Nullable;

/**
 * Remembers how each channel ended, for as long as anybody can still tell it something.
 * Thread-safe.
 */
final class StoppedChannels {
  /** Must not refer to its channel, or the weak key would never go. */
  private record Entry(
      ActorRef<Channel.Event> handler,
      CloseReason reason,
      Undelivered undelivered,
      ChannelInfo info) {}

  /** By the path object, which is reachable for as long as any reference to the channel is. */
  private final Map<akka.actor.ActorPath, Entry> entries =
      Collections.synchronizedMap(new WeakHashMap<>());

  void put(Remains remains) {
    Audience audience = remains.audience();
    entries.put(
        audience.channel().path(),
        new Entry(
            audience.handler(), remains.closeReason(), remains.undelivered(), remains.info()));
  }

  /** Null unless {@code channel} is one of ours that has stopped. */
  @Nullable Remains get(akka.actor.ActorRef channel) {
    Entry entry = entries.get(channel.path());
    return entry == null
        ? null
        : new Remains(
            new Audience(Adapter.toTyped(channel), entry.handler),
            entry.reason,
            entry.undelivered,
            entry.info);
  }
}
