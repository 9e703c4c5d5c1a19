package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.NOT_SENT;
import static io.tensorferry.tests.channel.Rig.LARGE;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Channel.Offer;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.Channel.Returned;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.ChannelInfo.NicPair;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Outcome;
import java.io.IOException;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.TestMethodOrder;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Channels to another JVM, which echoes. The tests that end it run last, to start fewer JVMs. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
abstract class TwoProcessSuite {
  private static final int SLOW_BYTES = CancelContract.SLOW_BYTES;

  final String provider;
  private PeerProcess peer;

  TwoProcessSuite(String provider) {
    this.provider = provider;
  }

  @AfterAll
  void endPeer() {
    if (peer != null) {
      peer.close();
    }
  }

  @Order(1)
  @ParameterizedTest
  @CsvSource({"1, 1", "2, 2", "2, 3"})
  void everyPairOfTheMatrixCarriesTraffic(int localNics, int remoteNics) throws IOException {
    Endpoint endpoint = startEcho(remoteNics);
    try (Rig rig = new Rig(provider, Rig.chunksOver(provider, localNics))) {
      End client = rig.dial(endpoint, "chunk-size = 64KiB");
      long[] sizes = {2 << 20, SMALL, LARGE};
      for (int i = 0; i < 3; i++) {
        client.send(i, sizes);
      }
      for (int i = 0; i < 3; i++) {
        client.receive(i, sizes);
      }
      ChannelInfo info = client.inspect();
      assertThat(info.provider()).isEqualTo(provider);
      assertThat(info.pairs())
          .extracting(pair -> pair.localNic() * remoteNics + pair.remoteNic())
          .isEqualTo(IntStream.range(0, localNics * remoteNics).boxed().toList());
      assertThat(info.pairs())
          .allMatch(
              pair -> pair.problem().isEmpty() && pair.bytesSent() > 0 && pair.bytesReceived() > 0);
      assertThat(info.pairs().stream().mapToLong(NicPair::bytesReceived).sum())
          .isEqualTo(3 * LongStream.of(sizes).sum());
    }
  }

  /** The peer timeout is far above the test's patience, so it cannot be what notices. */
  @Test
  void aKilledReceiverFailsTheSend() throws IOException {
    Endpoint endpoint = startEcho(1);
    try (Rig rig = new Rig(provider, Rig.chunksOver(provider, 1))) {
      End client = rig.dial(endpoint, Rig.TINY_CHUNKS);
      client.onceMoving(NicPair::bytesSent, peer::close);
      client.send(0, SLOW_BYTES);
      client.send(1, SLOW_BYTES);
      assertThat(client.outcomes(2)).isEqualTo(Map.of(0, NOT_SENT, 1, NOT_SENT));
      assertThat(client.expectClosed(Kind.PEER_LOST).undelivered()).isEqualTo(2);
    }
  }

  @Test
  void aKilledSenderReturnsTheReceiversMemory() throws IOException {
    Endpoint endpoint = startEcho(1);
    try (Rig rig = new Rig(provider, Rig.chunksOver(provider, 1))) {
      End client = rig.dial(endpoint, Rig.TINY_CHUNKS + ", receive-mode = offers");
      client.send(0, SLOW_BYTES);
      Offer echo = client.take(Offer.class);
      client.onceMoving(NicPair::bytesReceived, peer::close);
      echo.accept(rig.buffers(SLOW_BYTES), "half full");
      client.expectClosed(Kind.PEER_LOST);
      assertThat(client.all(Returned.class))
          .extracting(Returned::token)
          .containsExactly("half full");
      assertThat(client.all(Received.class)).isEmpty();
    }
  }

  @Test
  void aFrozenPeerBecomesATypedFailure() throws IOException {
    Endpoint endpoint = startEcho(1);
    try (Rig rig = new Rig(provider, Rig.chunksOver(provider, 1))) {
      End client = rig.dial(endpoint, "peer-timeout = 3s");
      client.send(0, SMALL);
      client.expectAnswer(0, Outcome.DELIVERED);
      client.receive(0, SMALL);
      peer.freeze();
      // The first leaves at once. The second is more than a chunk, and so waits for a grant.
      client.send(1, SMALL);
      client.send(2, 2 << 20);
      assertThat(client.outcomes(2)).isEqualTo(Map.of(1, Outcome.UNKNOWN, 2, NOT_SENT));
      assertThat(client.expectClosed(Kind.PEER_LOST).reason().message()).contains("peer-timeout");
    } finally {
      peer.close();
    }
  }

  private Endpoint startEcho(int nics) throws IOException {
    String config = Rig.chunksOver(provider, nics);
    if (peer == null || !peer.isAlive()) {
      peer = new PeerProcess();
    }
    return Endpoint.parse(peer.ask("echo %s %s %s".formatted(provider, Rig.ANY_PORT, config)));
  }
}
