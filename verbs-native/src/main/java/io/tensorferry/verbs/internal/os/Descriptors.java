package io.tensorferry.verbs.internal.os;

import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;

/** Closes what native calls have opened, and so needs {@link Jna}. */
public final class Descriptors {
  static {
    Native.register(Descriptors.class, NativeLibrary.getProcess());
  }

  private Descriptors() {}

  public static native int close(int fd);
}
