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
  private static final long GOLDEN_RATIO = 0x9E3779B97F4A7C15L;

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

  /** It allocates nothing for what was laid out in order, or for a few tensors. */
  private static boolean mayShareAnAddress(Payload payload) {
    int count = payload.descriptor().count();
    long highest = 0;
    for (int i = 0; count > 1 && i < count; i++) {
      long address = start(payload.extent(i));
      if (address != 0 && address <= highest) {
        if (i > PAIRWISE_TENSORS) {
          return repeatsAnAddress(payload);
        }
        for (int earlier = 0; earlier < i; earlier++) {
          if (start(payload.extent(earlier)) == address) {
            return true;
          }
        }
      }
      highest = Math.max(highest, address);
    }
    return false;
  }

  /** An open hash table, which takes a fraction of the time of the map in {@link #find}. */
  private static boolean repeatsAnAddress(Payload payload) {
    int count = payload.descriptor().count();
    long[] table = new long[4 * Integer.highestOneBit(count)];
    int shift = Long.numberOfLeadingZeros(table.length - 1);
    for (int i = 0; i < count; i++) {
      long address = start(payload.extent(i));
      int slot = (int) ((address * GOLDEN_RATIO) >>> shift);
      for (; address != 0 && table[slot] != 0; slot = (slot + 1) % table.length) {
        if (table[slot] == address) {
          return true;
        }
      }
      if (address != 0) {
        table[slot] = address;
      }
    }
    return false;
  }

  private static long start(Extent extent) {
    return extent.runCount() == 0 ? 0 : extent.runAddress(0);
  }
}
