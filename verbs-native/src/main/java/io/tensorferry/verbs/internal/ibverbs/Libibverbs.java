package io.tensorferry.verbs.internal.ibverbs;

import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.os.Jna;

/** The functions that libibverbs exports. Pointers are longs. Call {@link #load} first. */
final class Libibverbs {
  // The versioned name, since the plain one comes only with the development package.
  static final String NAME = "libibverbs.so.1";

  private static boolean loaded;

  private Libibverbs() {}

  static synchronized void load() {
    if (!loaded) {
      bind(NAME);
      loaded = true;
    }
  }

  static void bind(String name) {
    if (Jna.problem() != null) {
      throw new VerbsException("RDMA " + Jna.problem());
    }
    Native.register(Libc.class, NativeLibrary.getProcess());
    try {
      Native.register(Libibverbs.class, NativeLibrary.getInstance(name));
    } catch (LinkageError e) {
      throw new VerbsException(
          name
              + " is missing or too old: install rdma-core 32 or later (on Debian, ibverbs-providers)",
          e);
    }
  }

  /** Returns what a call created, or throws with the {@code errno} that it has just left. */
  static long created(String call, long pointer) {
    if (pointer == 0) {
      int errno = Native.getLastError();
      throw new VerbsException(call, errno, remedy(errno));
    }
    return pointer;
  }

  /** Throws unless the error number that a call returned is 0. */
  static void check(String call, int error) {
    if (error != 0) {
      throw new VerbsException(call, Math.abs(error), remedy(Math.abs(error)));
    }
  }

  private static String remedy(int errno) {
    return switch (errno) {
      case Abi.ENOMEM -> "raise `ulimit -l`, or use fewer channels or shallower queues";
      case Abi.EMFILE -> "raise `ulimit -n`";
      case Abi.EPERM, Abi.EACCES ->
          "give this user access to /dev/infiniband, and raise `ulimit -l`";
      case Abi.ENOSYS -> "the kernel has no RDMA support; load ib_uverbs and the NIC's driver";
      default -> "check the device with `tensorferry doctor`, `ibv_devinfo` and `dmesg`";
    };
  }

  static native long ibv_get_device_list(int[] count);

  static native void ibv_free_device_list(long list);

  static native String ibv_get_device_name(long device);

  static native long ibv_open_device(long device);

  static native int ibv_close_device(long context);

  static native int ibv_query_device(long context, byte[] attributes);

  static native int ibv_query_port(long context, int port, byte[] attributes);

  static native int _ibv_query_gid_ex(
      long context, int port, int index, byte[] entry, int flags, long entryBytes);

  static native int ibv_query_pkey(long context, int port, int index, byte[] bigEndianKey);

  static native long ibv_alloc_pd(long context);

  static native int ibv_dealloc_pd(long domain);

  static native long ibv_reg_mr(long domain, long address, long bytes, int access);

  static native int ibv_dereg_mr(long region);

  static native long ibv_create_comp_channel(long context);

  static native int ibv_destroy_comp_channel(long channel);

  static native long ibv_create_cq(long context, int depth, long tag, long channel, int vector);

  static native int ibv_destroy_cq(long queue);

  static native int ibv_get_cq_event(long channel, long queueOut, long tagOut);

  static native void ibv_ack_cq_events(long queue, int count);

  static native long ibv_create_qp(long domain, byte[] attributes);

  static native int ibv_modify_qp(long pair, byte[] attributes, int mask);

  static native int ibv_destroy_qp(long pair);

  static native int ibv_get_async_event(long context, byte[] event);

  static native void ibv_ack_async_event(byte[] event);
}
