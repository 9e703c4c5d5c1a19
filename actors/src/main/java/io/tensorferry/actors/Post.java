package io.tensorferry.actors;

/**
 * A command from {@link Channel#post}. It holds the buffers, so tell it to a channel, once. Safe on
 * any thread.
 */
public final class Post extends Operation {
  final Supply supply;

  Post(Supply supply) {
    this.supply = supply;
  }

  @Override
  void applyTo(ChannelActor channel) {
    if (claimFor(channel.events)) {
      channel.session.inbound.post(supply);
    }
  }

  @Override
  void refuse(Remains closed, Audience events) {
    if (claimFor(events)) {
      supply.giveBack(events, closed.reason());
    }
  }

  /** Answers a second telling itself. */
  boolean claimFor(Audience events) {
    boolean first = claim();
    if (!first) {
      events.returned(null, supply.token, USED_TWICE);
    }
    return first;
  }
}
