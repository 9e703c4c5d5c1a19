package io.tensorferry.verbs.internal.ibverbs;

import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;

/** Bound apart from {@link Libibverbs}, and after it, since rdma-core before 34 lacks it. */
final class DmaBufVerb {
  static final boolean AVAILABLE = bind();

  private DmaBufVerb() {}

  private static boolean bind() {
    try {
      Native.register(DmaBufVerb.class, NativeLibrary.getInstance(Libibverbs.NAME));
      return true;
    } catch (UnsatisfiedLinkError missing) {
      return false;
    }
  }

  static native long ibv_reg_dmabuf_mr(
      long domain, long offset, long bytes, long address, int descriptor, int access);
}
