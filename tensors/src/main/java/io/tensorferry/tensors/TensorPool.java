package io.tensorferry.tensors;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.internal.payload.Extent;
import io.tensorferry.tensors.internal.payload.ExtentCopy;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.tensors.internal.pool.Completion;
import io.tensorferry.tensors.internal.pool.Storage;
import io.tensorferry.verbs.internal.memory.MemoryException;
import java.nio.ByteBuffer;
import java.util.List;

/**
 * Native memory for tensors, reused as they are closed. It is not limited by {@code -Xmx}. An actor
 * system has one; a program that only reads files can {@linkplain #create create} its own. Safe on
 * any thread. The caller owns, and closes, each tensor that it gets.
 *
 * <p>Every method that allocates throws {@link IllegalStateException} if the memory cannot be had.
 */
public final class TensorPool implements AutoCloseable {
  final Allocator allocator;
  private final boolean owned;

  TensorPool(Allocator allocator, boolean owned) {
    this.allocator = allocator;
    this.owned = owned;
  }

  /**
   * A pool that the caller closes. It may grow to three quarters of the memory that the heap
   * leaves.
   */
  public static TensorPool create() {
    return new TensorPool(
        new Allocator(
            0,
            leak ->
                System.getLogger(TensorPool.class.getName())
                    .log(System.Logger.Level.WARNING, leak)),
        true);
  }

  /**
   * This pool's part on another device, which ends with it, so that closing the part does nothing.
   * On a GPU, allocating and copying call the driver, and may block.
   */
  public TensorPool on(TensorDevice device) {
    return new TensorPool(allocator.on(device.gpu), false);
  }

  /** A tensor of zeros. */
  public Tensor allocate(DType dtype, long... shape) {
    return allocate(TensorSpec.of(dtype, shape));
  }

  /** A tensor of zeros. */
  public Tensor allocate(TensorSpec spec) {
    Tensor tensor = allocateUninitialized(spec);
    try {
      if (!tensor.extent.storage().startedZeroed()) {
        ExtentCopy.zero(tensor.extent);
      }
      return tensor;
    } catch (RuntimeException e) {
      tensor.close();
      throw e;
    }
  }

  /** The fast form for a caller who writes every byte: it may hold an earlier tensor's data. */
  public Tensor allocateUninitialized(DType dtype, long... shape) {
    return allocateUninitialized(TensorSpec.of(dtype, shape));
  }

  /** The fast form for a caller who writes every byte: it may hold an earlier tensor's data. */
  public Tensor allocateUninitialized(TensorSpec spec) {
    try {
      Storage storage = allocator.allocate(spec.byteSize());
      allocator.label(storage, spec);
      return new Tensor(spec, Extent.of(storage, storage.address(), spec.byteSize()));
    } catch (MemoryException e) {
      throw new IllegalStateException("tensor " + spec + ": " + e.getMessage(), e);
    }
  }

  /** An {@code F32} copy of the values: of that shape, or with none given, a vector. */
  public Tensor copyOf(float[] values, long... shape) {
    return copy(
        DType.F32,
        values.length,
        shape,
        (view, from, count) -> view.asFloatBuffer().put(values, from, count));
  }

  /**
   * An {@code F32}, {@code F16} or {@code BF16} copy of the values: of that shape, or with none
   * given, a vector. Each is rounded to nearest, with ties to even. One that is too large becomes
   * an infinity, and a NaN stays one.
   */
  public Tensor copyOf(float[] values, DType dtype, long... shape) {
    if (dtype == DType.F32) {
      return copyOf(values, shape);
    }
    if (!HalfFloats.isHalf(dtype)) {
      throw new IllegalArgumentException(
          "floats cannot be copied to " + dtype + ": ask for F32, F16 or BF16");
    }
    return copy(
        dtype,
        values.length,
        shape,
        (view, from, count) -> HalfFloats.narrow(dtype, values, from, count, view));
  }

  /** An {@code F64} copy of the values: of that shape, or with none given, a vector. */
  public Tensor copyOf(double[] values, long... shape) {
    return copy(
        DType.F64,
        values.length,
        shape,
        (view, from, count) -> view.asDoubleBuffer().put(values, from, count));
  }

  /** An {@code I64} copy of the values: of that shape, or with none given, a vector. */
  public Tensor copyOf(long[] values, long... shape) {
    return copy(
        DType.I64,
        values.length,
        shape,
        (view, from, count) -> view.asLongBuffer().put(values, from, count));
  }

  /** An {@code I32} copy of the values: of that shape, or with none given, a vector. */
  public Tensor copyOf(int[] values, long... shape) {
    return copy(
        DType.I32,
        values.length,
        shape,
        (view, from, count) -> view.asIntBuffer().put(values, from, count));
  }

  /** An {@code I16} copy of the values: of that shape, or with none given, a vector. */
  public Tensor copyOf(short[] values, long... shape) {
    return copy(
        DType.I16,
        values.length,
        shape,
        (view, from, count) -> view.asShortBuffer().put(values, from, count));
  }

  /** A {@code U8} copy of the values: of that shape, or with none given, a vector. */
  public Tensor copyOf(byte[] values, long... shape) {
    return copy(
        DType.U8, values.length, shape, (view, from, count) -> view.put(values, from, count));
  }

  /**
   * A copy of the bytes between a heap or direct buffer's position and limit, which stay as they
   * are: of that shape, or with none given, a vector.
   *
   * @throws IllegalArgumentException if the buffer is not of the shape's size, or is big-endian
   *     while the dtype is wider than a byte
   */
  public Tensor copyOf(ByteBuffer buffer, DType dtype, long... shape) {
    ByteBuffer bytes = buffer.slice();
    TensorSpec spec = specOf(dtype, (long) bytes.capacity() * Byte.SIZE / dtype.bits(), shape);
    Tensor.checkOrder(buffer, spec);
    Tensor.checkSize(bytes.capacity(), spec);
    return filled(spec, 1, (view, from, count) -> view.put(0, bytes, from, count));
  }

  /**
   * A copy of the parts' rows, one part after another: {@code [2, 8]} and {@code [3, 8]} give
   * {@code [5, 8]}. The parts may lie on any device, and stay the caller's. The copy is done when
   * this returns.
   *
   * @throws IllegalArgumentException if there is no part, one is a scalar, or they differ in dtype
   *     or in a dimension other than the first
   */
  public Tensor stackRows(List<Tensor> parts) {
    try (Tensor whole =
        allocateUninitialized(Shapes.stacked(parts.stream().map(Tensor::spec).toList()))) {
      long offset = 0;
      for (Tensor part : parts) {
        try (Tensor held = part.share()) {
          ExtentCopy.start(held.extent, whole.extent.range(offset, held.byteSize())).await();
          offset += held.byteSize();
        }
      }
      return whole.share();
    }
  }

  /** What open tensors and running transfers hold on this device. Back at 0, nothing has leaked. */
  public long bytesInUse() {
    Completion.sweep();
    return allocator.bytesInUse();
  }

  /** Frees idle memory and refuses further allocation. Open tensors stay valid. */
  @Override
  public void close() {
    if (owned) {
      allocator.close();
    }
  }

  private static TensorSpec specOf(DType dtype, long length, long[] shape) {
    return shape.length == 0 ? TensorSpec.of(dtype, length) : TensorSpec.of(dtype, shape);
  }

  private Tensor copy(DType dtype, int length, long[] shape, RangeCopy copy) {
    TensorSpec spec = specOf(dtype, length, shape);
    if (spec.elementCount() != length) {
      throw new IllegalArgumentException(
          spec + " has " + spec.elementCount() + " elements, but the array has " + length);
    }
    return filled(spec, dtype.bits() / Byte.SIZE, copy);
  }

  private Tensor filled(TensorSpec spec, int unitBytes, RangeCopy copy) {
    try (Tensor tensor = allocateUninitialized(spec)) {
      if (allocator.gpu() != null) {
        try (Tensor onHost = on(TensorDevice.host()).filled(spec, unitBytes, copy)) {
          onHost.copyTo(tensor).await();
        }
      } else {
        long length = spec.byteSize() / unitBytes;
        int step = Integer.MAX_VALUE / unitBytes;
        for (long from = 0; from < length; from += step) {
          int count = (int) Math.min(step, length - from);
          copy.copy(tensor.bytes(from * unitBytes, count * unitBytes), (int) from, count);
        }
      }
      return tensor.share();
    }
  }
}
