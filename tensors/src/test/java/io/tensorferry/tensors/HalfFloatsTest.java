package io.tensorferry.tensors;

import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.protocol.DType;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.ShortBuffer;
import java.util.Arrays;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Holds all 65,536 values, and every point where rounding turns, to IEEE 754's definition. */
class HalfFloatsTest {
  private static final int SIGN = 0x8000;

  private final TensorPool pool = TensorPool.create();

  @AfterEach
  void close() {
    pool.close();
  }

  @ParameterizedTest
  @CsvSource({"F16, 10", "BF16, 7"})
  void everyValueWidensExactly(DType dtype, int fractionBits) {
    ByteBuffer all = ByteBuffer.allocate(2 << 16).order(LITTLE_ENDIAN);
    float[] expected = new float[1 << 16];
    int infinity = infinity(fractionBits);
    for (int bits = 0; bits < expected.length; bits++) {
      all.putShort((short) bits);
      int magnitude = bits % SIGN;
      double special = magnitude == infinity ? Double.POSITIVE_INFINITY : Double.NaN;
      double value = magnitude < infinity ? valueOf(magnitude, fractionBits) : special;
      expected[bits] = (float) (bits < SIGN ? value : -value);
    }
    try (Tensor tensor = pool.copyOf(all.flip(), dtype)) {
      // This tells the two zeros apart, and takes all NaNs as one.
      assertThat(Arrays.mismatch(tensor.toFloatArray(), expected)).isEqualTo(-1);
    }
  }

  @ParameterizedTest
  @CsvSource({"F16, 10", "BF16, 7"})
  void floatsRoundToTheNearestValueAndTiesToTheEvenOne(DType dtype, int fractionBits) {
    int infinity = infinity(fractionBits);
    FloatBuffer values = FloatBuffer.allocate(10 * infinity + 4);
    ShortBuffer expected = ShortBuffer.allocate(values.capacity());
    for (int sign : new int[] {0, SIGN}) {
      float factor = sign == 0 ? 1 : -1;
      for (int below = 0; below < infinity; below++) {
        float exact = (float) valueOf(below, fractionBits);
        float tie = (float) ((exact + valueOf(below + 1, fractionBits)) / 2);
        float[] inputs = {exact, Math.nextUp(exact), Math.nextDown(tie), tie, Math.nextUp(tie)};
        int[] outputs = {below, below, below, below + below % 2, below + 1};
        for (int i = 0; i < inputs.length; i++) {
          values.put(factor * inputs[i]);
          expected.put((short) (sign + outputs[i]));
        }
      }
      for (float tooLarge : new float[] {Float.MAX_VALUE, Float.POSITIVE_INFINITY}) {
        values.put(factor * tooLarge);
        expected.put((short) (sign + infinity));
      }
    }
    try (Tensor tensor = pool.copyOf(values.array(), dtype)) {
      assertThat(Arrays.mismatch(tensor.toShortArray(), expected.array())).isEqualTo(-1);
    }
  }

  @ParameterizedTest
  @CsvSource({"F16, 10", "BF16, 7"})
  void aNanStaysOneWhereverItsPayloadLies(DType dtype, int fractionBits) {
    for (int bits : new int[] {0x7f80_0001, 0x7fc0_0000, 0x7fff_ffff, 0xff80_1000, 0xffff_ffff}) {
      try (Tensor tensor = pool.copyOf(new float[] {Float.intBitsToFloat(bits)}, dtype)) {
        short half = tensor.shorts().get();
        assertThat(half & (SIGN - 1)).isGreaterThan(infinity(fractionBits));
        assertThat(half < 0).isEqualTo(bits < 0);
      }
    }
  }

  private static int infinity(int fractionBits) {
    return SIGN - (1 << fractionBits);
  }

  /** For the bits of infinity, this gives the power of two that rounding takes it for. */
  private static double valueOf(int magnitude, int fractionBits) {
    int one = 1 << fractionBits;
    int bias = SIGN / one / 2 - 1;
    int exponent = magnitude / one;
    double fraction = (double) (magnitude % one) / one;
    return exponent == 0
        ? Math.scalb(fraction, 1 - bias)
        : Math.scalb(1 + fraction, exponent - bias);
  }
}
