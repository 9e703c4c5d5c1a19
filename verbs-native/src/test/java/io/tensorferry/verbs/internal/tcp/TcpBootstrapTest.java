package io.tensorferry.verbs.internal.tcp;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.verbs.internal.Bootstrap;
import io.tensorferry.verbs.internal.VerbsException;
import java.io.IOException;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class TcpBootstrapTest extends TcpFixture {
  @Test
  void carriesMessagesOfEverySizeBothWaysAndThenTheEnd() throws IOException {
    Party dialler = party(provider.dialled(loop, dial()));
    Party acceptor = accept();
    byte[][] messages = {random(5), random(0), random(1 << 20), random(1009), random(70_000)};
    for (byte[] message : messages) {
      acceptor.bootstrap.send(message);
      dialler.bootstrap.send(message);
    }
    await(() -> dialler.messages.size() + acceptor.messages.size() == 2 * messages.length);

    dialler.bootstrap.close();
    dialler.bootstrap.close();

    assertThat(awaitEnd(acceptor).malformed()).isFalse();
    assertThat(acceptor.messages).containsExactly(messages);
    assertThat(dialler.messages).containsExactly(messages);
    assertThat(dialler.endings).isEmpty();
    assertThat(dialler.bootstrap.isDialler()).isTrue();
    assertThat(acceptor.bootstrap.isDialler()).isFalse();
  }

  @ParameterizedTest
  @ValueSource(strings = {"GET / HTTP/1.1\r\n\r\n", "x", "TFX", "TFERRY\001\002"})
  void refusesAStrangerOnItsFirstBytesAndTellsItNothing(String garbage) throws IOException {
    SocketChannel peer = dial();
    Party party = accept();
    party.bootstrap.send(random(10));

    write(peer, garbage.getBytes(StandardCharsets.ISO_8859_1));

    assertThat(awaitEnd(party).malformed()).isTrue();
    assertEndOfStream(peer);
  }

  @Test
  void answersTlsWithItsPreambleSoThatTheDiallerCanNameTheCause() throws IOException {
    SocketChannel peer = dial();
    Party party = accept();
    party.bootstrap.send(random(10));

    write(peer, new byte[] {0x16, 3, 1});

    assertThat(awaitEnd(party).malformed()).isTrue();
    assertThat(read(peer, 8)).isEqualTo(PREAMBLE);
    assertEndOfStream(peer);
  }

  @Test
  void answersAnotherVersionWithItsOwn() throws IOException {
    SocketChannel peer = dial();
    Party party = accept();

    write(peer, new byte[] {'T', 'F', 'E', 'R', 'R', 'Y', 9, 0});

    assertThat(awaitEnd(party).cause()).contains("version 9", "upgrade");
    assertThat(read(peer, 8)).isEqualTo(PREAMBLE);
    assertEndOfStream(peer);
  }

  @ParameterizedTest
  @CsvSource({"0, 0", "3, 0", "257, 0", "1, 1048577", "1, -1", "2, 4194305", "2, -2147483648"})
  void aBadHeaderEndsTheConnectionAfterWhatCameWhole(int type, int length) throws IOException {
    SocketChannel peer = dial();
    Party party = greet(peer);

    write(peer, message(random(3)), header(type, 1, length, 0), message(random(4)));

    assertThat(awaitEnd(party).malformed()).isTrue();
    assertThat(party.messages).containsExactly(random(3));
  }

  @Test
  void takesAStreamOneByteAtATimeAndDropsAMessageThatWasCutShort() throws IOException {
    SocketChannel peer = dial();
    Party party = accept();
    byte[] stream =
        join(PREAMBLE, message(random(40)), message(random(0)), header(MESSAGE, 0, 9, 0));

    for (byte each : stream) {
      write(peer, new byte[] {each});
      await(() -> loop.step(1) > 0);
    }
    peer.shutdownOutput();

    assertThat(awaitEnd(party).malformed()).isFalse();
    assertThat(party.messages).containsExactly(random(40), random(0));
  }

  @Test
  void refusesToSendMoreThanThePeerWouldTake() throws IOException {
    Party party = greet(dial());

    assertThatThrownBy(() -> party.bootstrap.send(new byte[(1 << 20) + 1]))
        .isInstanceOf(VerbsException.class)
        .hasMessageContaining("1048576");
  }

  @Test
  void givesUpOnAPeerThatDoesNotRead() throws IOException {
    Party party = greet(dial());

    for (int i = 0; i < 20; i++) {
      party.bootstrap.send(new byte[1 << 20]);
    }

    assertThat(awaitEnd(party).cause()).contains("stopped reading");
  }

  @Test
  void aFailedWriteStillLetsThePeersLastMessageThrough() throws IOException {
    SocketChannel peer = dial();
    Party party = greet(peer);
    peer.write(ByteBuffer.wrap(message(random(7))));
    peer.close();

    // The first draws a reset, and later ones fail.
    for (int i = 0; i < 100; i++) {
      party.bootstrap.send(random(1));
    }

    assertThat(awaitEnd(party).malformed()).isFalse();
    assertThat(party.messages).containsExactly(random(7));
  }

  @Test
  void aReceiverMayHandOverOrCloseBetweenMessagesOfOneRead() throws IOException {
    SocketChannel peer = dial();
    Bootstrap bootstrap = greet(peer).bootstrap;
    List<String> heard = new ArrayList<>();
    Bootstrap.Receiver second = receiver("second", heard, bootstrap::close);
    bootstrap.receiveWith(receiver("first", heard, () -> bootstrap.receiveWith(second)));

    write(peer, message(random(1)), message(random(2)), message(random(3)));

    assertEndOfStream(peer);
    assertThat(heard).containsExactly("first 1", "second 2");
  }

  @Test
  void aSocketThatIsAlreadyClosedIsReportedToTheReceiver() throws IOException {
    SocketChannel socket = dial();
    socket.close();

    Party party = party(provider.dialled(loop, socket));

    assertThat(awaitEnd(party).malformed()).isFalse();
  }

  @Test
  void theLastMessageSurvivesAPeerThatGoesOnWriting() throws IOException {
    SocketChannel peer = dial();
    SocketChannel accepted = listener.accept();
    accepted.setOption(StandardSocketOptions.SO_SNDBUF, 200_000);
    Party party = party(provider.accepted(loop, accepted)).open(provider, loop);
    write(peer, PREAMBLE);
    read(peer, PREAMBLE.length);
    party.pair(0, 0, true);
    // More than the peer's window takes, so that some is still ours to transmit.
    byte[] last = random(180_000);
    party.bootstrap.send(last);

    party.bootstrap.close();
    loop.step(0);
    write(peer, message(random(1)));

    assertThat(readFrame(peer)).isEqualTo(frame(MESSAGE, 0, 0, last));
    assertEndOfStream(peer);
  }

  private static Bootstrap.Receiver receiver(String name, List<String> heard, Runnable then) {
    return new Bootstrap.Receiver() {
      @Override
      public void onMessage(byte[] message) {
        heard.add(name + " " + message.length);
        then.run();
      }

      @Override
      public void onEnd(String cause, boolean malformed) {
        heard.add(name + " " + cause);
      }
    };
  }
}
