package io.tensorferry.actors;

import io.tensorferry.actors.internal.Reason;

/** What it takes to answer for a channel that has stopped. */
record Remains(
    Audience audience, CloseReason closeReason, Undelivered undelivered, ChannelInfo info) {
  Reason reason() {
    return Reason.of(closeReason.message());
  }

  Channel.Closed closed() {
    return new Channel.Closed(audience.channel(), closeReason, undelivered.count());
  }
}
