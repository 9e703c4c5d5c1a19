package io.tensorferry.protocol;

import static java.util.Objects.requireNonNull;

import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** A tensor's element type and shape. Immutable, and safe on any thread. */
public final class TensorSpec {
  // The most that the wire carries.
  private static final int MAX_RANK = 64;
  private static final long MAX_BYTES = 1L << 50;

  private final DType dtype;
  private final long[] shape;
  private final long elementCount;
  private final long byteSize;

  private TensorSpec(DType dtype, long[] shape) {
    this.dtype = requireNonNull(dtype, "dtype");
    this.shape = shape;
    if (shape.length > MAX_RANK) {
      throw new IllegalArgumentException(
          "a shape of " + shape.length + " dimensions is above the limit of " + MAX_RANK);
    }
    elementCount = countElements();
    long bits = elementCount * dtype.bits();
    if (bits % Byte.SIZE != 0) {
      throw new IllegalArgumentException(this + " ends in the middle of a byte: pad the shape");
    }
    byteSize = bits / Byte.SIZE;
  }

  /**
   * Describes a tensor. No dimensions make a scalar, and a dimension of 0 an empty tensor.
   *
   * @throws IllegalArgumentException if a dimension is negative or the size overflows
   */
  public static TensorSpec of(DType dtype, long... shape) {
    return new TensorSpec(dtype, shape.clone());
  }

  public DType dtype() {
    return dtype;
  }

  /** A copy of the dimensions, outermost first. */
  public long[] shape() {
    return shape.clone();
  }

  public int rank() {
    return shape.length;
  }

  public long dimension(int axis) {
    return shape[axis];
  }

  public long elementCount() {
    return elementCount;
  }

  public long byteSize() {
    return byteSize;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other == this
        || (other instanceof TensorSpec spec
            && dtype == spec.dtype
            && Arrays.equals(shape, spec.shape));
  }

  @Override
  public int hashCode() {
    return 31 * dtype.code() + Arrays.hashCode(shape);
  }

  /** Such as {@code F32[2, 3]}. */
  @Override
  public String toString() {
    return dtype + Arrays.toString(shape);
  }

  private long countElements() {
    boolean empty = false;
    for (long dimension : shape) {
      if (dimension < 0) {
        throw new IllegalArgumentException(this + " has a negative dimension");
      }
      empty |= dimension == 0;
    }
    if (empty) {
      return 0;
    }
    long maxCount = MAX_BYTES * Byte.SIZE / dtype.bits();
    long count = 1;
    for (long dimension : shape) {
      if (dimension > maxCount / count) {
        throw new IllegalArgumentException(
            this + " overflows the limit of " + MAX_BYTES + " bytes: check the shape");
      }
      count *= dimension;
    }
    return count;
  }
}
