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
  void applyTo(Session session) {
    if (claimFor(session.context.audience)) {
      session.inbound.post(supply);
    }
  }

  @Override
  void refuse(Remains channel) {
    if (claimFor(channel.audience())) {
      supply.giveBack(channel.audience(), channel.reason());
    }
  }

  /** Answers a second telling itself. */
  boolean claimFor(Audience audience) {
    boolean first = claim();
    if (!first) {
      audience.returned(null, supply.token, USED_TWICE);
    }
    return first;
  }
}
