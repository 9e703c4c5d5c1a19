package io.tensorferry.tests.channel;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.verbs.internal.memory.StreamingCopy;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** {@link StreamingCopy} maps its code as it is loaded, so the setting must keep it unloaded. */
@EnabledOnOs(OS.LINUX)
class NonTemporalStoresTest {
  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void onlyTheSettingLoadsTheMachineCode(boolean on, @TempDir Path directory) throws IOException {
    Path log = directory.resolve("classes");
    String setting = "-Dtensorferry.shm.non-temporal-stores=" + on;
    try (PeerProcess receiver = new PeerProcess(setting, "-Xlog:class+load:file=" + log);
        PeerProcess sender = new PeerProcess()) {
      String endpoint = receiver.ask("check shm %s {}".formatted(Rig.ANY_PORT));
      assertThat(sender.ask("send shm %s 1 %d".formatted(endpoint, 32 << 20)))
          .endsWith("Answer(DELIVERED)");
      assertThat(receiver.nextLine()).endsWith("are intact");
      assertThat(Files.readString(log).contains(StreamingCopy.class.getName())).isEqualTo(on);
    }
  }
}
