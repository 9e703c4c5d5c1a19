package io.tensorferry.examples.kvcache;

import static io.tensorferry.examples.Programs.check;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorPool;
import java.nio.LongBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.stream.IntStream;

/** One large tensor, handed out in blocks. For one actor. */
final class PagedCache implements AutoCloseable {
  static final int BLOCKS_PER_REQUEST = 4096;
  private static final int TOKENS_PER_BLOCK = 16;
  private static final int WIDTH = 128;
  private static final int BLOCK_BYTES = TOKENS_PER_BLOCK * WIDTH * Short.BYTES;

  /** What one request's blocks look like to the channel, wherever they lie. */
  static final TensorSpec REQUEST =
      TensorSpec.of(DType.BF16, (long) BLOCKS_PER_REQUEST * TOKENS_PER_BLOCK, WIDTH);

  private final Tensor cache;
  private final int capacity;
  private final List<Integer> free = new ArrayList<>();
  private final Random random;

  PagedCache(TensorPool pool, int capacity, long seed) {
    cache = pool.allocate(DType.BF16, (long) capacity * TOKENS_PER_BLOCK, WIDTH);
    this.capacity = capacity;
    IntStream.range(0, capacity).forEach(free::add);
    random = new Random(seed);
  }

  boolean hasRoom() {
    return free.size() >= BLOCKS_PER_REQUEST;
  }

  /** Takes one request's blocks, from all over the cache. */
  int[] take() {
    Collections.shuffle(free, random);
    List<Integer> taken = free.subList(0, BLOCKS_PER_REQUEST);
    int[] blocks = taken.stream().mapToInt(Integer::intValue).toArray();
    taken.clear();
    return blocks;
  }

  void release(int[] blocks) {
    Arrays.stream(blocks).forEach(free::add);
  }

  /** A new handle that joins the blocks into one tensor, with no copy. */
  Tensor join(int[] blocks) {
    return cache.blocks(TOKENS_PER_BLOCK, blocks);
  }

  /** Stands in for the model: fills the blocks with bytes that follow from the request's number. */
  void compute(int request, int[] blocks) {
    SplittableRandom values = new SplittableRandom(request);
    for (int block : blocks) {
      LongBuffer words = words(block);
      while (words.hasRemaining()) {
        words.put(values.nextLong());
      }
    }
  }

  /** Checks that the blocks hold what {@link #compute} makes of the request. */
  void verify(int request, int[] blocks) {
    SplittableRandom values = new SplittableRandom(request);
    for (int block : blocks) {
      LongBuffer words = words(block);
      while (words.hasRemaining()) {
        check(words.get() == values.nextLong(), "a block holds wrong bytes");
      }
    }
  }

  @Override
  public void close() {
    cache.close();
    check(free.size() == capacity, (capacity - free.size()) + " blocks never came back");
  }

  private LongBuffer words(int block) {
    return cache.bytes((long) block * BLOCK_BYTES, BLOCK_BYTES).asLongBuffer();
  }
}
