package io.tensorferry.tests.channel;

import com.typesafe.config.ConfigUtil;
import io.tensorferry.tests.channel.Authority.Identity;
import java.io.IOException;
import java.nio.file.Path;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.io.TempDir;

/** The contracts that move bytes, over TLS, which holds some where the selector cannot see them. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class TlsChannelTest
    implements MessageContract, OwnMemoryContract, CancelContract, ClosingContract {
  private Rig rig;

  @Override
  public Rig rig() {
    return rig;
  }

  @BeforeAll
  void start(@TempDir Path directory) throws IOException {
    Identity own = Authority.create(directory, "root").issue("end", Authority.LOOPBACK);
    rig =
        new Rig(
            "tcp",
            "tensorferry.channel { tls-cert = %s, tls-key = %s, tls-ca = %s }"
                .formatted(quote(own.certificate()), quote(own.key()), quote(own.trusted())));
  }

  @AfterEach
  void nothingLeaks() {
    rig.finishTest();
  }

  @AfterAll
  void terminate() {
    if (rig != null) {
      rig.close();
    }
  }

  private static String quote(Path file) {
    return ConfigUtil.quoteString(file.toString());
  }
}
