package io.tensorferry.verbs.internal.shm;

import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.os.Descriptors;

/** The calls of 64-bit Linux that this provider needs. {@link #bind} comes first. */
final class Libc {
  static final int NONE = -1;
  static final int EINTR = 4;
  static final int EAGAIN = 11;
  static final int ECONNREFUSED = 111;

  private static boolean bound;

  private Libc() {}

  /** Not a static initializer, whose failure would name its cause only the first time. */
  static synchronized void bind() {
    if (!bound) {
      Native.register(Libc.class, NativeLibrary.getProcess());
      bound = true;
    }
  }

  static int errno() {
    return Native.getLastError();
  }

  /** Returns a call's result, or throws if it is negative. */
  static int checked(String call, int result) {
    if (result < 0) {
      throw failure(call);
    }
    return result;
  }

  static VerbsException failure(String call) {
    return new VerbsException(
        call,
        errno(),
        "check `ulimit -n`, free memory and the container's system-call filter, or use tcp");
  }

  /** Closes a descriptor unless it is {@link #NONE}, and returns that for the caller to store. */
  static int discard(int fd) {
    if (fd != NONE) {
      Descriptors.close(fd);
    }
    return NONE;
  }

  static native int socket(int domain, int type, int protocol);

  static native int bind(int fd, byte[] address, int addressBytes);

  static native int listen(int fd, int backlog);

  static native int connect(int fd, byte[] address, int addressBytes);

  static native int accept4(int fd, long address, long addressBytes, int flags);

  static native long sendmsg(int fd, long message, int flags);

  static native long recvmsg(int fd, long message, int flags);

  static native long send(int fd, byte[] bytes, long count, int flags);

  static native long recv(int fd, byte[] bytes, long count, int flags);

  static native int dup3(int fd, int target, int flags);

  static native int poll(int[] watched, long count, int timeoutMs);

  static native int memfd_create(byte[] name, int flags);

  static native int ftruncate(int fd, long bytes);

  static native int fcntl(int fd, int command, long argument);

  static native long lseek(int fd, long offset, int whence);

  static native int fstatfs(int fd, long[] result);

  static native int getsockopt(int fd, int level, int option, int[] value, int[] bytes);

  static native int getrlimit(int resource, long[] softAndHard);

  static native int geteuid();

  static native int open(byte[] path, int flags);
}
