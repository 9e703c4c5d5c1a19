package io.tensorferry.actors;

import io.tensorferry.actors.internal.receive.ReceiveBuffers;

/**
 * A command from {@link Channel#post}. It holds the buffers, so tell it to a channel, once. Safe on
 * any thread.
 */
public final class Post extends Operation {
  final ReceiveBuffers buffers;

  Post(ReceiveBuffers buffers) {
    this.buffers = buffers;
  }

  @Override
  void applyTo(ChannelActor channel) {
    if (claimFor(channel.events)) {
      channel.session.inbound.post(buffers);
    }
  }

  @Override
  void refuse(ClosedChannel closed, EventPublisher events) {
    if (claimFor(events)) {
      buffers.giveBack(events, closed.reason());
    }
  }

  /** Answers a second telling itself. */
  boolean claimFor(EventPublisher events) {
    boolean first = claim();
    if (!first) {
      events.returned(null, buffers.token, USED_TWICE);
    }
    return first;
  }
}
