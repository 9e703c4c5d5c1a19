package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DECLINED;
import static io.tensorferry.actors.Outcome.DELIVERED;
import static io.tensorferry.actors.Outcome.NOT_SENT;
import static io.tensorferry.tests.channel.Rig.LARGE;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Answer;
import io.tensorferry.actors.Channel.Established;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.internal.Frames;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Each limit lets through what is at it, and names itself to what is past it. */
class LimitsTest extends SharedRig {
  private static final int LIMIT = 40;

  @ParameterizedTest
  @ValueSource(
      strings = {
        "max-message-size",
        "max-descriptor-size",
        "max-tensors",
        "max-metadata-entries",
        "max-name-length",
        "max-rank"
      })
  void aMessagePastTheReceiversLimitNeverLeavesTheSender(String setting) throws IOException {
    Inbox<ConnectionRequest> gatekeeper = new Inbox<>(rig);
    Endpoint endpoint = rig.listenForRequests(gatekeeper, setting + " = " + LIMIT);
    End client = rig.dial(endpoint, "");
    send(client, "before the handshake", setting, LIMIT + 1);
    client.inspect();
    End server = rig.end();
    gatekeeper.take(ConnectionRequest.class).accept(server.ref());
    assertThat(client.expectAnswer("before the handshake", DECLINED).reason()).contains(setting);

    send(client, "past", setting, LIMIT + 1);
    assertThat(client.expectAnswer("past", DECLINED).reason())
        .contains("with 41 ", "limit of 40", "tensorferry.channel." + setting);
    send(client, "at", setting, LIMIT);
    client.expectAnswer("at", DELIVERED);
    assertThat(server.inspect().messagesReceived()).isOne();
    client.tell(Channel.close());
    assertThat(client.expectClosed(Kind.CLOSED).undelivered()).isEqualTo(2);

    // A sender that has not heard of the limit is stopped by the receiver.
    try (RoundRobinProxy relay = new RoundRobinProxy(endpoint)) {
      relay.editFromListener = bytes -> bytes.replace("limits", "unread");
      End unaware = rig.dial(relay.endpoint(), "");
      End strict = rig.end();
      gatekeeper.take(ConnectionRequest.class).accept(strict.ref());
      send(unaware, "past", setting, LIMIT + 1);
      assertThat(strict.expectClosed(Kind.PROTOCOL_ERROR).reason().message()).contains(setting);
      assertThat(unaware.expectClosed(Kind.PEER_LOST).reason().message()).contains(setting);
      assertThat(strict.all(Received.class)).isEmpty();
    }
  }

  @Test
  void theQueueCountsTheBytesOfSendsThatAreOnTheirWay() {
    Link link = rig.open("max-queued-bytes = " + 2 * LARGE, "receive-mode = offers");
    End client = link.client();
    client.send(0, LARGE);
    client.send(1, LARGE);
    client.send(2, 1);
    Answer refused = client.expectAnswer(2, NOT_SENT);
    assertThat(refused.reason()).contains("max-queued-bytes");
    assertThat(refused.needsResume()).isTrue();
    for (int i = 0; i < 2; i++) {
      link.server().take(Channel.Offer.class).acceptIntoPool();
      client.expectAnswer(i, DELIVERED);
    }
    client.tell(Channel.resume());
    client.send(3, 3 * LARGE);
    link.server().take(Channel.Offer.class).acceptIntoPool();
    client.expectAnswer(3, DELIVERED);
  }

  @Test
  void aMessageThatDoesNotFitTheSmallerFrameGoesInChunks() {
    Link link = rig.open("", "max-frame-size = 2KiB");
    int fits = Frames.maxInlineBytes(2048);
    link.client().send(0, fits);
    link.client().send(1, fits + 1);
    link.server().receive(0, fits);
    link.server().receive(1, fits + 1);
    assertThat(link.server().inspect().pairs().get(0).bytesReceived()).isEqualTo(fits + 1);
  }

  @Test
  void aHandshakeMessagePastTheLimitEndsTheChannel() {
    Inbox<Channel.Event> handler = new Inbox<>(rig);
    var wordy = rig.settings("").withMetadata(Map.of("key", "v".repeat(4000)));
    try (var listener = Rig.await(rig.ferry.listen(Rig.ANY_PORT, handler.ref(), wordy))) {
      String refusal = refusalOf(rig.dial(listener.endpoint(), "max-handshake-size = 2KiB"));
      int bytes = Integer.parseInt(refusal.replaceAll(".*frame of (\\d+) bytes.*", "$1"));
      assertThat(refusalOf(rig.dial(listener.endpoint(), "max-handshake-size = " + (bytes - 1))))
          .contains("tensorferry.channel.max-handshake-size");
      rig.dial(listener.endpoint(), "max-handshake-size = " + bytes).first(Established.class);
    } finally {
      handler.stop();
    }
  }

  @Test
  void theLeastNestingIsEnoughForTheHandshake() {
    rig.open("max-handshake-nesting = 4", "max-handshake-nesting = 4").expectAlive();
  }

  @Test
  void aPeerWithTooManyNicsIsToldWhy() {
    try (Rig wide = new Rig("tcp", Rig.nics("tcp", 2))) {
      wide.dial(rig.listen(rig.end().ref(), "max-peer-nics = 2"), "").first(Established.class);
      End refused = wide.dial(rig.listen(rig.end().ref(), "max-peer-nics = 1"), "");
      assertThat(refused.expectClosed(Kind.INCOMPATIBLE).reason().message())
          .contains("tensorferry.channel.max-peer-nics");
    }
  }

  @Test
  void aChannelTooManyIsRefusedUntilAnotherHasClosed() {
    try (Rig limited = new Rig("tcp", "tensorferry.max-channels = 2")) {
      Link link = limited.open();
      Endpoint outside = rig.listen(rig.end().ref(), "");
      End dialled = limited.dial(outside, "");
      dialled.send(0, SMALL);
      dialled.expectAnswer(0, NOT_SENT);
      assertThat(dialled.expectClosed(Kind.LOCAL_FAILURE).reason().message())
          .contains("tensorferry.max-channels");
      End stranger = rig.dial(limited.listen(limited.end().ref(), ""), "");
      assertThat(stranger.expectClosed(Kind.REJECTED).reason().message())
          .contains("tensorferry.max-channels");

      link.expectAlive();
      link.client().tell(Channel.close());
      link.client().expectClosed(Kind.CLOSED);
      limited.dial(outside, "").first(Established.class);
    }
  }

  private static String refusalOf(End end) {
    return end.expectClosed(Kind.PROTOCOL_ERROR).reason().message();
  }

  private void send(End end, String token, String setting, int amount) {
    end.tell(Channel.send(message(setting, amount)).answerTo(end.ref(), token).confirmDelivery());
  }

  /** A message with exactly that amount of what the setting limits. */
  private TensorMessage message(String setting, int amount) {
    return switch (setting) {
      case "max-message-size" -> rig.buffers(amount - 1, 1);
      // Two counts, and a scalar's length, dtype and rank.
      case "max-descriptor-size" -> scalar("n".repeat(amount - 12));
      case "max-tensors" -> rig.buffers(new long[amount]);
      case "max-name-length" -> scalar("é" + "n".repeat(amount - 2));
      case "max-rank" ->
          TensorMessage.of(
              "t",
              rig.ferry.allocate(DType.U8, LongStream.generate(() -> 1).limit(amount).toArray()));
      default -> {
        TensorMessage.Builder builder = TensorMessage.builder();
        IntStream.range(0, amount).forEach(key -> builder.metadata("k" + key, ""));
        yield builder.build();
      }
    };
  }

  private TensorMessage scalar(String name) {
    return TensorMessage.of(name, rig.ferry.allocate(DType.U8));
  }
}
