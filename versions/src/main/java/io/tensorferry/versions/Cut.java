package io.tensorferry.versions;

import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.Tensor;
import java.nio.ByteBuffer;

/**
 * Where a slice of shape {@code spec} lies in its tensor: in runs of {@code runBytes}, one every
 * {@code strideBytes}, from {@code firstByte}.
 */
record Cut(TensorSpec spec, long firstByte, long runBytes, long strideBytes) {
  private static final int MAX_VIEW_BYTES = 1 << 30;

  static Cut all(TensorSpec spec) {
    return new Cut(spec, 0, spec.byteSize(), spec.byteSize());
  }

  static void check(String name, TensorSpec whole, int dimension) {
    Wire.check(
        dimension < whole.rank() && whole.dtype().bits() >= Byte.SIZE,
        "tensor %s is %s, which cannot be cut along dimension %s: give it a rule of its own",
        name,
        whole,
        dimension);
  }

  static Cut of(TensorSpec whole, int dimension, long start, long end) {
    long[] shape = whole.shape();
    long stepBytes = whole.dtype().bits() / Byte.SIZE;
    for (int inner = dimension + 1; inner < shape.length; inner++) {
      stepBytes *= shape[inner];
    }
    shape[dimension] = end - start;
    return new Cut(
        TensorSpec.of(whole.dtype(), shape),
        start * stepBytes,
        (end - start) * stepBytes,
        whole.dimension(dimension) * stepBytes);
  }

  /** Where the slice's byte {@code at} lies in the tensor. */
  long place(long at) {
    return firstByte + at / runBytes * strideBytes + at % runBytes;
  }

  /** Fills the buffer with the slice's bytes from {@code from}. */
  void read(Tensor tensor, long from, ByteBuffer buffer) {
    copy(tensor, from, buffer, false);
  }

  void write(Tensor tensor, long from, ByteBuffer buffer) {
    copy(tensor, from, buffer, true);
  }

  private void copy(Tensor tensor, long from, ByteBuffer buffer, boolean toTensor) {
    int done = 0;
    while (done < buffer.limit()) {
      // A run may be one element, so many share a view.
      long start = place(from + done);
      ByteBuffer view =
          tensor.bytes(start, (int) Math.min(MAX_VIEW_BYTES, tensor.byteSize() - start));
      long left = runBytes - (from + done) % runBytes;
      for (long at = 0; at < view.limit() && done < buffer.limit(); left = runBytes) {
        int length = (int) Math.min(left, Math.min(view.limit() - at, buffer.limit() - done));
        if (toTensor) {
          view.put((int) at, buffer, done, length);
        } else {
          buffer.put(done, view, (int) at, length);
        }
        done += length;
        at += left + strideBytes - runBytes;
      }
    }
  }
}
