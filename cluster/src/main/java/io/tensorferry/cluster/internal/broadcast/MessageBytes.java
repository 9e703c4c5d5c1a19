package io.tensorferry.cluster.internal.broadcast;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.internal.TensorAccess;
import io.tensorferry.tensors.internal.payload.Extent;
import io.tensorferry.tensors.internal.payload.Payload;
import io.tensorferry.tensors.internal.pool.Account;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.tensors.internal.pool.Storage;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;

/**
 * A hold on a message's memory, seen as one run of bytes that can be cut anywhere with no copy. A
 * piece is a message of {@code U8} tensors, none of which spans two of the original's.
 */
final class MessageBytes {
  private static final int MAX_PARTS = 1024;

  private final Payload payload;

  /** Where each tensor's bytes end, in the whole. */
  private final long[] ends;

  private MessageBytes(Payload payload) {
    this.payload = payload;
    ends = new long[descriptor().count()];
    for (int i = 0; i < ends.length; i++) {
      ends[i] = startOf(i) + descriptor().spec(i).byteSize();
    }
  }

  static MessageBytes of(TensorMessage message) {
    return new MessageBytes(TensorAccess.get().pin(message));
  }

  /** Room for a message, charged to an account. Throws if the pool has none. */
  static MessageBytes allocate(Allocator pool, Descriptor layout, Account account, long charge) {
    Storage storage = pool.allocate(Payload.storageBytes(layout));
    pool.label(storage, layout);
    storage.charge(account, charge);
    return new MessageBytes(Payload.layOut(layout, storage));
  }

  Descriptor descriptor() {
    return payload.descriptor();
  }

  long byteSize() {
    return descriptor().payloadBytes();
  }

  /** Read-only handles to the whole message, which later members may still be getting. */
  TensorMessage whole() {
    Extent[] extents = new Extent[ends.length];
    Arrays.setAll(extents, i -> payload.extent(i).readOnly());
    return message(descriptor(), extents);
  }

  /** A piece from {@code offset} of at least one byte, and at most {@code maxBytes}. */
  TensorMessage cut(long offset, long maxBytes, Map<String, String> metadata) {
    List<Extent> parts = new ArrayList<>();
    for (long taken = 0; taken < maxBytes && parts.size() < MAX_PARTS; ) {
      Extent part = part(offset + taken, maxBytes - taken);
      parts.add(part);
      taken += part.runBytes();
    }
    return piece(parts, metadata);
  }

  /**
   * The memory for a piece that another member has cut.
   *
   * @throws IllegalArgumentException if its parts do not fit there
   */
  TensorMessage roomFor(long offset, Collection<TensorSpec> specs) {
    List<Extent> parts = new ArrayList<>();
    long next = offset;
    for (TensorSpec spec : specs) {
      Extent part = next < byteSize() ? part(next, spec.byteSize()) : null;
      if (part == null || part.runBytes() != spec.byteSize()) {
        throw new IllegalArgumentException("a piece does not fit the message's tensors");
      }
      parts.add(part);
      next += part.runBytes();
    }
    return piece(parts, Map.of());
  }

  void release() {
    payload.release();
  }

  /** The longest contiguous range from {@code offset}, within {@code maxBytes}. */
  private Extent part(long offset, long maxBytes) {
    int tensor = tensorAt(offset);
    Extent extent = payload.extent(tensor);
    long within = offset - startOf(tensor);
    return extent.range(within, Math.min(maxBytes, extent.bytesInRunFrom(within)));
  }

  /** The first tensor that ends after {@code offset}, which skips the empty ones. */
  private int tensorAt(long offset) {
    int low = 0;
    int high = ends.length - 1;
    while (low < high) {
      int middle = (low + high) >>> 1;
      if (ends[middle] > offset) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }

  private long startOf(int tensor) {
    return tensor == 0 ? 0 : ends[tensor - 1];
  }

  private static TensorMessage piece(List<Extent> parts, Map<String, String> metadata) {
    String[] names = new String[parts.size()];
    TensorSpec[] specs = new TensorSpec[parts.size()];
    Arrays.setAll(names, Integer::toString);
    Arrays.setAll(specs, i -> TensorSpec.of(DType.U8, parts.get(i).runBytes()));
    return message(new Descriptor(names, specs, metadata), parts.toArray(new Extent[0]));
  }

  private static TensorMessage message(Descriptor descriptor, Extent[] extents) {
    for (Extent extent : extents) {
      if (!extent.storage().tryRetain()) {
        throw new IllegalStateException("a broadcast's memory was used after its release");
      }
    }
    return TensorAccess.get().message(new Payload(descriptor, extents, null));
  }
}
