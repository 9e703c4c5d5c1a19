package io.tensorferry.tests.faults;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.ChannelState;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.protocol.internal.BootstrapMessage;
import io.tensorferry.tests.channel.Rig;
import io.tensorferry.tests.faults.Party.Side;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Function;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.TestMethodOrder;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/**
 * One signal hits a process that has a channel in every state, as dialler and as listener, on each
 * provider. The tests share that process, so the kill comes last.
 */
@EnabledOnOs(OS.LINUX)
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
class SignalTest {
  private static final String TAKES_NOTHING = "receive-mode = posted";

  /** Where the victim is when the signal comes. The first five are its states. */
  private enum Moment {
    INITIALIZING,
    WAITING_FOR_HANDSHAKE_NUM_NICS,
    WAITING_FOR_HANDSHAKE_SETUP_INFO,
    WAITING_FOR_PEER_CONNECTED,
    WAITING_FOR_PEER_READY,
    IDLE,
    VICTIM_CLOSING,
    SURVIVOR_CLOSING,
    STREAMING;

    /** Only those that are to end the channel: any other could fire on a busy machine first. */
    String usualTimeouts() {
      return "peer-timeout = 10s" + (awaited(true) == null ? "" : ", handshake-timeout = 10s");
    }

    /** The message that would end this state, or null after the handshake. */
    Class<? extends BootstrapMessage> awaited(boolean victimDials) {
      return switch (this) {
        case INITIALIZING ->
            victimDials ? BootstrapMessage.Welcome.class : BootstrapMessage.Hello.class;
        case WAITING_FOR_HANDSHAKE_NUM_NICS -> BootstrapMessage.HandshakeNumNics.class;
        case WAITING_FOR_HANDSHAKE_SETUP_INFO -> BootstrapMessage.HandshakeSetupInfo.class;
        case WAITING_FOR_PEER_CONNECTED -> BootstrapMessage.HandshakeConnected.class;
        case WAITING_FOR_PEER_READY -> BootstrapMessage.HandshakeReady.class;
        default -> null;
      };
    }
  }

  private record Held(Moment moment, String provider, boolean victimDials, Side own, Side theirs) {
    @Override
    public String toString() {
      return (victimDials ? "a dialler in " : "a listener in ") + moment + " on " + provider;
    }
  }

  @AutoClose private Party victim;
  @AutoClose private Party survivor;
  private final List<Relay> relays = new ArrayList<>();

  @BeforeAll
  void start() throws IOException {
    victim = Party.inChild();
    survivor = Party.inThisJvm();
  }

  @AfterEach
  void nothingIsLeft() throws IOException {
    for (Relay relay : relays) {
      relay.close();
    }
    relays.clear();
    survivor.awaitEmptyPool();
  }

  /** Also shows that the relays break nothing, so that the other tests see the signal's effect. */
  @Test
  @Order(1)
  void aPauseLosesNothing() throws IOException {
    List<Moment> moments = new ArrayList<>(List.of(Moment.values()));
    moments.removeAll(List.of(Moment.IDLE, Moment.VICTIM_CLOSING, Moment.SURVIVOR_CLOSING));
    List<Held> channels = holdEach(moments, moment -> "");

    victim.process.freeze();
    relays.forEach(Relay::release);
    victim.process.thaw();

    channels.stream()
        .filter(channel -> channel.moment == Moment.STREAMING)
        .forEach(channel -> channel.own.order(Talker.Order.FINISH));
    for (Held channel : channels) {
      assertThat(channel.own.awaitEnd())
          .as("%s", channel)
          .matches(end -> end.kind().equals("CLOSED") && end.verified() >= Talker.EXCHANGED);
    }
  }

  @Test
  @Order(2)
  void aFrozenProcessBecomesATypedFailureAndRecoversWhenThawed() throws IOException {
    List<Held> channels = holdEach(List.of(Moment.values()), Moment::usualTimeouts);

    long signalNs = System.nanoTime();
    victim.process.freeze();
    try {
      relays.forEach(Relay::release);
      expectEnds("SIGSTOP", signalNs, channels, "TIMED_OUT", "PEER_LOST");
    } finally {
      victim.process.thaw();
    }

    for (Held channel : channels) {
      // A listener that wakes to a hello and its abort together may never make a channel.
      if (channel.victimDials || channel.moment != Moment.INITIALIZING) {
        assertThat(channel.theirs.awaitEnd().kind())
            .as("%s", channel)
            .isIn("PEER_LOST", "INCOMPATIBLE");
      }
    }
    victim.awaitEmptyPool();
    assertThat(survivor.exchangeWith(victim, "")).matches(Status::isCompleteExchange);
  }

  /** Every timeout is above the test's patience, so only the system's report can end these. */
  @Test
  @Order(3)
  void aKilledProcessBecomesATypedFailure() throws IOException {
    List<Held> channels = holdEach(List.of(Moment.values()), moment -> "");

    long signalNs = System.nanoTime();
    victim.close();

    expectEnds("SIGKILL", signalNs, channels, "PEER_LOST");
  }

  private static void expectEnds(
      String signal, long signalNs, List<Held> channels, String... kindsInHandshake) {
    Map<String, LongSummaryStatistics> delays = new TreeMap<>();
    for (Held channel : channels) {
      Status end = channel.own.awaitEnd();
      boolean inHandshake = channel.moment.awaited(true) != null;
      assertThat(end.kind())
          .as("%s: %s", channel, end)
          .isIn(inHandshake ? List.of(kindsInHandshake) : List.of("PEER_LOST"));
      assertThat(end.detail()).contains(Party.LOOPBACK);
      delays
          .computeIfAbsent(inHandshake ? "in" : "after", phase -> new LongSummaryStatistics())
          .accept(end.millisAfter(signalNs));
    }
    delays.forEach(
        (phase, ms) ->
            System.out.printf(
                "%s %s the handshake: %d channels ended after %d to %d ms%n",
                signal, phase, ms.getCount(), ms.getMin(), ms.getMax()));
  }

  private List<Held> holdEach(List<Moment> moments, Function<Moment, String> timeouts)
      throws IOException {
    List<Held> channels = new ArrayList<>();
    for (Moment moment : moments) {
      for (String provider : List.of("shm", "tcp")) {
        for (boolean victimDials : List.of(true, false)) {
          // One at a time, so that no step of a handshake spends its deadline behind the others.
          Held channel = open(moment, provider, victimDials, timeouts.apply(moment));
          relays.forEach(relay -> Rig.await(relay.holding));
          awaitMoment(channel);
          channels.add(channel);
        }
      }
    }
    return channels;
  }

  private Held open(Moment moment, String provider, boolean victimDials, String timeouts)
      throws IOException {
    String common = "providers = [" + provider + "]";
    String ownSettings =
        Party.settings(common, timeouts, moment == Moment.VICTIM_CLOSING ? TAKES_NOTHING : "");
    String theirSettings =
        Party.settings(common, moment == Moment.SURVIVOR_CLOSING ? TAKES_NOTHING : "");
    Script ownScript =
        switch (moment) {
          case IDLE, VICTIM_CLOSING -> Script.ECHO;
          case SURVIVOR_CLOSING -> Script.SEND_AND_CLOSE;
          case STREAMING -> Script.STREAM;
          default -> Script.EXCHANGE;
        };
    Script theirScript = moment == Moment.VICTIM_CLOSING ? Script.SEND_AND_CLOSE : Script.ECHO;
    Side listener =
        victimDials
            ? survivor.listen(ownScript, ownSettings)
            : victim.listen(theirScript, theirSettings);
    Endpoint endpoint = listener.endpoint;
    if (moment.awaited(victimDials) != null) {
      Relay relay = new Relay(endpoint, moment.awaited(victimDials), !victimDials);
      relays.add(relay);
      endpoint = relay.endpoint();
    }
    return victimDials
        ? new Held(
            moment, provider, true, listener, victim.dial(endpoint, theirScript, theirSettings))
        : new Held(
            moment, provider, false, survivor.dial(endpoint, ownScript, ownSettings), listener);
  }

  private static void awaitMoment(Held channel) {
    switch (channel.moment) {
      case IDLE -> awaitStates(channel, ChannelState.ESTABLISHED, ChannelState.ESTABLISHED);
      case VICTIM_CLOSING -> awaitStates(channel, ChannelState.ESTABLISHED, ChannelState.CLOSING);
      case SURVIVOR_CLOSING -> awaitStates(channel, ChannelState.CLOSING, ChannelState.ESTABLISHED);
      case STREAMING -> channel.own.await(status -> status.verified() >= Talker.EXCHANGED);
      default -> {
        // A listener has no channel to report a state until it has the hello.
        if (channel.victimDials || channel.moment != Moment.INITIALIZING) {
          channel.theirs.awaitState(ChannelState.valueOf(channel.moment.name()));
        }
      }
    }
  }

  private static void awaitStates(Held channel, ChannelState own, ChannelState theirs) {
    channel.own.awaitState(own);
    channel.theirs.awaitState(theirs);
  }
}
