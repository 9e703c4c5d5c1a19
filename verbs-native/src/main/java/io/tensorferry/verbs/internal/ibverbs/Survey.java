package io.tensorferry.verbs.internal.ibverbs;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** What one search for ports found. A port is named as in {@code mlx5_0:1}. Not thread-safe. */
public final class Survey {
  /** The setting {@code devices}. */
  public final List<String> wanted;

  /** The ports that a channel would use, in order. */
  public final Map<String, Choice> usable = new LinkedHashMap<>();

  /** Each device or port that was tried in vain, with "cause: remedy". */
  public final Map<String, String> problems = new LinkedHashMap<>();

  /** The devices that libibverbs lists, or null if it could not be asked. */
  public @Nullable Set<String> listed;

  /** "Cause: remedy", if no device was even tried. */
  public @Nullable String failure;

  /**
   * How a port would be used.
   *
   * @param routable false for a RoCE GID that reaches only its own link
   */
  public record Choice(int gidIndex, boolean routable, int mtu) {}

  public Survey(List<String> wanted) {
    this.wanted = wanted;
  }

  /** See {@link LockBudget#isExempt}. */
  public static boolean isExemptFromLockLimit(List<String> status, String uidMap) {
    return LockBudget.isExempt(status, uidMap);
  }
}
