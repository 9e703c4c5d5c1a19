package io.tensorferry.tensors;

import io.tensorferry.protocol.DType;
import java.nio.ByteBuffer;
import java.nio.ShortBuffer;

/**
 * Converts {@code F16} and {@code BF16} to and from {@code float}, which JDK 17 cannot. Narrowing
 * rounds to nearest, with ties to even. A NaN gets its quiet bit, or it could narrow to infinity.
 */
final class HalfFloats {
  private static final int INFINITY = 0x7f80_0000;

  /** How many more bits of fraction a float has than an {@code F16}. */
  private static final int F16_SHIFT = 13;

  /** The difference of their exponents' biases, in a float's exponent field. */
  private static final int F16_REBIAS = (127 - 15) << 23;

  private static final int F16_INFINITY = 0x7c00;

  private HalfFloats() {}

  static boolean isHalf(DType dtype) {
    return dtype == DType.F16 || dtype == DType.BF16;
  }

  static void widen(DType dtype, ByteBuffer source, float[] target, int from, int count) {
    ShortBuffer halves = source.asShortBuffer();
    for (int i = 0; i < count; i++) {
      short half = halves.get(i);
      target[from + i] = Float.intBitsToFloat(dtype == DType.F16 ? widenF16(half) : half << 16);
    }
  }

  static void narrow(DType dtype, float[] source, int from, int count, ByteBuffer target) {
    ShortBuffer halves = target.asShortBuffer();
    for (int i = 0; i < count; i++) {
      int bits = Float.floatToRawIntBits(source[from + i]);
      int magnitude = bits & Integer.MAX_VALUE;
      int half = dtype == DType.F16 ? narrowToF16(magnitude) : narrowToBf16(magnitude);
      halves.put(i, (short) (((bits >>> 16) & 0x8000) | half));
    }
  }

  private static int widenF16(short half) {
    int sign = half & Integer.MIN_VALUE;
    int magnitude = half & 0x7fff;
    if (magnitude < 0x400) { // Subnormal: a count of 2^-24.
      return sign | Float.floatToRawIntBits(magnitude * 0x1p-24f);
    }
    int shifted = magnitude << F16_SHIFT;
    return sign | (magnitude >= F16_INFINITY ? shifted | INFINITY : shifted + F16_REBIAS);
  }

  private static int narrowToF16(int magnitude) {
    if (magnitude > INFINITY) {
      return 0x7e00 | ((magnitude >> F16_SHIFT) & 0x3ff);
    }
    float value = Float.intBitsToFloat(magnitude);
    if (value < 0x1p-14f) { // Subnormal.
      return (int) Math.rint(value * 0x1p24);
    }
    return Math.min(roundOff(magnitude - F16_REBIAS, F16_SHIFT), F16_INFINITY);
  }

  private static int narrowToBf16(int magnitude) {
    return magnitude > INFINITY ? (magnitude >> 16) | 0x40 : roundOff(magnitude, 16);
  }

  /** Drops low bits. A carry out of the fraction raises the exponent, as it should. */
  private static int roundOff(int bits, int dropped) {
    int odd = (bits >> dropped) & 1;
    return (bits + (1 << (dropped - 1)) - 1 + odd) >> dropped;
  }
}
