package io.tensorferry.tests.faults;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.ChannelState;
import io.tensorferry.tests.channel.Rig;
import io.tensorferry.tests.channel.Signals;
import io.tensorferry.tests.faults.Party.Side;
import io.tensorferry.tests.python.PythonPeer;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** Loss and partitions between two network namespaces. */
class NetworkFaultTest {
  private static final String USUAL_TIMEOUTS = "handshake-timeout = 10s, peer-timeout = 10s";

  @AutoClose private static Network network;

  private record Ends(Side server, Side client) {}

  @BeforeAll
  static void connect() throws IOException {
    Network.assumeAvailable();
    network = new Network();
    network.connect();
  }

  @AfterEach
  void heal() throws IOException {
    network.lose(0);
    network.server.awaitEmptyPool();
    network.client.awaitEmptyPool();
  }

  @Test
  void shmInEitherFormGivesWayToTcpAndSaysWhy() {
    Status rings = open(Script.EXCHANGE, "").client.awaitEnd();
    network.server.ask("require-socket", "");
    Status socket = open(Script.EXCHANGE, "").client.awaitEnd();

    for (Status end : List.of(rings, socket)) {
      assertThat(end).matches(Status::isCompleteExchange);
      assertThat(end.provider()).isEqualTo("tcp");
      assertThat(end.detail()).contains("network namespace");
    }
  }

  @Test
  void aLossOfFivePercentChangesNoByte() throws IOException {
    network.lose(5);

    assertThat(open(Script.EXCHANGE, "").client.awaitEnd()).matches(Status::isCompleteExchange);

    List<Long> dropped = List.of(network.dropped(network.server), network.dropped(network.client));
    assertThat(dropped).allMatch(packets -> packets > 20);
    System.out.println("5% loss: dropped " + dropped + " packets");
  }

  @Test
  void aPartitionThatHealsInTimeLosesNothing() throws IOException {
    Side client = streaming("").client;

    network.lose(100);
    Rig.awaitTrue(
        () -> "nothing was dropped",
        () -> network.dropped(network.server) + network.dropped(network.client) > 0);
    int before = client.status().verified();
    network.lose(0);

    client.await(status -> status.verified() > before + Talker.EXCHANGED);
    client.order(Talker.Order.FINISH);
    assertThat(client.awaitEnd().kind()).isEqualTo("CLOSED");
  }

  @Test
  void aPartitionFailsBothEndsAndANewChannelWorksAfterIt() throws IOException {
    Ends idle = open(Script.ECHO, USUAL_TIMEOUTS);
    Ends busy = streaming(USUAL_TIMEOUTS);
    idle.client.awaitState(ChannelState.ESTABLISHED);

    long cutNs = System.nanoTime();
    network.lose(100);
    Side late = open(Script.EXCHANGE, USUAL_TIMEOUTS).client;

    List<Status> ends =
        List.of(idle.server, idle.client, busy.server, busy.client).stream()
            .map(Side::awaitEnd)
            .toList();
    assertThat(ends).allMatch(end -> end.kind().equals("PEER_LOST"));
    assertThat(late.awaitEnd().kind()).isEqualTo("UNREACHABLE");
    System.out.println(
        "Partition: idle and busy ends failed after "
            + ends.stream().map(end -> end.millisAfter(cutNs)).toList()
            + " ms");
    network.lose(0);
    assertThat(open(Script.EXCHANGE, "").client.awaitEnd()).matches(Status::isCompleteExchange);
  }

  @Test
  void aStoppedPythonPeerIsWaitedForUntilItIsKilledOrCutOff() throws IOException {
    PythonPeer.assumeInstalled();
    Side cut = network.server.listen(Network.SERVER_HOST, Script.STREAM, "peer-timeout = 2500ms");
    Side killed = network.server.listen(Network.SERVER_HOST, Script.STREAM, "");
    Side clock = network.server.listen(Network.SERVER_HOST, Script.ECHO, "peer-timeout = 6s");
    try (PythonPeer first = pythonEcho(cut);
        PythonPeer second = pythonEcho(killed)) {
      List.of(cut, killed).forEach(side -> side.await(status -> status.verified() > 0));
      Signals.freeze(second.pid());
      Signals.freeze(first.pid());

      // A JVM that stops next is lost after longer than any limit of the first channel.
      Side jvm = network.client.dial(clock.endpoint, Script.ECHO, "");
      clock.awaitState(ChannelState.ESTABLISHED);
      network.client.process.freeze();
      try {
        assertThat(clock.awaitEnd().kind()).isEqualTo("PEER_LOST");
      } finally {
        network.client.process.thaw();
      }
      jvm.awaitEnd();

      int before = cut.status().verified();
      Signals.thaw(first.pid());
      cut.await(status -> status.verified() > before + Talker.EXCHANGED);

      // Its timeouts are above the test's patience.
      ProcessHandle.of(second.pid()).orElseThrow().destroyForcibly();
      assertThat(killed.awaitEnd().kind()).isEqualTo("PEER_LOST");

      Signals.freeze(first.pid());
      network.lose(100);
      long cutNs = System.nanoTime();
      Status end = cut.awaitEnd();
      assertThat(end.detail()).contains("cut off");
      System.out.println("A stopped Python peer was lost after " + end.millisAfter(cutNs) + " ms");
    }
  }

  private static PythonPeer pythonEcho(Side listener) throws IOException {
    List<String> wrapper = List.of("nsenter", "--net", "--target=" + network.client.process.pid());
    return new PythonPeer(wrapper, "jvm_peer.py", List.of("echo_for_ever", "" + listener.endpoint));
  }

  private static Ends streaming(String timeouts) {
    Ends ends = open(Script.STREAM, timeouts);
    ends.client.await(status -> status.verified() > 0);
    return ends;
  }

  private static Ends open(Script script, String timeouts) {
    String settings = Party.settings("providers = [shm, tcp]", timeouts);
    Side server = network.server.listen(Network.SERVER_HOST, Script.ECHO, settings);
    return new Ends(server, network.client.dial(server.endpoint, script, settings));
  }
}
