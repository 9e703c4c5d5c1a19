package io.tensorferry.tests.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.tests.channel.FaultyProxy;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ChecksumOptionTest {
  @TempDir Path in;
  @TempDir Path out;

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void eitherCommandAloneKeepsAChangedBitOffTheDisk(boolean senderSkips) throws Exception {
    Path model = Fixtures.model(in.resolve("m"));
    try (Command receiver = start(!senderSkips, "receive", "--listen", 0, "--out", out, "--once");
        FaultyProxy proxy =
            new FaultyProxy(
                Endpoint.parse(receiver.awaitListening()), FaultyProxy.flipBitAt(1_000_000));
        Command sender =
            start(senderSkips, "send", model, "--to", proxy.endpoint(), "--provider", "tcp")) {
      sender.failsWith(1, "checksum");
      receiver.failsWith(1, "checksum");
    }
    assertThat(out).isEmptyDirectory();
  }

  private static Command start(boolean skips, Object... arguments) throws Exception {
    List<Object> all = new ArrayList<>(List.of(arguments));
    if (skips) {
      all.add("--no-checksums");
    }
    return Command.start(all.toArray());
  }
}
