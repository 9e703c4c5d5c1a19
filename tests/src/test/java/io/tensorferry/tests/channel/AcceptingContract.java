package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.NOT_SENT;
import static io.tensorferry.tests.channel.Rig.LARGE;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Answer;
import io.tensorferry.actors.Channel.Closed;
import io.tensorferry.actors.Channel.Established;
import io.tensorferry.actors.Channel.Event;
import io.tensorferry.actors.Channel.Offer;
import io.tensorferry.actors.Channel.StateChanged;
import io.tensorferry.actors.ChannelState;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Listener;
import io.tensorferry.actors.ReceiveMode;
import java.io.IOException;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;

/** How a channel comes about. */
interface AcceptingContract extends OnRig {
  @Test
  default void eachHandlerSeesTheStatesThenMessagesThenOneClosed() {
    End server = rig().end();
    End client = rig().dial(rig().listen(server.ref(), ""), "");
    client.send(0, LARGE);
    server.tell(Channel.send(rig().message(1, SMALL)));
    client.receive(1, SMALL);
    client.tell(Channel.close());
    assertThat(client.expectClosed(Kind.CLOSED).succeeded()).isTrue();
    assertThat(server.expectClosed(Kind.PEER_CLOSED).succeeded()).isTrue();

    for (End end : List.of(client, server)) {
      assertThat(
              end.all(Event.class).stream()
                  .filter(event -> !(event instanceof Answer))
                  .map(
                      event ->
                          event instanceof StateChanged changed
                              ? changed.state().name()
                              : event.getClass().getSimpleName()))
          .containsExactly(
              "INITIALIZING",
              "WAITING_FOR_HANDSHAKE_NUM_NICS",
              "WAITING_FOR_HANDSHAKE_SETUP_INFO",
              "WAITING_FOR_PEER_CONNECTED",
              "WAITING_FOR_PEER_READY",
              "ESTABLISHED",
              "Received",
              "CLOSING",
              "Closed");
      assertThat(end.first(Established.class).info().provider()).isEqualTo(rig().provider);
    }
  }

  @Test
  default void anAcceptedPeerSurvivesItsListenersClose() {
    for (int round = 0; round < rig().scaled(30, 2); round++) {
      Inbox<ConnectionRequest> gatekeeper = new Inbox<>(rig());
      Listener listener =
          Rig.await(
              rig()
                  .ferry
                  .listenForRequests(Endpoint.parse(":0"), gatekeeper.ref(), rig().settings("")));
      End client = rig().dial(listener.endpoint(), "");
      End server = rig().end();
      gatekeeper.take(ConnectionRequest.class).accept(server.ref());
      listener.close();
      new Link(client, server).expectAlive();
    }
  }

  @Test
  default void aReportedPeerCanBeAcceptedAfterItsListenersClose() {
    Inbox<ConnectionRequest> gatekeeper = new Inbox<>(rig());
    Listener listener =
        Rig.await(
            rig()
                .ferry
                .listenForRequests(Endpoint.parse(":0"), gatekeeper.ref(), rig().settings("")));
    End client = rig().dial(listener.endpoint(), "");
    ConnectionRequest request = gatekeeper.take(ConnectionRequest.class);
    listener.close();
    Rig.await(listener.whenClosed());
    End server = rig().end();
    request.accept(server.ref());
    new Link(client, server).expectAlive();
  }

  @Test
  default void theOwnerSeesThePeerAndAcceptsItWithItsOwnSettings() {
    Inbox<ConnectionRequest> gatekeeper = new Inbox<>(rig());
    End client =
        rig()
            .dial(
                rig().listenForRequests(gatekeeper, ""),
                rig().settings("").withMetadata(Map.of("tenant", "café")));
    client.send(0, SMALL);
    ConnectionRequest request = gatekeeper.take(ConnectionRequest.class);
    assertThat(request.peer().metadata()).isEqualTo(Map.of("tenant", "café"));
    assertThat(request.peer().name()).isEqualTo(rig().system.name());
    assertThat(client.inspect().state()).isEqualTo(ChannelState.INITIALIZING);

    End server = rig().end();
    request.accept(
        server.ref(),
        rig().settings("").withReceiveMode(ReceiveMode.OFFERS).withMetadata(Map.of("shard", "3")));
    server.take(Offer.class).acceptIntoPool();
    server.receive(0, SMALL);
    assertThat(client.first(Established.class).info().peer().metadata())
        .isEqualTo(Map.of("shard", "3"));
    assertThatThrownBy(() -> request.reject("too late")).hasMessageContaining("answered already");
  }

  @Test
  default void aRejectedPeerSeesTheReasonAndHasSentNothing() {
    Inbox<ConnectionRequest> gatekeeper = new Inbox<>(rig());
    End client = rig().dial(rig().listenForRequests(gatekeeper, ""), "");
    client.send(0, SMALL);
    gatekeeper.take(ConnectionRequest.class).reject("unknown tenant\u001b[2J");

    assertThat(client.expectClosed(Kind.REJECTED).reason().message())
        .contains("unknown tenant")
        .doesNotContain("\u001b");
    client.expectAnswer(0, NOT_SENT);
  }

  @Test
  default void acceptingAPeerThatHasLeftEndsInClosed() {
    Inbox<ConnectionRequest> gatekeeper = new Inbox<>(rig());
    End client = rig().dial(rig().listenForRequests(gatekeeper, ""), "");
    ConnectionRequest request = gatekeeper.take(ConnectionRequest.class);
    client.tell(Channel.close());
    client.expectClosed(Kind.CLOSED);

    End server = rig().end();
    request.accept(server.ref());
    server.first(Closed.class);
    assertThat(server.all(Established.class)).isEmpty();
  }

  @Test
  default void channelsOutliveTheirListener() {
    End server = rig().end();
    Listener listener =
        Rig.await(rig().ferry.listen(Rig.ANY_PORT, server.ref(), rig().settings("")));
    End client = rig().dial(listener.endpoint(), "");
    server.first(Established.class);
    listener.close();
    Rig.await(listener.whenClosed());
    new Link(client, server).expectAlive();
  }

  @Test
  default void garbageAndSilenceCostOnlyTheirOwnConnection() throws IOException {
    End server = rig().end();
    Endpoint endpoint = rig().listen(server.ref(), "");
    byte[] noise = new byte[4096];
    new Random(1).nextBytes(noise);
    try (Socket silent = new Socket(endpoint.host(), endpoint.port())) {
      for (byte[] garbage :
          List.of(
              noise,
              new byte[64],
              "GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n"
                  .getBytes(StandardCharsets.US_ASCII))) {
        try (Socket socket = new Socket(endpoint.host(), endpoint.port())) {
          socket.getOutputStream().write(garbage);
          ConnectingTest.expectHangUp(socket);
        }
      }
      server.flush();
      assertThat(server.all(Event.class)).isEmpty();
      new Link(rig().dial(endpoint, ""), server).expectAlive();
    }
  }
}
