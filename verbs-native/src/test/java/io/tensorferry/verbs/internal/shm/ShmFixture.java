package io.tensorferry.verbs.internal.shm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.Mman;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.io.IOException;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;

/** Closes what a test opened, and fails it if a socket, a memfd or a mapping is left. */
abstract class ShmFixture {
  static final int RING = 4096;

  private final Deque<AutoCloseable> resources = new ArrayDeque<>();
  private final List<Memory> buffers = new ArrayList<>();
  private Set<String> descriptorsBefore = Set.of();

  @BeforeEach
  final void needsLinux() throws IOException {
    assumeTrue(Mman.AVAILABLE, "shm needs 64-bit Linux and JNA");
    Libc.bind();
    // First, because the JDK opens a socket of its own at its first use of a file or a socket.
    SocketChannel.open().close();
    assertThat(mappings()).isEmpty();
    descriptorsBefore = descriptors();
  }

  @AfterEach
  final void nothingLeaks() throws Exception {
    while (!resources.isEmpty()) {
      resources.pop().close();
    }
    if (Mman.AVAILABLE) {
      assertThat(newDescriptors()).isEmpty();
      assertThat(mappings()).isEmpty();
    }
  }

  final void afterTest(AutoCloseable resource) {
    resources.push(resource);
  }

  final SteppedEnd end(int ringBytes) {
    SteppedEnd end = new SteppedEnd(ringBytes);
    afterTest(end);
    return end;
  }

  /** The address of zeroed memory that lasts as long as the test. */
  final long buffer(int bytes) {
    Memory memory = Memory.allocate(bytes);
    RawMemory.fill(memory.address(), bytes, (byte) 0);
    buffers.add(memory);
    return memory.address();
  }

  static ScatterList range(long address, int bytes) {
    return new ScatterList(1).add(address, bytes, 0);
  }

  static byte[] read(long address, int bytes) {
    byte[] copy = new byte[bytes];
    RawMemory.copy(address, copy, 0, bytes);
    return copy;
  }

  /** Each as its number, a space and what it names. */
  final Set<String> newDescriptors() throws IOException {
    Set<String> now = descriptors();
    now.removeAll(descriptorsBefore);
    return now;
  }

  static List<String> mappings() throws IOException {
    return Files.readAllLines(Path.of("/proc/self/maps")).stream()
        .filter(line -> line.contains("memfd:tensorferry-shm"))
        .toList();
  }

  private static Set<String> descriptors() throws IOException {
    Set<String> found = new HashSet<>();
    try (Stream<Path> links = Files.list(Path.of("/proc/self/fd"))) {
      for (Path link : links.toList()) {
        String target = targetOf(link);
        if (target.startsWith("socket:") || target.startsWith("/memfd:")) {
          found.add(link.getFileName() + " " + target);
        }
      }
    }
    return found;
  }

  private static String targetOf(Path link) {
    try {
      return Files.readSymbolicLink(link).toString();
    } catch (IOException e) {
      return "closed by another thread";
    }
  }
}
