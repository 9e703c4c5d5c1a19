package io.tensorferry.verbs.internal.shm;

import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.MemoryException;
import io.tensorferry.verbs.internal.memory.SharedFile;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Makes the memfds behind the pool's slabs, and maps those of other processes. None is ever sent: a
 * peer gets in only if the kernel lets it open our descriptors, and such a process could read the
 * files without being told of them. Thread-safe.
 */
final class PoolFiles {
  private static final String NAME = "tensorferry-pool-";
  private static final int MAX_DESCRIPTORS = 8192;

  /** The rest of the process's descriptors are its owner's. */
  private static final int SHARE_OF_LIMIT = 4;

  private static final int RLIMIT_NOFILE = 7;
  private static final int O_RDWR = 2;
  private static final int O_PATH = 0x200000;
  private static final int NOCTTY_NONBLOCK_CLOEXEC = 0x100 | 0x800 | 0x80000;
  private static final Set<Integer> ENOMEM_ENFILE_EMFILE = Set.of(12, 23, 24);

  private PoolFiles() {}

  /** With strict overcommit, a page that a memfd cannot get raises SIGBUS rather than an error. */
  static boolean areSafe() {
    try {
      return !Files.readAllLines(Path.of("/proc/sys/vm/overcommit_memory")).contains("2");
    } catch (IOException e) {
      return false;
    }
  }

  /** Zeroed memory in a file of its own, or null if there is no descriptor to spare for it. */
  static @Nullable Memory create(long id, long bytes) {
    if (SharedFile.openDescriptors() >= maxDescriptors()) {
      return null;
    }
    SharedFile file = null;
    try {
      file = new SharedFile(id, Segment.newFile(nameOf(id)));
      Segment.fixSize(file.descriptor(), bytes);
      return Memory.mapShared(file, file.descriptor(), bytes, true);
    } catch (VerbsException | MemoryException e) {
      if (file != null) {
        file.close();
      }
      return null;
    }
  }

  /** See {@link io.tensorferry.verbs.internal.PeerMemory#map}. */
  static Memory open(int process, int descriptor, long id, boolean writable) {
    // Only a handle at first: opening some other kind of file could block, or have effects.
    int handle = open("/proc/" + process + "/fd/" + descriptor, O_PATH);
    int fd = Libc.NONE;
    try {
      String path = "/proc/self/fd/" + handle;
      String name = Files.readSymbolicLink(Path.of(path)).toString();
      if (!name.equals("/memfd:" + nameOf(id) + " (deleted)")) {
        throw new VerbsException("/proc shows another file than the one that the peer named");
      }
      fd = open(path, writable ? O_RDWR : 0);
      long bytes = Segment.checkedSize(fd, Long.MAX_VALUE / 2);
      // Kept open only to be passed on, which must leave descriptors for our own slabs.
      boolean keeps = SharedFile.openDescriptors() < maxDescriptors() / 2;
      SharedFile file = new SharedFile(id, keeps ? fd : SharedFile.NO_DESCRIPTOR);
      int mapped = fd;
      fd = keeps ? Libc.NONE : fd;
      try {
        return Memory.mapShared(file, mapped, bytes, writable);
      } catch (MemoryException e) {
        file.close();
        throw e;
      }
    } catch (IOException e) {
      throw new VerbsException("cannot read /proc/self/fd: mount /proc", e);
    } finally {
      Libc.discard(fd);
      Libc.discard(handle);
    }
  }

  private static int open(String path, int flags) {
    int fd =
        Libc.open(
            (path + "\0").getBytes(StandardCharsets.US_ASCII), flags | NOCTTY_NONBLOCK_CLOEXEC);
    if (fd >= 0) {
      return fd;
    }
    int errno = Libc.errno();
    if (ENOMEM_ENFILE_EMFILE.contains(errno)) {
      throw new MemoryException("open failed with errno " + errno + ": raise `ulimit -n`");
    }
    throw new VerbsException(
        "open", errno, "the receiver may not look into the sender's process through /proc");
  }

  private static String nameOf(long id) {
    return NAME + HexFormat.of().toHexDigits(id);
  }

  private static long maxDescriptors() {
    long[] softAndHard = new long[2];
    Libc.getrlimit(RLIMIT_NOFILE, softAndHard);
    return Math.min(MAX_DESCRIPTORS, Long.divideUnsigned(softAndHard[0], SHARE_OF_LIMIT));
  }
}
