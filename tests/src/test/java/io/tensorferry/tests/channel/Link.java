package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DELIVERED;
import static io.tensorferry.tests.channel.Rig.LARGE;

/** Both ends of an established channel. */
record Link(End client, End server) {
  /** Shows that the channel still works, towards a server that receives into the pool. */
  void expectAlive() {
    client.send(-1, LARGE);
    server.receive(-1, LARGE);
    client.expectAnswer(-1, DELIVERED);
  }
}
