package io.tensorferry.verbs.internal.shm;

import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** Maps the {@link Arena} of a peer that belongs to our own user. */
final class PeerArena {
  private static final int SOL_SOCKET = 1;
  private static final int SO_PEERCRED = 17;
  private static final int READ_ONLY_NOCTTY_NONBLOCK_CLOEXEC = 0x100 | 0x800 | 0x80000;

  private PeerArena() {}

  /**
   * Null if the peer has none or we may not read it, and all its sends then come through the ring.
   */
  static @Nullable Segment open(int socket, Segment peer) {
    long number = RawMemory.getLongVolatile(peer.address() + Layout.ARENA_FD) - 1;
    // A struct ucred: pid, uid, gid. The kernel's word, so a peer can name only its own files.
    int[] credentials = new int[3];
    int[] length = {credentials.length * Integer.BYTES};
    if (number < 0
        || Libc.getsockopt(socket, SOL_SOCKET, SO_PEERCRED, credentials, length) != 0
        || credentials[1] != Libc.geteuid()) {
      return null;
    }
    String path = "/proc/" + credentials[0] + "/fd/" + number;
    int fd = Libc.NONE;
    try {
      // Opening some other kind of file could block, or have effects.
      if (!Files.readSymbolicLink(Path.of(path)).toString().startsWith("/memfd:" + Arena.NAME)) {
        return null;
      }
      fd =
          Libc.checked(
              "open",
              Libc.open(
                  (path + "\0").getBytes(StandardCharsets.US_ASCII),
                  READ_ONLY_NOCTTY_NONBLOCK_CLOEXEC));
      Segment arena = Segment.accept(fd, Arena.BYTES);
      // This /proc may belong to another PID namespace, where the number is a stranger's.
      if (RawMemory.getLong(arena.address())
          == RawMemory.getLongVolatile(peer.address() + Layout.ARENA_NONCE)) {
        return arena;
      }
      arena.unmap();
      return null;
    } catch (IOException | VerbsException e) {
      return null;
    } finally {
      Libc.discard(fd);
    }
  }
}
