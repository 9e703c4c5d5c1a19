package io.tensorferry.versions;

import static java.nio.ByteOrder.LITTLE_ENDIAN;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import io.tensorferry.versions.Layout.Span;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.zip.CRC32;
import org.jspecify.annotations.Nullable;

/** A selection of a snapshot, as the pieces of its stream. The user retains the snapshot. */
final class Pieces {
  final Snapshot snapshot;
  final Layout layout;

  private final TensorPool pool;
  private final List<Tensor> tensors = new ArrayList<>();
  private final List<Cut> cuts = new ArrayList<>();

  Pieces(Snapshot snapshot, TensorPool pool) {
    this(snapshot, Rules.selection(""), pool);
  }

  Pieces(Snapshot snapshot, Rules selection, TensorPool pool) {
    this.snapshot = snapshot;
    this.pool = pool;
    Map<String, TensorSpec> specs = new LinkedHashMap<>();
    snapshot
        .tensors
        .tensors()
        .forEach(
            (name, tensor) -> {
              Rules.Rule rule = selection.find(name);
              if (rule != null || selection.text.isEmpty()) {
                Cut cut = rule == null ? Cut.all(tensor.spec()) : rule.cut(name, tensor.spec());
                tensors.add(tensor);
                cuts.add(cut);
                specs.put(name, cut.spec());
              }
            });
    layout = new Layout(specs, snapshot.tensors.metadata());
  }

  static int digest(ByteBuffer piece) {
    CRC32 crc = new CRC32();
    crc.update(piece.duplicate());
    return (int) crc.getValue();
  }

  int[] digests() {
    int[] digests = new int[layout.pieces()];
    for (int index = 0; index < digests.length; index++) {
      try (Tensor spare = room(index)) {
        digests[index] = digest(view(index, spare));
      }
    }
    return digests;
  }

  /** The reply to {@code piece}: a delta if the base allows one that is worth it. */
  TensorMessage reply(int index, @Nullable Pieces base) {
    if (base != null && base.layout.hasTensorsOf(layout)) {
      try (Tensor before = room(index);
          Tensor after = room(index)) {
        TensorMessage delta =
            Delta.encode(base.view(index, before), view(index, after), layout.width(index), pool);
        if (delta != null) {
          return delta;
        }
      }
    }
    try (Tensor bytes = room(index)) {
      read(index, bytes);
      return Wire.reply(Wire.OK).add("bytes", bytes.share()).build();
    }
  }

  /** Writes the piece that a reply holds, unless it has another digest. */
  boolean accept(int index, TensorMessage reply, @Nullable Pieces base, int digest) {
    if (base == null || reply.tensors().containsKey("bytes")) {
      Tensor bytes = Wire.tensor(reply, "bytes", DType.U8, 1);
      Wire.check(bytes.byteSize() == layout.length(index), "piece %s has a wrong length", index);
      return write(index, bytes.bytes(), digest);
    }
    try (Tensor room = room(index)) {
      ByteBuffer piece = base.read(index, room);
      Delta.apply(reply, piece);
      return write(index, piece, digest);
    }
  }

  private boolean write(int index, ByteBuffer piece, int digest) {
    if (digest(piece) != digest) {
      return false;
    }
    for (Span span : layout.spans(index)) {
      cuts.get(span.tensor())
          .write(tensors.get(span.tensor()), span.from(), piece.slice(span.at(), span.length()));
    }
    return true;
  }

  private Tensor room(int index) {
    return pool.allocateUninitialized(DType.U8, layout.length(index));
  }

  /** The piece where it lies, or else a copy in {@code spare}. */
  private ByteBuffer view(int index, Tensor spare) {
    Span span = layout.spans(index).get(0);
    Cut cut = cuts.get(span.tensor());
    return span.length() == layout.length(index)
            && span.from() % cut.runBytes() + span.length() <= cut.runBytes()
        ? tensors
            .get(span.tensor())
            .bytes(cut.place(span.from()), span.length())
            .order(LITTLE_ENDIAN)
        : read(index, spare);
  }

  private ByteBuffer read(int index, Tensor into) {
    ByteBuffer piece = into.bytes().order(LITTLE_ENDIAN);
    for (Span span : layout.spans(index)) {
      piece.putLong((span.at() + span.length() - 1) & -Long.BYTES, 0); // The padding.
      cuts.get(span.tensor())
          .read(tensors.get(span.tensor()), span.from(), piece.slice(span.at(), span.length()));
    }
    return piece;
  }
}
