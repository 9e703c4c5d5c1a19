package io.tensorferry.tests.faults;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.tests.faults.Party.Side;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.TreeMap;
import java.util.concurrent.locks.LockSupport;

/** The soak's load: channels that come and go between one party and a child that gets killed. */
final class Churn implements AutoCloseable {
  static final int CHANNELS_PER_ROUND = 10;

  private static final List<String> PROVIDERS = List.of("shm", "tcp");

  /** How the diallers that lived to tell saw their channels end. */
  final Map<String, Integer> endings = new TreeMap<>();

  int opened;
  int kills;
  long verified;

  private final Party survivor;
  private final Endpoint survivorEndpoint;
  private final SplittableRandom random;
  private Party peer;
  private Endpoint peerEndpoint;

  Churn(Party survivor, Endpoint survivorEndpoint, SplittableRandom random) {
    this.survivor = survivor;
    this.survivorEndpoint = survivorEndpoint;
    this.random = random;
  }

  /** Opens channels both ways at once. Most finish an exchange, and some are cut short. */
  void round() throws IOException {
    List<Side> finishing = new ArrayList<>();
    List<Side> aborted = new ArrayList<>();
    for (int i = 0; i < CHANNELS_PER_ROUND; i++) {
      (random.nextInt(8) == 0 ? aborted : finishing)
          .add(dial(random.nextBoolean(), Script.EXCHANGE));
    }
    for (Side side : aborted) {
      side.await(status -> !status.state().isEmpty());
      pauseBriefly();
      side.order(Talker.Order.ABORT);
    }
    for (Side side : aborted) {
      assertThat(end(side).kind()).isIn("CLOSED", "TIMED_OUT");
    }
    for (Side side : finishing) {
      assertThat(end(side)).matches(Status::isCompleteExchange);
    }
  }

  /** Kills the peer while some channels stream and others are in their handshakes. */
  void killingRound() throws IOException {
    List<Side> own = new ArrayList<>();
    for (int i = 0; i < CHANNELS_PER_ROUND; i++) {
      boolean outward = i % 2 == 0;
      Side side = dial(outward, Script.STREAM);
      if (outward) {
        own.add(side);
      }
      if (i < CHANNELS_PER_ROUND / 2) {
        side.await(status -> status.verified() > 0);
      }
    }
    pauseBriefly();
    close();
    kills++;
    for (Side side : own) {
      Status status = end(side);
      // With one provider allowed, a peer that dies during its hand-over leaves none that works.
      assertThat(status.kind()).as("%s", status).isIn("PEER_LOST", "UNREACHABLE", "INCOMPATIBLE");
    }
  }

  @Override
  public void close() {
    if (peer != null) {
      peer.close();
      peer = null;
    }
  }

  private Side dial(boolean outward, Script script) throws IOException {
    if (peer == null) {
      peer = Party.inChild();
      peerEndpoint = peer.serve(Party.LOOPBACK, "");
    }
    opened++;
    String settings = "providers = [" + PROVIDERS.get(random.nextInt(PROVIDERS.size())) + "]";
    long seed = random.nextInt(1, Integer.MAX_VALUE);
    return outward
        ? survivor.dial(peerEndpoint, script, settings, seed)
        : peer.dial(survivorEndpoint, script, settings, seed);
  }

  private Status end(Side side) {
    Status status = side.awaitEnd();
    verified += status.verified();
    endings.merge((status.kind() + " " + status.provider()).strip(), 1, Integer::sum);
    return status;
  }

  private void pauseBriefly() {
    LockSupport.parkNanos(random.nextLong(1L << random.nextInt(16, 25)));
  }
}
