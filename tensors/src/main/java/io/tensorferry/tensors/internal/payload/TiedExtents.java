package io.tensorferry.tensors.internal.payload;

import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.Ties;
import io.tensorferry.tensors.internal.pool.Completion;
import io.tensorferry.tensors.internal.pool.Storage;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Finds the names of a message that have one tensor. */
public final class TiedExtents {
  private static final int PAIRWISE_TENSORS = 32;

  private TiedExtents() {}

  /**
   * Describes what would travel if each tensor did so once, or gives null if none has two names.
   */
  public static @Nullable Descriptor find(Payload payload) {
    if (!mayShareAnAddress(payload)) {
      return null;
    }
    record Place(Storage storage, long address, TensorSpec spec, List<Completion> awaited) {}
    Descriptor message = payload.descriptor();
    Map<Place, Integer> seen = new HashMap<>();
    int[] sources = new int[message.count()];
    int distinct = 0;
    for (int i = 0; i < sources.length; i++) {
      Extent extent = payload.extent(i);
      Integer first =
          extent.isContiguous() && extent.runCount() > 0
              ? seen.putIfAbsent(
                  new Place(
                      extent.storage(), extent.runAddress(0), message.spec(i), extent.awaited()),
                  distinct)
              : null;
      sources[i] = first == null ? distinct++ : first;
    }
    return distinct < sources.length ? Ties.travelling(message, sources) : null;
  }

  /** With no allocation, it rules out what was laid out in order, and a few separate tensors. */
  private static boolean mayShareAnAddress(Payload payload) {
    int count = payload.descriptor().count();
    long highest = 0;
    for (int i = 0; count > 1 && i < count; i++) {
      long address = start(payload.extent(i));
      if (address != 0 && address <= highest) {
        for (int earlier = 0; earlier < i; earlier++) {
          if (i > PAIRWISE_TENSORS || start(payload.extent(earlier)) == address) {
            return true;
          }
        }
      }
      highest = Math.max(highest, address);
    }
    return false;
  }

  private static long start(Extent extent) {
    return extent.runCount() == 0 ? 0 : extent.runAddress(0);
  }
}
