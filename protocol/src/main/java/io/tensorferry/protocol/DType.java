package io.tensorferry.protocol;

/**
 * The type of a tensor's elements: those of safetensors, under the same names, and {@link #C128}.
 * Elements are little-endian. Later releases may add types.
 */
public enum DType {
  BOOL(1, 8),
  U8(2, 8),
  I8(3, 8),
  U16(4, 16),
  I16(5, 16),
  U32(6, 32),
  I32(7, 32),
  U64(8, 64),
  I64(9, 64),
  F16(10, 16),
  BF16(11, 16),
  F32(12, 32),
  F64(13, 64),
  /** A complex number of two {@link #F32}. */
  C64(14, 64),
  /** A complex number of two {@link #F64}. Safetensors files cannot hold it. */
  C128(15, 128),
  F8_E5M2(16, 8),
  F8_E4M3(17, 8),
  F8_E8M0(18, 8),
  F8_E4M3FNUZ(19, 8),
  F8_E5M2FNUZ(20, 8),
  F6_E2M3(21, 6),
  F6_E3M2(22, 6),
  F4(23, 4);

  private final int code;
  private final int bits;

  DType(int code, int bits) {
    this.code = code;
    this.bits = bits;
  }

  /** The number that stands for this type on the wire. It never changes. */
  public int code() {
    return code;
  }

  /** The size of one element. Types under 8 bits are packed. */
  public int bits() {
    return bits;
  }
}
