package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.NOT_SENT;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.actors.Channel.Established;
import io.tensorferry.actors.Channel.Event;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.Endpoint;
import java.io.IOException;
import java.nio.file.Path;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.io.TempDir;

/** What the tests of who gets in share. Each end has two NICs, so a channel has three lanes. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
abstract class AdmissionSuite {
  static final String TWO_NICS = "tensorferry { tcp.nics = 2, ibverbs.devices = [absent0] }";

  @TempDir Path directory;
  Rig rig;
  ChannelSettings open;

  @BeforeAll
  void start() {
    rig = new Rig("tcp", TWO_NICS);
    open = rig.settings("");
  }

  @AfterEach
  void nothingLeaks() {
    rig.finishTest();
  }

  @AfterAll
  void terminate() {
    rig.close();
  }

  /** The listener ends with its handler, and so with the test. */
  Endpoint listen(End handler, ChannelSettings settings) {
    return listen(rig, handler, settings);
  }

  static Endpoint listen(Rig host, Inbox<Event> handler, ChannelSettings settings) {
    return Rig.await(host.ferry.listen(Rig.ANY_PORT, handler.ref(), settings)).endpoint();
  }

  /** A listener that takes several peers, and forgets them. */
  Endpoint listenForAll(ChannelSettings settings) {
    return listen(rig, new Inbox<>(rig), settings);
  }

  Link establish(ChannelSettings dialler, ChannelSettings listener) {
    End server = rig.end();
    End client = rig.dial(listen(server, listener), dialler);
    client.first(Established.class);
    return new Link(client, server);
  }

  Link expectChannel(ChannelSettings dialler, ChannelSettings listener) {
    Link link = establish(dialler, listener);
    link.expectAlive();
    return link;
  }

  void expectAdmitted(Endpoint endpoint, ChannelSettings dialler) {
    assertThat(rig.dial(endpoint, dialler).first(Established.class).info().peer().isAuthenticated())
        .isTrue();
  }

  /** Returns what the dialler is told. The listener's handler must hear nothing. */
  String expectRefused(ChannelSettings dialler, ChannelSettings listener) {
    End server = rig.end();
    String message = expectRefused(listen(server, listener), dialler);
    server.flush();
    assertThat(server.all(Event.class)).isEmpty();
    return message;
  }

  String expectRefused(Endpoint endpoint, ChannelSettings dialler) {
    End client = rig.dial(endpoint, dialler);
    client.send(0, SMALL);
    CloseReason reason = client.expectClosed(CloseReason.Kind.UNAUTHENTICATED).reason();
    client.expectAnswer(0, NOT_SENT);
    return reason.message();
  }

  /** Neither a listener nor a dialler starts, and each says why. */
  void expectUnusable(ChannelSettings settings, String... cause) {
    assertThatThrownBy(() -> listen(rig.end(), settings))
        .cause()
        .isInstanceOf(IOException.class)
        .hasMessageContainingAll(cause);
    End client = rig.dial(listen(rig.end(), open), settings);
    assertThat(client.expectClosed(CloseReason.Kind.LOCAL_FAILURE).reason().message())
        .contains(cause);
  }

  void awaitLog(String text) {
    Rig.awaitTrue(() -> "the log lacks " + text, () -> rig.log.text().contains(text));
  }
}
