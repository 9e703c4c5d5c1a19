package io.tensorferry.tensors;

import java.nio.ByteBuffer;

/** Copies, one way or the other, between a view and {@code count} elements of an array. */
interface RangeCopy {
  void copy(ByteBuffer view, int from, int count);
}
