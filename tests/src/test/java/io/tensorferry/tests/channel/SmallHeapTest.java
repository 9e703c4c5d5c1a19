package io.tensorferry.tests.channel;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.sun.management.OperatingSystemMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Neither a tensor's bytes nor a message's many tensors need much heap, at either end. */
class SmallHeapTest {
  @ParameterizedTest
  @CsvSource({"shm, 1, 3221225472", "tcp, 1, 3221225472", "shm, 100000, 52", "tcp, 100000, 52"})
  void aHugeMessageArrivesIntact(String provider, int tensors, long bytesEach) throws IOException {
    long bytes = tensors * bytesEach;
    long needed = 2 * bytes + (1L << 30);
    long available = availableBytes();
    assumeTrue(
        available >= needed,
        "needs %d MiB of memory, and this machine has %d free"
            .formatted(needed >> 20, available >> 20));
    try (PeerProcess receiver = new PeerProcess("-Xmx256m");
        PeerProcess sender = new PeerProcess("-Xmx256m")) {
      String endpoint = receiver.ask("check %s %s {}".formatted(provider, Rig.ANY_PORT));
      assertThat(sender.ask("send %s %s %d %d".formatted(provider, endpoint, tensors, bytesEach)))
          .startsWith("CLOSED")
          .endsWith("Answer(DELIVERED)");
      assertThat(receiver.nextLine())
          .isEqualTo("%d tensors of %d bytes are intact".formatted(tensors, bytes));
    }
  }

  /** The kernel's figure counts the page cache as free, and the JVM's knows a container's limit. */
  private static long availableBytes() throws IOException {
    long limit =
        ((OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean()).getTotalMemorySize();
    return Files.readAllLines(Path.of("/proc/meminfo")).stream()
        .filter(line -> line.startsWith("MemAvailable:"))
        .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", "")) << 10)
        .reduce(limit, Math::min);
  }
}
