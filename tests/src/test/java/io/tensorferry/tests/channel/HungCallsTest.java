package io.tensorferry.tests.channel;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.DisabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/** A pipe that nobody writes to stands in for a dead name server, and for a dead file server. */
@DisabledOnOs(value = OS.WINDOWS, disabledReason = "needs mkfifo")
class HungCallsTest {
  private static final int HUNG = 20;

  @Test
  void hungLookUpsAndReadsHoldUpNeitherOtherChannelsNorTermination(@TempDir Path directory)
      throws IOException {
    Path pipe = makePipe(directory.resolve("pipe"));
    try (PeerProcess peer =
        new PeerProcess(List.of(), Main.class, "-Djdk.net.hosts.file=" + pipe, "-Dpipe=" + pipe)) {
      assertThat(peer.nextLine()).isEqualTo("terminated");
    }
  }

  private static Path makePipe(Path path) throws IOException {
    Process mkfifo = new ProcessBuilder("mkfifo", path.toString()).start();
    assertThat(Rig.await(mkfifo.onExit()).exitValue()).isZero();
    return path;
  }

  static final class Main {
    public static void main(String[] arguments) {
      try {
        run(Path.of(System.getProperty("pipe")));
        System.out.println("terminated");
      } catch (IOException | RuntimeException | AssertionError e) {
        System.out.println(e);
      }
    }

    private static void run(Path pipe) throws IOException {
      Rig rig = new Rig("tcp", "");
      ChannelSettings secret = rig.settings("").withSecret("secret");
      Path file = Files.writeString(pipe.resolveSibling("secret"), "secret");
      Endpoint stuck = AdmissionSuite.listen(rig, new Inbox<>(rig), secret.withSecretFile(file));
      Files.delete(file);
      makePipe(file);
      for (int i = 0; i < HUNG; i++) {
        Endpoint named = Endpoint.of("host" + i + ".invalid", 0);
        rig.dial(named, "");
        rig.ferry.listen(named, rig.end().ref());
        rig.dial(stuck, secret.withSecretFile(pipe));
        rig.dial(stuck, secret);
      }
      End server = rig.end();
      new Link(rig.dial(AdmissionSuite.listen(rig, server, secret), secret), server).expectAlive();
      rig.terminate();
    }
  }
}
