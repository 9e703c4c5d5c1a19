package io.tensorferry.tensors;

import static java.util.Objects.requireNonNull;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.internal.payload.Extent;
import io.tensorferry.tensors.internal.payload.ExtentCopy;
import io.tensorferry.tensors.internal.payload.TensorBridge;
import io.tensorferry.tensors.internal.pool.Handles;
import io.tensorferry.tensors.internal.pool.Storage;
import io.tensorferry.verbs.internal.memory.Memory;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;

/**
 * A handle to little-endian, row-major elements in native memory, on the host or on a GPU.
 *
 * <p>Each handle has one owner, who closes it. {@link #share}, {@link #reshape}, {@link #slice},
 * {@link #splitRows} and {@link #blocks} make further handles to the same memory, which is freed
 * when the last handle is closed and no channel uses it. A closed handle's methods throw {@link
 * IllegalStateException}. Any thread may use a handle; writes to the memory need the usual
 * synchronization, such as an actor message.
 *
 * <p>A buffer view copies nothing and covers under 2 GiB. Do not use one after the close: it cannot
 * crash the JVM, but it may see or change a later tensor's data. A tensor on a GPU has no views:
 * asking for one throws {@link IllegalStateException}.
 *
 * <p>A copy to an array reads any tensor, also on a GPU or in blocks, and first waits for what the
 * tensor was to come {@linkplain TensorMessage#after after}. It throws {@link
 * IllegalStateException} for another dtype, or for more elements than an array holds.
 */
public final class Tensor implements AutoCloseable {
  private static final VarHandle CLOSED =
      Handles.field(MethodHandles.lookup(), "closed", boolean.class);

  /** The longest that every JVM allows. */
  private static final int MAX_ARRAY_LENGTH = Integer.MAX_VALUE - 8;

  /** {@code TensorAccess} finds this by its name. */
  static final TensorBridge<?, ?, ?, ?, ?> BRIDGE = new TensorInternals();

  final TensorSpec spec;

  /** Changes only in what it waits for. */
  Extent extent;

  private volatile boolean closed;

  /** Takes over one reference to the extent's storage. */
  Tensor(TensorSpec spec, Extent extent) {
    this.spec = spec;
    this.extent = extent;
  }

  /**
   * Wraps the bytes between a direct buffer's position and limit, with no copy. Keep the tensor
   * open while the buffer is in use, and send slices of it: it is then registered with a NIC only
   * once. A mapped file that someone truncates crashes whoever reads it. A buffer of a {@code
   * MemorySegment} follows the rules of {@link #wrap(Object, DType, long...)} too.
   *
   * @throws IllegalArgumentException if the buffer is on the heap or not of the shape's size, or is
   *     big-endian while the dtype is wider than a byte
   */
  public static Tensor wrap(ByteBuffer buffer, DType dtype, long... shape) {
    TensorSpec spec = TensorSpec.of(dtype, shape);
    try (Tensor tensor = over(Memory.wrap(buffer), spec)) {
      checkOrder(buffer, spec);
      checkSize(tensor.extent.storage().memory().length(), spec);
      return tensor.share();
    }
  }

  /**
   * Wraps a buffer that its owner will reuse or free, such as a pooled one, and says when it may.
   *
   * <p>{@code onRelease} runs exactly once: when every handle, share and slice is closed or has
   * been collected, and no channel or copy uses the memory, however that ended. No NIC has the
   * memory registered by then. It runs on the thread {@code tensorferry-release}, one callback at a
   * time, so keep it short. What it throws is logged. If this call throws, it never runs.
   */
  public static Tensor wrap(ByteBuffer buffer, Runnable onRelease, DType dtype, long... shape) {
    requireNonNull(onRelease, "onRelease");
    return wrap(buffer, dtype, shape).releasedBy(onRelease);
  }

  /**
   * Wraps a native {@code MemorySegment} of any size, with no copy, on JDK 22 and later. The
   * parameter is an {@code Object} because JDK 17 has no such type.
   *
   * <p>Until every handle is closed and no channel or copy uses the memory, closing its arena
   * throws {@link IllegalStateException} and frees nothing. After that close, so does the use of a
   * view.
   *
   * @throws IllegalArgumentException if it is no native segment of the shape's size, or its arena
   *     is confined or closed
   */
  public static Tensor wrap(Object segment, DType dtype, long... shape) {
    if (segment instanceof ByteBuffer buffer) {
      return wrap(buffer, dtype, shape);
    }
    TensorSpec spec = TensorSpec.of(dtype, shape);
    Memory memory = Memory.wrapSegment(segment);
    if (memory.length() != spec.byteSize()) {
      memory.release();
      throw new IllegalArgumentException(
          "%s takes %s bytes, but the segment has %s: wrap a slice of that size"
              .formatted(spec, spec.byteSize(), memory.length()));
    }
    return over(memory, spec);
  }

  /**
   * Wraps a {@code MemorySegment} until {@code onRelease} runs, as {@link #wrap(ByteBuffer,
   * Runnable, DType, long...)} describes. Its arena can be closed there, and no sooner.
   */
  public static Tensor wrap(Object segment, Runnable onRelease, DType dtype, long... shape) {
    requireNonNull(onRelease, "onRelease");
    return wrap(segment, dtype, shape).releasedBy(onRelease);
  }

  /**
   * Wraps writable, little-endian memory that another library owns, and keeps allocated while it is
   * in use. <b>A wrong address crashes the JVM.</b> To learn when the use ends, pass a callback.
   */
  public static Tensor unsafeWrapAddress(long address, DType dtype, long... shape) {
    TensorSpec spec = TensorSpec.of(dtype, shape);
    return over(Memory.wrapAddress(address, spec.byteSize(), true), spec);
  }

  /**
   * Wraps such memory until {@code onRelease} runs, as {@link #wrap(ByteBuffer, Runnable, DType,
   * long...)} describes. Free it there.
   */
  public static Tensor unsafeWrapAddress(
      long address, Runnable onRelease, DType dtype, long... shape) {
    return unsafeWrapAddress(address, dtype, shape).releasedBy(onRelease);
  }

  public TensorSpec spec() {
    checkOpen();
    return spec;
  }

  public DType dtype() {
    return spec().dtype();
  }

  /** A copy of the dimensions, outermost first. */
  public long[] shape() {
    return spec().shape();
  }

  public long byteSize() {
    return spec().byteSize();
  }

  public TensorDevice device() {
    checkOpen();
    return TensorDevice.of(extent.gpu());
  }

  /**
   * The address of the first element on its {@link #device}, for a kernel or another library. It is
   * valid until the last handle is closed, so that library's work must be over by then.
   *
   * @throws IllegalStateException for a list of {@link #blocks}, which has no one address
   */
  public long address() {
    checkOpen();
    if (!extent.isContiguous()) {
      throw new IllegalStateException(
          "tensor " + spec + " is a block list: take the address of its parent");
    }
    return extent.addressOf(0);
  }

  /**
   * Makes this tensor read-only for good, once all writes to it are done. Any number of processes
   * on this host can then be sent the one copy, and may receive it read-only.
   *
   * <p>It holds for every handle to the same allocation: shares, slices, and perhaps the other
   * tensors of a message that was received or read. Do not write through an earlier view.
   */
  public Tensor seal() {
    checkOpen();
    extent.storage().seal();
    return this;
  }

  /** False if it is {@linkplain #seal sealed}, or lies in a read-only buffer or a mapped file. */
  public boolean isWritable() {
    checkOpen();
    return extent.isWritable();
  }

  public boolean isOpen() {
    return !closed;
  }

  /** A view of all the bytes, whatever the dtype. */
  public ByteBuffer bytes() {
    return view(0, spec.byteSize(), 1);
  }

  /** A view of {@code length} bytes from {@code offset}, whatever the dtype. */
  public ByteBuffer bytes(long offset, int length) {
    return view(offset, length, 1);
  }

  /** A view of an {@code F32} tensor, or of a {@code C64} tensor's real and imaginary parts. */
  public FloatBuffer floats() {
    return floats(0, wholeCount(Float.BYTES));
  }

  /** A view of {@code count} floats from the one at {@code first}. */
  public FloatBuffer floats(long first, int count) {
    checkType(Element.FLOAT);
    return view(first, count, Float.BYTES).asFloatBuffer();
  }

  /** A view of an {@code F64} tensor, or of a {@code C128} tensor's real and imaginary parts. */
  public DoubleBuffer doubles() {
    return doubles(0, wholeCount(Double.BYTES));
  }

  /** A view of {@code count} doubles from the one at {@code first}. */
  public DoubleBuffer doubles(long first, int count) {
    checkType(Element.DOUBLE);
    return view(first, count, Double.BYTES).asDoubleBuffer();
  }

  /** A view of an {@code I64} or {@code U64} tensor. */
  public LongBuffer longs() {
    return longs(0, wholeCount(Long.BYTES));
  }

  /** A view of {@code count} longs from the one at {@code first}. */
  public LongBuffer longs(long first, int count) {
    checkType(Element.LONG);
    return view(first, count, Long.BYTES).asLongBuffer();
  }

  /** A view of an {@code I32} or {@code U32} tensor. */
  public IntBuffer ints() {
    return ints(0, wholeCount(Integer.BYTES));
  }

  /** A view of {@code count} ints from the one at {@code first}. */
  public IntBuffer ints(long first, int count) {
    checkType(Element.INT);
    return view(first, count, Integer.BYTES).asIntBuffer();
  }

  /** A view of the bits of any 16-bit tensor, {@code F16} and {@code BF16} included. */
  public ShortBuffer shorts() {
    return shorts(0, wholeCount(Short.BYTES));
  }

  /** A view of {@code count} shorts from the one at {@code first}. */
  public ShortBuffer shorts(long first, int count) {
    checkType(Element.SHORT);
    return view(first, count, Short.BYTES).asShortBuffer();
  }

  /**
   * A copy of what {@link #floats()} shows, or of an {@code F16} or {@code BF16} tensor's values.
   */
  public float[] toFloatArray() {
    DType dtype = dtype();
    if (HalfFloats.isHalf(dtype)) {
      float[] values = new float[arrayLength(Short.BYTES)];
      read(Short.BYTES, (view, from, count) -> HalfFloats.widen(dtype, view, values, from, count));
      return values;
    }
    checkType(Element.FLOAT);
    float[] values = new float[arrayLength(Float.BYTES)];
    read(Float.BYTES, (view, from, count) -> view.asFloatBuffer().get(values, from, count));
    return values;
  }

  /** A copy of what {@link #doubles()} shows. */
  public double[] toDoubleArray() {
    checkType(Element.DOUBLE);
    double[] values = new double[arrayLength(Double.BYTES)];
    read(Double.BYTES, (view, from, count) -> view.asDoubleBuffer().get(values, from, count));
    return values;
  }

  /** A copy of what {@link #longs()} shows. */
  public long[] toLongArray() {
    checkType(Element.LONG);
    long[] values = new long[arrayLength(Long.BYTES)];
    read(Long.BYTES, (view, from, count) -> view.asLongBuffer().get(values, from, count));
    return values;
  }

  /** A copy of what {@link #ints()} shows. */
  public int[] toIntArray() {
    checkType(Element.INT);
    int[] values = new int[arrayLength(Integer.BYTES)];
    read(Integer.BYTES, (view, from, count) -> view.asIntBuffer().get(values, from, count));
    return values;
  }

  /** A copy of what {@link #shorts()} shows. */
  public short[] toShortArray() {
    checkType(Element.SHORT);
    short[] values = new short[arrayLength(Short.BYTES)];
    read(Short.BYTES, (view, from, count) -> view.asShortBuffer().get(values, from, count));
    return values;
  }

  /** A copy of all the bytes, whatever the dtype. */
  public byte[] toByteArray() {
    byte[] values = new byte[arrayLength(1)];
    read(1, (view, from, count) -> view.get(values, from, count));
    return values;
  }

  /**
   * Copies all the bytes to a heap or direct buffer at its position, and moves that past them.
   *
   * @throws IllegalArgumentException if the buffer is read-only or has too little room, or is
   *     big-endian while the dtype is wider than a byte
   */
  public void copyTo(ByteBuffer target) {
    checkOrder(target, spec());
    if (target.isReadOnly() || target.remaining() < spec.byteSize()) {
      throw new IllegalArgumentException(
          "cannot copy tensor %s to %s: the buffer must be writable, with %s bytes remaining"
              .formatted(spec, target, spec.byteSize()));
    }
    read(1, (view, from, count) -> target.put(view));
  }

  /**
   * Starts a copy to a tensor of the same dtype and shape, on any device. Either handle may be
   * closed at once. The call first waits for what either was to come {@linkplain
   * TensorMessage#after after}, and only a copy within one GPU is sure not to block it further.
   *
   * @throws IllegalArgumentException if the target differs, is read-only or overlaps this tensor
   * @throws IllegalStateException if a GPU refuses
   */
  public DeviceEvent copyTo(Tensor target) {
    try (Tensor from = share();
        Tensor to = target.share()) {
      if (!spec.equals(to.spec) || !to.isWritable()) {
        throw new IllegalArgumentException(
            "cannot copy tensor "
                + spec
                + " to "
                + to.spec
                + ": the target must be writable, with the same dtype and shape");
      }
      if (Extent.findOverlap(from.extent, to.extent) != null) {
        throw new IllegalArgumentException(
            "cannot copy tensor "
                + spec
                + " to memory that overlaps it: copy it by way of another tensor");
      }
      return new DeviceEvent(ExtentCopy.start(from.extent, to.extent));
    }
  }

  /** Another handle to the same memory, with an owner and a lifetime of its own. */
  public Tensor share() {
    return derive(spec, extent);
  }

  /**
   * A new handle to the same elements in another shape. One dimension may be -1, which stands for
   * what the others leave.
   *
   * @throws IllegalArgumentException if the shape has another number of elements
   */
  public Tensor reshape(long... shape) {
    return derive(Shapes.reshaped(spec(), shape), extent);
  }

  /**
   * A new handle to {@code rowCount} rows, along the first dimension, from {@code firstRow}.
   *
   * @throws IndexOutOfBoundsException if the rows lie outside this tensor
   */
  public Tensor slice(long firstRow, long rowCount) {
    checkHasRows();
    if (firstRow < 0 || rowCount < 0 || firstRow > spec.dimension(0) - rowCount) {
      throw new IndexOutOfBoundsException(
          rowCount + " rows from row " + firstRow + " lie outside tensor " + spec);
    }
    return derive(
        Shapes.withRows(spec, rowCount), extent.range(bytesOf(firstRow), bytesOf(rowCount)));
  }

  /**
   * A new handle for each count, to that many rows, in order. This undoes {@link
   * TensorPool#stackRows} with no copy. The caller closes each, and this handle too.
   *
   * @throws IllegalArgumentException if the counts do not add up to this tensor's rows
   */
  public List<Tensor> splitRows(long... rowCounts) {
    checkHasRows();
    Shapes.checkSplit(spec, rowCounts);
    List<Tensor> parts = new ArrayList<>(rowCounts.length);
    try {
      long firstRow = 0;
      for (long rowCount : rowCounts) {
        parts.add(slice(firstRow, rowCount));
        firstRow += rowCount;
      }
    } catch (RuntimeException e) {
      parts.forEach(Tensor::close);
      throw e;
    }
    return List.copyOf(parts);
  }

  /**
   * A new handle to scattered blocks of this tensor, such as the pages of a KV cache. Block {@code
   * i} is the {@code rowsPerBlock} rows from row {@code i * rowsPerBlock}. The result has the
   * listed blocks' rows, in the list's order. It can be sent and received into, but a view of it
   * must lie within one block. The list never leaves this process.
   *
   * @throws IllegalArgumentException if a block is listed twice or lies outside this tensor
   */
  public Tensor blocks(long rowsPerBlock, int... indices) {
    checkHasRows();
    if (rowsPerBlock <= 0) {
      throw new IllegalArgumentException(
          "a block of tensor " + spec + " needs at least one row, not " + rowsPerBlock);
    }
    int[] listed = indices.clone();
    int[] sorted = listed.clone();
    Arrays.sort(sorted);
    long available = spec.dimension(0) / rowsPerBlock;
    for (int i = 0; i < sorted.length; i++) {
      if (sorted[i] < 0 || sorted[i] >= available) {
        throw new IllegalArgumentException(
            "block "
                + sorted[i]
                + " lies outside tensor "
                + spec
                + ", which has "
                + available
                + " blocks of "
                + rowsPerBlock
                + " rows");
      }
      if (i > 0 && sorted[i] == sorted[i - 1]) {
        throw new IllegalArgumentException(
            "block "
                + sorted[i]
                + " of tensor "
                + spec
                + " is listed twice: blocks must not overlap");
      }
    }
    long blockBytes = listed.length == 0 ? 0 : bytesOf(rowsPerBlock);
    return derive(
        Shapes.withRows(spec, rowsPerBlock * listed.length), extent.blocks(listed, blockBytes));
  }

  /** Gives up this handle. Closing it again does nothing. */
  @Override
  public void close() {
    if (CLOSED.compareAndSet(this, false, true)) {
      extent.storage().release();
    }
  }

  @Override
  public String toString() {
    return "Tensor("
        + spec
        + (extent.gpu() == null ? "" : " on " + TensorDevice.of(extent.gpu()))
        + (closed ? ", closed)" : ")");
  }

  /** Adds a reference to the storage, unless this handle is closed. */
  boolean tryRetain() {
    return !closed && extent.storage().tryRetain();
  }

  static Tensor over(Memory memory, TensorSpec spec) {
    return new Tensor(
        spec, Extent.of(Storage.wrapping(memory, 1), memory.address(), spec.byteSize()));
  }

  static void checkOrder(ByteBuffer buffer, TensorSpec spec) {
    if (spec.dtype().bits() > Byte.SIZE && buffer.order() != ByteOrder.LITTLE_ENDIAN) {
      throw new IllegalArgumentException(
          "tensor "
              + spec
              + " is little-endian, but the buffer is big-endian, as every new buffer, slice and"
              + " duplicate is: call order(ByteOrder.LITTLE_ENDIAN) before you fill or pass it");
    }
  }

  static void checkSize(long bytes, TensorSpec spec) {
    if (bytes != spec.byteSize()) {
      throw new IllegalArgumentException(
          spec
              + " takes "
              + spec.byteSize()
              + " bytes, but the buffer has "
              + bytes
              + " remaining: set its position and limit");
    }
  }

  /** Only for a new wrap. */
  Tensor releasedBy(Runnable onRelease) {
    extent.storage().memory().onRelease(spec, requireNonNull(onRelease, "onRelease"));
    return this;
  }

  private Tensor derive(TensorSpec derivedSpec, Extent derivedExtent) {
    if (!tryRetain()) {
      throw closedError();
    }
    return new Tensor(derivedSpec, derivedExtent);
  }

  private ByteBuffer view(long first, long count, int unitBytes) {
    checkOpen();
    if (first < 0 || count < 0 || first > spec.byteSize() / unitBytes - count) {
      throw new IndexOutOfBoundsException(
          "a view of " + count + " from " + first + " lies outside tensor " + spec);
    }
    if (count * unitBytes > Integer.MAX_VALUE) {
      throw new IllegalArgumentException(
          "a view covers under 2 GiB: ask for a smaller range of tensor " + spec);
    }
    return extent
        .storage()
        .memory()
        .guard(extent.view(first * unitBytes, (int) (count * unitBytes)));
  }

  /** Holds a share, so that another thread's close frees nothing meanwhile. */
  private void read(int unitBytes, RangeCopy copy) {
    try (Tensor held = share()) {
      ExtentCopy.read(
          held.extent,
          (view, offset) -> copy.copy(view, (int) (offset / unitBytes), view.limit() / unitBytes));
    }
  }

  private int arrayLength(int unitBytes) {
    long length = byteSize() / unitBytes;
    if (length > MAX_ARRAY_LENGTH) {
      throw new IllegalStateException(
          "tensor " + spec + " is too long for an array: copy one slice of it at a time");
    }
    return (int) length;
  }

  // A count too large for an int is left to fail as too large a view.
  private int wholeCount(int unitBytes) {
    return (int) Math.min(spec.byteSize() / unitBytes, Integer.MAX_VALUE);
  }

  private void checkHasRows() {
    checkOpen();
    if (spec.rank() == 0 || !extent.isContiguous()) {
      throw new IllegalStateException(
          "tensor " + spec + " is a scalar or a block list, so it cannot be cut into rows");
    }
  }

  /** The size of some of this tensor's rows. */
  private long bytesOf(long rows) {
    long bits = spec.byteSize() * Byte.SIZE / Math.max(1, spec.dimension(0)) * rows;
    if (bits % Byte.SIZE != 0) {
      throw new IllegalStateException(
          rows + " rows of tensor " + spec + " end in the middle of a byte: cut it elsewhere");
    }
    return bits / Byte.SIZE;
  }

  private void checkType(Element element) {
    if (!element.holds(spec.dtype())) {
      throw new IllegalStateException(
          "tensor %s cannot be viewed as %ss: use %s"
              .formatted(
                  spec,
                  element.name().toLowerCase(Locale.ROOT),
                  HalfFloats.isHalf(spec.dtype())
                      ? "toFloatArray() for its values, or shorts() for their bits"
                      : "the view or array of its dtype, or bytes()"));
    }
  }

  private void checkOpen() {
    if (closed) {
      throw closedError();
    }
  }

  private IllegalStateException closedError() {
    return new IllegalStateException(
        "tensor "
            + spec
            + " is closed, or was given to a channel: share() it first to keep a handle");
  }
}
