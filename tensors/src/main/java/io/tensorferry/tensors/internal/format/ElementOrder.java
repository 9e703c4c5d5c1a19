package io.tensorferry.tensors.internal.format;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** How a file orders elements and their bytes, and how to read them into a tensor's order. */
record ElementOrder(boolean bigEndian, boolean fortran) {
  static final ElementOrder OF_TENSORS = new ElementOrder(false, false);

  private static final int TILE_BYTES = 1 << 20;

  /** Fills a contiguous tensor in host memory, with at most {@link #TILE_BYTES} besides. */
  void read(ByteSource source, TensorBytes tensor) throws IOException {
    TensorSpec spec = tensor.spec();
    ByteBuffer[] views = tensor.views();
    long[] shape = Arrays.stream(spec.shape()).filter(length -> length != 1).toArray();
    if (fortran && shape.length > 1 && spec.byteSize() > 0) {
      transpose(source, views, shape, spec.dtype().bits() / Byte.SIZE);
    } else {
      for (ByteBuffer view : views) {
        source.fill(view);
      }
    }
    if (bigEndian) {
      for (ByteBuffer view : views) {
        swap(view.clear(), spec.dtype());
      }
    }
  }

  /**
   * The file holds one slab for each index of the last axis. Taking as many slabs at once as fit
   * lets the writes run along that axis, which is the tensor's contiguous one.
   */
  private static void transpose(ByteSource source, ByteBuffer[] views, long[] shape, int width)
      throws IOException {
    long slabs = shape[shape.length - 1];
    long slabElements = Arrays.stream(shape, 0, shape.length - 1).reduce(1, (a, b) -> a * b);
    int tileElements = (int) Math.min(TILE_BYTES / width, slabs * slabElements);
    ByteBuffer tile = ByteBuffer.allocate(tileElements * width).order(ByteOrder.LITTLE_ENDIAN);
    Odometer rows = new Odometer(shape);
    for (long slab = 0; slab < slabs; ) {
      int across = (int) Math.min(Math.max(1, tileElements / slabElements), slabs - slab);
      for (long done = 0; done < slabElements; ) {
        int down = (int) Math.min(tileElements, slabElements - done);
        source.fill(tile.clear().limit(across * down * width));
        for (int row = 0; row < down; row++) {
          long first = rows.next() + slab;
          for (int column = 0; column < across; column++) {
            copy(tile, (column * down + row) * width, views, (first + column) * width, width);
          }
        }
        done += down;
      }
      slab += across;
    }
  }

  private static void copy(ByteBuffer tile, int from, ByteBuffer[] views, long to, int width) {
    ByteBuffer view = views[(int) (to / TensorBytes.VIEW_BYTES)];
    int at = (int) (to % TensorBytes.VIEW_BYTES);
    switch (width) {
      case Byte.BYTES -> view.put(at, tile.get(from));
      case Short.BYTES -> view.putShort(at, tile.getShort(from));
      case Integer.BYTES -> view.putInt(at, tile.getInt(from));
      case Long.BYTES -> view.putLong(at, tile.getLong(from));
      default -> view.put(at, tile, from, width);
    }
  }

  private static void swap(ByteBuffer view, DType dtype) {
    int parts = dtype == DType.C64 || dtype == DType.C128 ? 2 : 1;
    int width = dtype.bits() / Byte.SIZE / parts;
    for (int at = 0; width > 1 && at < view.limit(); at += width) {
      switch (width) {
        case Short.BYTES -> view.putShort(at, Short.reverseBytes(view.getShort(at)));
        case Integer.BYTES -> view.putInt(at, Integer.reverseBytes(view.getInt(at)));
        default -> view.putLong(at, Long.reverseBytes(view.getLong(at)));
      }
    }
  }

  /** Counts through all axes but the last, the first one fastest, and then starts again. */
  private static final class Odometer {
    private final long[] shape;
    private final long[] strides;
    private final long[] index;
    private long offset;

    Odometer(long[] shape) {
      this.shape = shape;
      strides = new long[shape.length - 1];
      index = new long[strides.length];
      long stride = 1;
      for (int axis = strides.length - 1; axis >= 0; axis--) {
        stride *= shape[axis + 1];
        strides[axis] = stride;
      }
    }

    /** Where the next row starts in row-major order, in elements. */
    long next() {
      long current = offset;
      for (int axis = 0; axis < index.length; axis++) {
        offset += strides[axis];
        if (++index[axis] < shape[axis]) {
          break;
        }
        offset -= shape[axis] * strides[axis];
        index[axis] = 0;
      }
      return current;
    }
  }
}
