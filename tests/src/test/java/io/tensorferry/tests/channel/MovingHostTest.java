package io.tensorferry.tests.channel;

import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Disconnected;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Listener;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.security.Security;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/** A reconnecting channel follows its host's name. In a JVM of its own, for a hosts file. */
@EnabledOnOs(value = OS.LINUX, disabledReason = "needs more than one loopback address")
public class MovingHostTest {
  private static final String HOSTS = "jdk.net.hosts.file";

  @Test
  void eachAttemptLooksTheNameUpAgain(@TempDir Path folder) throws IOException {
    Path hosts = Files.createFile(folder.resolve("hosts"));
    try (PeerProcess scenario =
        new PeerProcess(List.of(), MovingHostTest.class, "-D" + HOSTS + "=" + hosts)) {
      assertThat(scenario.nextLine()).contains("the host is unknown");
      assertThat(scenario.nextLine()).isEqualTo("received at 127.0.0.2");
      assertThat(scenario.nextLine()).isEqualTo("received at 127.0.0.3");
    }
  }

  public static void main(String[] args) throws IOException {
    Security.setProperty("networkaddress.cache.ttl", "0");
    Security.setProperty("networkaddress.cache.negative.ttl", "0");
    try (Rig rig = new Rig("tcp", "tensorferry.channel.reconnect-max-backoff = 20ms")) {
      List<End> servers = List.of(rig.end(), rig.end());
      Listener old = Rig.await(rig.ferry.listen(Endpoint.of("127.0.0.2", 0), servers.get(0).ref()));
      int port = old.endpoint().port();
      Rig.await(rig.ferry.listen(Endpoint.of("127.0.0.3", port), servers.get(1).ref()));
      End client = rig.end();
      rig.ferry.keepConnected(Endpoint.of("moving.test", port), client.ref());
      System.out.println(client.take(Disconnected.class));

      pointAt("127.0.0.2");
      client.send(0, SMALL);
      servers.get(0).receive(0, SMALL);
      System.out.println("received at 127.0.0.2");
      pointAt("127.0.0.3");
      servers.get(0).tell(Channel.close());
      servers.get(1).send(1, SMALL);
      client.receive(1, SMALL);
      System.out.println("received at 127.0.0.3");
    }
  }

  private static void pointAt(String address) throws IOException {
    Path hosts = Path.of(System.getProperty(HOSTS));
    Path next = Files.writeString(hosts.resolveSibling("next"), address + " moving.test\n");
    Files.move(next, hosts, StandardCopyOption.ATOMIC_MOVE);
  }
}
