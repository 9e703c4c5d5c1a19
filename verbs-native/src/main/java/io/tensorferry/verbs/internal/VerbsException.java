package io.tensorferry.verbs.internal;

import java.util.Map;

/** A provider's call failed. The message names the call, the cause and the remedy. */
public final class VerbsException extends RuntimeException {
  private static final Map<Integer, String> ERRNO_NAMES =
      Map.ofEntries(
          Map.entry(1, "EPERM"),
          Map.entry(2, "ENOENT"),
          Map.entry(11, "EAGAIN"),
          Map.entry(12, "ENOMEM"),
          Map.entry(13, "EACCES"),
          Map.entry(14, "EFAULT"),
          Map.entry(16, "EBUSY"),
          Map.entry(19, "ENODEV"),
          Map.entry(22, "EINVAL"),
          Map.entry(24, "EMFILE"),
          Map.entry(38, "ENOSYS"),
          Map.entry(95, "EOPNOTSUPP"),
          Map.entry(101, "ENETUNREACH"),
          Map.entry(110, "ETIMEDOUT"),
          Map.entry(111, "ECONNREFUSED"));

  public VerbsException(String message) {
    super(message);
  }

  public VerbsException(String message, Throwable cause) {
    super(message, cause);
  }

  /** Reads as "ibv_reg_mr failed with ENOMEM (12): raise `ulimit -l`". */
  public VerbsException(String call, int errno, String remedy) {
    super(
        call
            + " failed with "
            + ERRNO_NAMES.getOrDefault(errno, "errno")
            + " ("
            + errno
            + "): "
            + remedy);
  }
}
