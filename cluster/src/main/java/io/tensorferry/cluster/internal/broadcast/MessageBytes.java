package io.tensorferry.cluster.internal.broadcast;

import static java.util.Objects.requireNonNull;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.internal.TensorAccess;
import io.tensorferry.tensors.internal.payload.Extent;
import io.tensorferry.tensors.internal.payload.Offer;
import io.tensorferry.tensors.internal.payload.Payload;
import io.tensorferry.tensors.internal.pool.Account;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.tensors.internal.pool.Storage;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntToLongFunction;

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

  /** A hold on a {@link Step#WHOLE} that has the layout's tensors, outside its channel's budget. */
  static MessageBytes adopt(TensorMessage whole, Descriptor layout) {
    Payload payload = TensorAccess.get().pin(whole.keep());
    if (payload.mismatch(layout) != null) {
      payload.release();
      throw new IllegalArgumentException("a whole message has other tensors than its layout");
    }
    return new MessageBytes(payload.arrangedAs(layout));
  }

  /** Room for a message. Throws if the pool has none. */
  static MessageBytes allocate(Allocator pool, Descriptor layout) {
    Storage storage = pool.allocate(Payload.storageBytes(layout));
    pool.label(storage, layout);
    return new MessageBytes(Payload.layOut(layout, storage));
  }

  Descriptor descriptor() {
    return payload.descriptor();
  }

  long byteSize() {
    return descriptor().payloadBytes();
  }

  /**
   * Makes a message that has arrived read-only, and has its memory refund {@code charge} as it is
   * freed or kept. Before any subscriber has it.
   */
  void seal(Account account, long charge) {
    Map<Storage, Long> charges = sumByStorage(tensor -> ends[tensor] - startOf(tensor));
    Storage first = ends.length > 0 ? payload.extent(0).storage() : payload.anchor();
    charges.merge(requireNonNull(first), charge - byteSize(), Long::sum);
    charges.forEach(
        (storage, bytes) -> {
          storage.seal();
          storage.charge(account, bytes);
        });
  }

  /** Seals the memory to which no other handle is left, such as what a source has closed. */
  void sealUnshared() {
    sumByStorage(tensor -> 1)
        .forEach(
            (storage, own) -> {
              if (storage.references() == own) {
                storage.seal();
              }
            });
  }

  /** Whether a peer on this host could map it where it lies. */
  boolean canBeHandedOver() {
    return !payload.isOnGpu() && new Offer(payload, true).handedBytes() > 0;
  }

  /** New handles to the whole message. */
  TensorMessage whole() {
    return TensorAccess.get().message(payload.share());
  }

  /** Like {@link #whole()}, with other metadata. A channel declines it if that is too much. */
  TensorMessage whole(Map<String, String> metadata) {
    String[] names = new String[ends.length];
    TensorSpec[] specs = new TensorSpec[ends.length];
    Arrays.setAll(names, descriptor()::name);
    Arrays.setAll(specs, descriptor()::spec);
    return TensorAccess.get()
        .message(payload.share().arrangedAs(Descriptor.unlimited(names, specs, metadata)));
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

  private Map<Storage, Long> sumByStorage(IntToLongFunction ofTensor) {
    Map<Storage, Long> sums = new HashMap<>();
    for (int i = 0; i < ends.length; i++) {
      sums.merge(payload.extent(i).storage(), ofTensor.applyAsLong(i), Long::sum);
    }
    return sums;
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
    Descriptor descriptor = new Descriptor(names, specs, metadata);
    Extent[] extents = parts.toArray(new Extent[0]);
    for (Extent extent : extents) {
      if (!extent.storage().tryRetain()) {
        throw new IllegalStateException("a broadcast's memory was used after its release");
      }
    }
    return TensorAccess.get().message(new Payload(descriptor, extents, null));
  }
}
