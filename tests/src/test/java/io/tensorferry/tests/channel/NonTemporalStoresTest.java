package io.tensorferry.tests.channel;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Outcome;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.verbs.internal.memory.StreamingCopy;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** {@link StreamingCopy} maps its code as it is loaded, so the setting must keep it unloaded. */
@EnabledOnOs(OS.LINUX)
class NonTemporalStoresTest {
  private static final int BYTES = 32 << 20;

  /** The receiver copies out of a ring, or out of the sender's slab. */
  @ParameterizedTest
  @CsvSource({"true, ring", "true, slab", "false, ring slab"})
  void onlyTheSettingLoadsTheMachineCode(boolean on, String sources, @TempDir Path directory)
      throws IOException {
    Path log = directory.resolve("classes");
    String setting = "-Dtensorferry.shm.non-temporal-stores=" + on;
    try (PeerProcess receiver = new PeerProcess(setting, "-Xlog:class+load:file=" + log);
        Rig rig = new Rig("shm", "")) {
      for (String source : sources.split(" ")) {
        String endpoint = receiver.ask("check shm %s {}".formatted(Rig.ANY_PORT));
        End sender = rig.dial(Endpoint.parse(endpoint), "");
        try (TensorMessage lent =
            source.equals("ring") ? rig.messageInChunks(0, BYTES) : rig.message(0, BYTES)) {
          sender.tell(Channel.lend(lent, sender.ref(), 0).confirmDelivery());
          sender.expectAnswer(0, Outcome.DELIVERED);
        }
        assertThat(receiver.nextLine()).endsWith("are intact");
      }
      assertThat(Files.readString(log).contains(StreamingCopy.class.getName())).isEqualTo(on);
    }
  }
}
