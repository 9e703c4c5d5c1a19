package io.tensorferry.tests.faults;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.tests.channel.Rig;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/**
 * Two processes, each in a network namespace of its own, with a cable between them. The namespaces
 * have no names, so they end with their processes, and the host's is never touched.
 */
final class Network implements AutoCloseable {
  static final String SERVER_HOST = "192.0.2.1";

  private static final String CHAIN =
      "add table inet faults; add chain inet faults input { type filter hook input priority 0; };";

  final Party server = Party.inChild("unshare", "--net");
  final Party client = Party.inChild("unshare", "--net");

  Network() throws IOException {}

  static void assumeAvailable() {
    Needs.assumeWorks(
        "root, iproute2 and nftables",
        "unshare",
        "--net",
        "sh",
        "-c",
        "ip link add name one type veth peer name two && nft '" + CHAIN + "'");
  }

  void connect() throws IOException {
    for (Party party : List.of(server, client)) {
      party.ask("pid", ""); // Once it answers, it has left our namespace.
      assertThat(namespaceOf("" + party.process.pid())).isNotEqualTo(namespaceOf("self"));
    }
    run(server, "ip link add name cable type veth peer name cable netns " + client.process.pid());
    // Without segmentation offload, so that a rule sees the packets that a wire would carry.
    String up = "/24 dev cable && ip link set dev cable gso_max_segs 1 up";
    run(server, "ip address add " + SERVER_HOST + up);
    run(client, "ip address add 192.0.2.2" + up);
  }

  /** Silently drops this share of the packets that reach either end. */
  void lose(int percent) throws IOException {
    String rule =
        percent == 0
            ? ""
            : "add rule inet faults input numgen random mod 100 <= %d counter drop"
                .formatted(percent - 1);
    for (Party party : List.of(server, client)) {
      run(party, "nft '" + CHAIN + " flush chain inet faults input; " + rule + "'");
    }
  }

  /** The packets for {@code party} that were dropped since the last {@link #lose}. */
  long dropped(Party party) {
    try {
      return Long.parseLong(
          run(party, "nft list table inet faults").replaceAll("(?s).*packets (\\d+).*", "$1"));
    } catch (IOException e) {
      throw new AssertionError(e);
    }
  }

  @Override
  public void close() {
    server.close();
    client.close();
  }

  private static Path namespaceOf(String process) throws IOException {
    return Files.readSymbolicLink(Path.of("/proc", process, "ns/net"));
  }

  private static String run(Party party, String script) throws IOException {
    Process command =
        new ProcessBuilder(
                "nsenter", "--net", "--target=" + party.process.pid(), "sh", "-c", script)
            .redirectErrorStream(true)
            .start();
    String output = new String(command.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    assertThat(Rig.await(command.onExit()).exitValue()).as("%s: %s", script, output).isZero();
    return output;
  }
}
