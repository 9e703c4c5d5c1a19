package io.tensorferry.actors.internal.bootstrap;

import static org.assertj.core.api.Assertions.assertThat;

import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.internal.config.ChannelLimits;
import io.tensorferry.actors.internal.config.SettingsReader;
import io.tensorferry.protocol.internal.BootstrapMessage;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import org.junit.jupiter.api.Test;

class NestingLimitTest implements PeerLink.Listener {
  private final List<String> endings = new ArrayList<>();

  @Test
  void aHandshakeMessageMayNestAsDeeplyAsTheSettingAndNoDeeper() {
    var config =
        ConfigFactory.parseString("max-handshake-nesting = 6")
            .withFallback(ConfigFactory.defaultReference().getConfig("tensorferry.channel"));
    PeerLink link = new PeerLink(Endpoint.of("simulated", 1), true);
    link.limit(ChannelLimits.from(new SettingsReader(config, "")));
    link.listen(this);
    link.onMessage(nested(6));
    assertThat(endings).isEmpty();
    link.onMessage(nested(7));
    assertThat(endings).singleElement().asString().contains("6 levels", "max-handshake-nesting");
  }

  @Override
  public void onMessage(BootstrapMessage message) {}

  @Override
  public void onEnd(Kind kind, String cause) {
    endings.add(cause);
  }

  /** {@code {"type": "x", "y": [[...0...]]}}, with the 0 at that depth. */
  private static byte[] nested(int depth) {
    return HexFormat.of().parseHex("a2647479706561786179" + "81".repeat(depth - 1) + "00");
  }
}
