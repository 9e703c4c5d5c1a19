package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DELIVERED;
import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.CloseReason.Kind;
import java.io.IOException;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Real sockets that break or change a bit in the middle of a message. */
class TcpPathFaultTest {
  private static final Rig RIG = new Rig("tcp", Rig.nics("tcp", 2));
  private static final int MESSAGE_BYTES = 8 << 20;
  private static final int MID_CHUNK = 100_000;

  private final End server = RIG.end();

  @AfterEach
  void finish() {
    RIG.finishTest();
  }

  @AfterAll
  static void stop() {
    RIG.close();
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 3})
  void aMessageArrivesOnceThoughLanesBreakUnderIt(int brokenLanes) throws IOException {
    FaultyProxy.Fault cut =
        (connection, offset, bytes, length) -> {
          if (connection >= 1 && connection <= brokenLanes && offset > MID_CHUNK) {
            throw new IOException("cut");
          }
        };
    try (FaultyProxy proxy = new FaultyProxy(RIG.listen(server.ref(), ""), cut)) {
      End client = RIG.dial(proxy.endpoint(), "");
      assertThat(client.first(Channel.Established.class).info().pairs())
          .hasSize(4)
          .allMatch(pair -> pair.problem().isEmpty());
      client.send(1, MESSAGE_BYTES);
      server.receive(1, MESSAGE_BYTES);
      client.expectAnswer(1, DELIVERED);
      new Link(client, server).expectAlive();
      assertThat(server.inspect().pairs())
          .filteredOn(pair -> pair.problem().isPresent())
          .hasSize(brokenLanes);
      client.tell(Channel.close());
      assertThat(client.expectClosed(Kind.CLOSED).succeeded()).isTrue();
      server.expectClosed(Kind.PEER_CLOSED);
      assertThat(server.all(Channel.Received.class)).hasSize(2);
    }
  }

  @Test
  void aChangedBitEndsTheChannelAndIsNeverDelivered() throws IOException {
    try (FaultyProxy proxy =
        new FaultyProxy(
            RIG.listen(server.ref(), "checksums = on"), FaultyProxy.flipBitAt(MID_CHUNK))) {
      End client = RIG.dial(proxy.endpoint(), "");
      client.send(1, MESSAGE_BYTES);
      assertThat(server.expectClosed(Kind.CORRUPTED).reason().message()).contains("message 0");
      assertThat(client.expectClosed(Kind.PEER_LOST).reason().message()).contains("checksum");
      assertThat(client.take(Channel.Answer.class).succeeded()).isFalse();
      assertThat(server.all(Channel.Received.class)).isEmpty();
    }
  }
}
