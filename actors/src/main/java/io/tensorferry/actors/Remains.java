package io.tensorferry.actors;

/** What it takes to answer for a channel that has stopped. */
record Remains(
    Audience audience, CloseReason closeReason, Undelivered undelivered, ChannelInfo info) {
  String reason() {
    return closeReason.message();
  }

  Channel.Closed closed() {
    return new Channel.Closed(audience.channel(), closeReason, undelivered.count());
  }
}
