package io.tensorferry.tests.channel;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static org.assertj.core.api.Assertions.assertThat;

import com.sun.net.httpserver.HttpServer;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Closed;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.Endpoint;
import java.io.DataInputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** A dialler at a port of another kind. Its deadline is too far off to end any of these. */
class ForeignServerTest extends AdmissionSuite {
  private static final String NO_DEADLINE = "handshake-timeout = 1h";
  private static final int PROMPTED_BYTES = 64 << 10;

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void anHttpServerThatWaitsForALineEnd(boolean secret) throws IOException {
    HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
    server.start();
    try {
      ChannelSettings settings = rig.settings(NO_DEADLINE);
      expectNoListener(
          rig.dial(
              Endpoint.of("127.0.0.1", server.getAddress().getPort()),
              secret ? settings.withSecret("secret") : settings));
    } finally {
      server.stop(0);
    }
  }

  /** As SSH, TLS, Artery and Redis do. */
  @ParameterizedTest
  @CsvSource(
      value = {"0,SSH-2.0", "5,\u0015\3\3", "4,''", "65537,-ERR"},
      ignoreLeadingAndTrailingWhitespace = false)
  void aServerThatReadsSoMuchAndThenAnswers(int bytes, String answer) throws IOException {
    try (ServerSocket server = serverSocket()) {
      End client = rig.dial(endpointOf(server), NO_DEADLINE);
      try (Socket socket = server.accept()) {
        socket.getInputStream().readNBytes(bytes);
        socket.getOutputStream().write(answer.getBytes(US_ASCII));
      }
      expectNoListener(client);
    }
  }

  @Test
  void aDiallerWithASecretPromptsBriefly() throws IOException {
    try (ServerSocket silent = serverSocket()) {
      End client = rig.dial(endpointOf(silent), rig.settings("").withSecret("secret"));
      try (Socket socket = silent.accept()) {
        var heard = new StringBuilder();
        while (heard.indexOf("\r\n\r\n") < 0) {
          heard.append((char) new DataInputStream(socket.getInputStream()).readUnsignedByte());
        }
        client.tell(Channel.close());
        assertThat(socket.getInputStream().readAllBytes()).hasSizeLessThan(1024);
      }
    }
  }

  @Test
  void aListenerThatWasPromptedStillServes() throws IOException {
    try (ServerSocket slow = serverSocket();
        Rig oneNic = new Rig("tcp", "")) {
      End server = oneNic.end();
      Endpoint real = oneNic.listen(server.ref(), "");
      End client = oneNic.dial(endpointOf(slow), "");
      try (Socket in = slow.accept();
          Socket out = new Socket(real.host(), real.port())) {
        out.getOutputStream().write(in.getInputStream().readNBytes(PROMPTED_BYTES));
        relay(in, out);
        relay(out, in);
        new Link(client, server).expectAlive();
      }
    }
  }

  private static void relay(Socket from, Socket to) {
    new Thread(
            () -> {
              try {
                from.getInputStream().transferTo(to.getOutputStream());
              } catch (IOException closed) {
                // The test is over.
              }
            })
        .start();
  }

  private static ServerSocket serverSocket() throws IOException {
    return new ServerSocket(0, 8, InetAddress.getByName("127.0.0.1"));
  }

  private static Endpoint endpointOf(ServerSocket server) {
    return Endpoint.of("127.0.0.1", server.getLocalPort());
  }

  private static void expectNoListener(End client) {
    CloseReason reason = client.first(Closed.class).reason();
    assertThat(reason.isFailure()).isTrue();
    assertThat(reason.message()).contains("no Tensorferry listener", "check the host and port");
  }
}
