package io.tensorferry.verbs.internal.shm;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import org.junit.jupiter.api.Test;

class SocketNamesTest extends ShmFixture {
  @Test
  void aNameIsThatOfTheWrittenLayout() {
    assertThat(SocketNames.at("boot-idnet:[4026531840]", new byte[16]))
        .isEqualTo("tensorferry-9018805579754d95d016bc470e0cb65a");
  }

  @Test
  void theListedNameBelongsToThisNamespaceAndHidesTheGid() throws IOException {
    byte[] gid = end(RING).pair.address().gid();
    String place =
        Files.readAllLines(Path.of("/proc/sys/kernel/random/boot_id")).get(0)
            + Files.readSymbolicLink(Path.of("/proc/self/ns/net"));

    assertThat(Files.readAllLines(Path.of("/proc/self/net/unix"), ISO_8859_1))
        .anyMatch(line -> line.endsWith("@" + SocketNames.at(place, gid)))
        .noneMatch(line -> line.contains(HexFormat.of().formatHex(gid)));
  }
}
