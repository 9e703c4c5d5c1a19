package io.tensorferry.tests.channel;

import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.nio.ByteBuffer;
import java.util.SplittableRandom;

/** Tensor contents that follow from a seed, and in which any misplaced range shows. */
public final class Patterns {
  /** A prime, so that no shift by chunks or blocks maps the pattern onto itself. */
  private static final int PERIOD = 262_139;

  private static final ByteBuffer NOISE = noise();
  private static final int BLOCKS = 8;

  private Patterns() {}

  static Tensor fill(Tensor tensor, long seed) {
    for (long offset = 0; offset < tensor.byteSize(); ) {
      ByteBuffer piece = expected(tensor, seed, offset);
      int length = piece.remaining();
      tensor.bytes(offset, length).put(piece);
      offset += length;
    }
    return tensor;
  }

  /** Gives the message's tensors the seeds from {@code seed} on. */
  public static TensorMessage fill(TensorMessage message, long seed) {
    long next = seed;
    for (Tensor tensor : message.tensors().values()) {
      fill(tensor, next++);
    }
    return message;
  }

  static void check(Tensor tensor, long seed) {
    for (long offset = 0; offset < tensor.byteSize(); ) {
      ByteBuffer piece = expected(tensor, seed, offset);
      int wrong = tensor.bytes(offset, piece.remaining()).mismatch(piece);
      if (wrong >= 0) {
        throw new AssertionError(
            tensor + " differs from pattern " + seed + " at byte " + (offset + wrong));
      }
      offset += piece.remaining();
    }
  }

  public static void check(TensorMessage message, long seed) {
    long next = seed;
    for (Tensor tensor : message.tensors().values()) {
      check(tensor, next++);
    }
  }

  /** A block list that can be filled and checked, or a plain tensor if the size does not divide. */
  static Tensor scattered(TensorPool pool, long bytes) {
    if (bytes == 0 || bytes % BLOCKS != 0) {
      return pool.allocate(DType.U8, bytes);
    }
    try (Tensor parent = pool.allocate(DType.U8, bytes / BLOCKS * 11)) {
      return parent.blocks(bytes / BLOCKS, 9, 2, 3, 7, 0, 10, 5, 4);
    }
  }

  // No piece crosses a block of a scattered tensor.
  private static ByteBuffer expected(Tensor tensor, long seed, long offset) {
    long bytes = tensor.byteSize();
    long run = bytes % BLOCKS == 0 ? bytes / BLOCKS : bytes;
    int start = Math.floorMod(seed * 7919 + offset, PERIOD);
    return NOISE.slice(start, (int) Math.min(PERIOD - start, run - offset % run));
  }

  private static ByteBuffer noise() {
    byte[] bytes = new byte[PERIOD];
    new SplittableRandom(1).nextBytes(bytes);
    return ByteBuffer.allocateDirect(PERIOD).put(bytes).flip();
  }
}
