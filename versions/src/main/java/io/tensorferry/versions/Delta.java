package io.tensorferry.versions;

import static java.nio.ByteOrder.LITTLE_ENDIAN;

import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/** The elements in which two pieces differ. A piece is little-endian, and whole longs. */
final class Delta {
  /** The step that passes over this many elements and replaces none. */
  private static final int PASS = 255;

  private Delta() {}

  /** A reply with the delta, or null if that would be over half as long as the piece. */
  static @Nullable TensorMessage encode(
      ByteBuffer base, ByteBuffer piece, int width, TensorPool pool) {
    int length = piece.limit();
    int room = length / 2;
    int bits = width * Byte.SIZE;
    int shift = Integer.numberOfTrailingZeros(bits);
    long mask = -1L >>> (Long.SIZE - bits);
    // Each value is written as a long, so there are spare rows for the last one's excess.
    try (Tensor steps = pool.allocateUninitialized(DType.U8, room);
        Tensor values = pool.allocateUninitialized(DType.U8, room / width + Long.BYTES, width)) {
      ByteBuffer stepBytes = steps.bytes();
      ByteBuffer valueBytes = values.bytes().order(LITTLE_ENDIAN);
      int stepCount = 0;
      int valueCount = 0;
      int next = 0;
      for (int at = 0; at < length; at += Long.BYTES) {
        long word = piece.getLong(at);
        long changed = word ^ base.getLong(at);
        while (changed != 0) {
          int bit = Long.numberOfTrailingZeros(changed) & -bits;
          changed &= ~(mask << bit);
          int element = (at * Byte.SIZE + bit) >> shift;
          int gap = element - next;
          if (stepCount + gap / PASS + 1 + (valueCount + 1) * width > room) {
            return null;
          }
          for (; gap >= PASS; gap -= PASS) {
            stepBytes.put(stepCount++, (byte) PASS);
          }
          stepBytes.put(stepCount++, (byte) gap);
          valueBytes.putLong(valueCount++ * width, word >>> bit);
          next = element + 1;
        }
      }
      return Wire.reply(Wire.OK)
          .add("steps", steps.slice(0, stepCount))
          .add("values", values.slice(0, valueCount))
          .build();
    }
  }

  /** Turns the base's piece into the new one. */
  static void apply(TensorMessage delta, ByteBuffer piece) {
    Tensor steps = Wire.tensor(delta, "steps", DType.U8, 1);
    Tensor values = Wire.tensor(delta, "values", DType.U8, 2);
    long columns = values.spec().dimension(1);
    Wire.check(
        Long.bitCount(columns) == 1
            && columns <= Long.BYTES
            && steps.byteSize() + values.byteSize() <= piece.limit(),
        "a delta of %s and %s does not fit its piece",
        steps.spec(),
        values.spec());
    int width = (int) columns;
    int elements = piece.limit() / width;
    ByteBuffer from = values.bytes().order(LITTLE_ENDIAN);
    int next = 0;
    for (byte signed : steps.toByteArray()) {
      int step = Byte.toUnsignedInt(signed);
      next += Math.min(step + 1, PASS);
      if (next > elements || (step != PASS && !from.hasRemaining())) {
        throw Wire.invalid("a delta's steps go past its piece or its values");
      }
      if (step != PASS) {
        int at = (next - 1) * width;
        switch (width) {
          case Byte.BYTES -> piece.put(at, from.get());
          case Short.BYTES -> piece.putShort(at, from.getShort());
          case Integer.BYTES -> piece.putInt(at, from.getInt());
          default -> piece.putLong(at, from.getLong());
        }
      }
    }
    Wire.check(!from.hasRemaining(), "a delta has more values than steps");
  }
}
