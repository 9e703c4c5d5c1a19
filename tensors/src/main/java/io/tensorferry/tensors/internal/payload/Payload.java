package io.tensorferry.tensors.internal.payload;

import static java.util.Objects.requireNonNull;

import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.protocol.internal.Ties;
import io.tensorferry.tensors.internal.pool.Completion;
import io.tensorferry.tensors.internal.pool.Storage;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.lang.ref.Reference;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * A message's memory while a channel uses it: one storage reference per tensor, which its holder
 * either releases or turns into a message, once.
 */
public final class Payload {
  private static final long CACHE_LINE_BYTES = 64;

  private final Descriptor descriptor;
  private final Extent[] extents;
  private final @Nullable Storage anchor;
  private Set<Storage> surrendered = Set.of();

  /** {@code anchor} is a reference that no tensor holds. */
  public Payload(Descriptor descriptor, Extent[] extents, @Nullable Storage anchor) {
    this.descriptor = descriptor;
    this.extents = extents;
    this.anchor = anchor;
  }

  /** The size of the storage that {@link #layOut} needs. */
  public static long storageBytes(Descriptor descriptor) {
    long offset = 0;
    for (int i = 0; i < descriptor.count(); i++) {
      offset = aligned(offset, descriptor.spec(i)) + descriptor.spec(i).byteSize();
    }
    return offset;
  }

  /** Places the tensors in fresh pool storage, and takes over its reference. */
  public static Payload layOut(Descriptor descriptor, Storage storage) {
    Extent[] extents = new Extent[descriptor.count()];
    long offset = 0;
    for (int i = 0; i < extents.length; i++) {
      TensorSpec spec = descriptor.spec(i);
      offset = aligned(offset, spec);
      extents[i] = Extent.of(storage, storage.address() + offset, spec.byteSize());
      offset += spec.byteSize();
    }
    storage.setReferences(Math.max(1, extents.length));
    return new Payload(descriptor, extents, extents.length == 0 ? storage : null);
  }

  public Descriptor descriptor() {
    return descriptor;
  }

  public Extent extent(int tensor) {
    return extents[tensor];
  }

  public @Nullable Storage anchor() {
    return anchor;
  }

  /** Whether the processor may touch all of it, and at once. */
  public boolean isPlain() {
    for (Extent extent : extents) {
      if (!extent.isPlain()) {
        return false;
      }
    }
    return true;
  }

  /** Its bytes that lie in a pool on the host, and so count against the memory cap. */
  public long pooledBytes() {
    long bytes = 0;
    for (int i = 0; i < extents.length; i++) {
      Storage storage = extents[i].storage();
      bytes +=
          storage.isPooled() && storage.memory().gpu() == null ? descriptor.spec(i).byteSize() : 0;
    }
    return bytes;
  }

  /** Whether any of its bytes lie on a GPU. */
  public boolean isOnGpu() {
    return Arrays.stream(extents).anyMatch(extent -> extent.gpu() != null && extent.runCount() > 0);
  }

  /** The work that it must come after, less what is known to be done. */
  public List<Completion> awaited() {
    return Arrays.stream(extents)
        .flatMap(extent -> extent.awaited().stream())
        .filter(work -> !work.hasSucceeded())
        .distinct()
        .toList();
  }

  /** Further references to the tensors' memory, while this holds its own. */
  public Payload share() {
    for (Extent extent : extents) {
      extent.storage().tryRetain();
    }
    return new Payload(descriptor, extents, null);
  }

  /** Moves these references to a payload whose descriptor differs only in its metadata. */
  public Payload describedAs(Descriptor other) {
    return new Payload(other, extents, anchor);
  }

  /** Moves to what travels, as {@link TiedExtents#find} gave it, and releases the further names. */
  public Payload withFirstNames(Descriptor travelling) {
    Ties ties = requireNonNull(travelling.ties());
    Extent[] first = new Extent[travelling.count()];
    for (int i = 0; i < extents.length; i++) {
      if (first[ties.source(i)] == null) {
        first[ties.source(i)] = extents[i];
      } else {
        extents[i].storage().release();
      }
    }
    Payload moved = new Payload(travelling, first, anchor);
    moved.surrendered = surrendered;
    return moved;
  }

  /** Moves from what has travelled to a payload with a reference for each name. */
  public Payload withEveryName() {
    Ties ties = descriptor.ties();
    if (ties == null) {
      return this;
    }
    Extent[] all = new Extent[ties.count()];
    for (int i = 0, seen = 0; i < all.length; i++) {
      all[i] = extents[ties.source(i)];
      if (ties.source(i) == seen) {
        seen++;
      } else {
        all[i].storage().tryRetain();
      }
    }
    return new Payload(descriptor.withEveryName(), all, anchor);
  }

  /**
   * For a payload just pinned, whose message stays open but whose owner will leave its memory
   * alone: lets the storage that nothing else refers to be handed over all the same.
   */
  public void surrender() {
    if (descriptor.payloadBytes() >= Segments.MIN_DIRECT_BYTES) {
      Map<Storage, Integer> ours = new HashMap<>();
      for (Extent extent : extents) {
        ours.merge(extent.storage(), 2, Integer::sum);
      }
      ours.entrySet().removeIf(each -> each.getKey().references() != each.getValue());
      surrendered = ours.keySet();
    }
  }

  /** Whether nobody else can use the storage, to which this payload has so many references. */
  boolean isOnlyUserOf(Storage storage, int references) {
    return storage.references() == references || surrendered.contains(storage);
  }

  /** Why this memory cannot take a message so described, or null if it can. */
  public @Nullable String mismatch(Descriptor wanted) {
    if (descriptor.hasSameTensors(wanted)) {
      return null;
    }
    for (int i = 0; i < wanted.count(); i++) {
      int index = descriptor.indexOf(wanted.name(i));
      if (index < 0 || !descriptor.spec(index).equals(wanted.spec(i))) {
        return "tensor "
            + Text.quote(wanted.name(i))
            + " is "
            + wanted.spec(i)
            + ", but the receiver supplied "
            + (index < 0 ? "no memory of that name" : descriptor.spec(index));
      }
    }
    for (int i = 0; i < descriptor.count(); i++) {
      if (wanted.indexOf(descriptor.name(i)) < 0) {
        return "the receiver supplied memory for tensor "
            + Text.quote(descriptor.name(i))
            + ", which the message lacks";
      }
    }
    return null;
  }

  /** Moves these references to a payload in the order of {@code wanted}, which has no mismatch. */
  public Payload arrangedAs(Descriptor wanted) {
    if (wanted == descriptor) {
      return this;
    }
    Extent[] arranged = extents;
    if (extents.length > 1) {
      arranged = new Extent[extents.length];
      Arrays.setAll(arranged, i -> extents[descriptor.indexOf(wanted.name(i))]);
    }
    return new Payload(wanted, arranged, anchor);
  }

  /** Why nothing can be received into this memory, or null. */
  public @Nullable String problemAsTarget() {
    for (int i = 0; i < extents.length; i++) {
      if (!extents[i].isWritable()) {
        return "tensor " + Text.quote(descriptor.name(i)) + " is read-only: supply writable memory";
      }
    }
    return extents.length > 1 ? overlap() : null;
  }

  /** Copies the tensors' bytes, none of them on a GPU, one after another to {@code address}. */
  public void copyTo(long address) {
    copy(address, true);
  }

  /** Fills the tensors from the bytes at {@code address}. */
  public void copyFrom(long address) {
    copy(address, false);
  }

  public void release() {
    for (Extent extent : extents) {
      extent.storage().release();
    }
    if (anchor != null) {
      anchor.release();
    }
  }

  private void copy(long address, boolean outward) {
    long flat = address;
    for (Extent extent : extents) {
      for (int run = 0; run < extent.runCount(); run++) {
        long own = extent.runAddress(run);
        RawMemory.copy(outward ? own : flat, outward ? flat : own, extent.runBytes());
        flat += extent.runBytes();
      }
    }
    Reference.reachabilityFence(this);
  }

  private @Nullable String overlap() {
    int[] pair = Extent.findOverlap(extents);
    return pair == null
        ? null
        : "tensors "
            + Text.quote(descriptor.name(pair[0]))
            + " and "
            + Text.quote(descriptor.name(pair[1]))
            + " overlap: supply separate memory for each";
  }

  static boolean isAligned(long address, TensorSpec spec) {
    return aligned(address, spec) == address;
  }

  // Small tensors get no more than their elements need, so that neighbours stay in one run.
  static long aligned(long offset, TensorSpec spec) {
    long alignment =
        spec.byteSize() >= Segments.MIN_DIRECT_BYTES
            ? CACHE_LINE_BYTES
            : Math.max(1, spec.dtype().bits() / Byte.SIZE);
    return (offset + alignment - 1) & -alignment;
  }
}
