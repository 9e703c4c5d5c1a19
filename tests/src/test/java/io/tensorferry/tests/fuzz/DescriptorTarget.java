package io.tensorferry.tests.fuzz;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.DescriptorCodec;
import io.tensorferry.protocol.internal.ProtocolException;
import io.tensorferry.protocol.internal.Ties;
import java.math.BigInteger;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/** Descriptors. What is accepted must encode to the same bytes, and its size must not overflow. */
final class DescriptorTarget implements Target {
  static final Descriptor SAMPLE =
      new Descriptor(
          new String[] {"weights", "重", ""},
          new TensorSpec[] {
            TensorSpec.of(DType.F32, 2, 3), TensorSpec.of(DType.F4, 4), TensorSpec.of(DType.I64)
          },
          Map.of("step", "7"));

  private static final Descriptor TIED =
      Ties.travelling(
          new Descriptor(
              new String[] {"a", "b", "c", "d"},
              Collections.nCopies(4, SAMPLE.spec(0)).toArray(new TensorSpec[0]),
              Map.of()),
          new int[] {0, 0, 1, 0});

  @Override
  public List<byte[]> seeds() {
    return List.of(DescriptorCodec.encode(SAMPLE), DescriptorCodec.encode(TIED), new byte[8]);
  }

  @Override
  public boolean accepts(byte[] input) {
    Descriptor descriptor;
    try {
      descriptor = DescriptorCodec.decode(input, input.length);
    } catch (ProtocolException e) {
      return Fuzzing.refused(e);
    }
    byte[] written = DescriptorCodec.encode(descriptor);
    Fuzzing.require(
        (descriptor.ties() != null && !descriptor.metadata().isEmpty())
            || Arrays.equals(written, 0, written.length, input, 0, written.length),
        "a descriptor has one encoding, but for the place of its ties");
    BigInteger bits = BigInteger.ZERO;
    for (int i = 0; i < descriptor.count(); i++) {
      bits = bits.add(exactBits(descriptor.spec(i)));
    }
    Fuzzing.require(
        bits.equals(BigInteger.valueOf(descriptor.payloadBytes()).shiftLeft(3)),
        "the payload is the sum of the tensors");
    return true;
  }

  static BigInteger exactBits(TensorSpec spec) {
    BigInteger bits = BigInteger.valueOf(spec.dtype().bits());
    for (int axis = 0; axis < spec.rank(); axis++) {
      Fuzzing.require(spec.dimension(axis) >= 0, "no dimension is negative");
      bits = bits.multiply(BigInteger.valueOf(spec.dimension(axis)));
    }
    return bits;
  }
}
