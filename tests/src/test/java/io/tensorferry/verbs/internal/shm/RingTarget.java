package io.tensorferry.verbs.internal.shm;

import static io.tensorferry.tests.fuzz.Fuzzing.require;

import io.tensorferry.tests.fuzz.Target;
import io.tensorferry.verbs.internal.DeviceLimits;
import io.tensorferry.verbs.internal.FabricContext;
import io.tensorferry.verbs.internal.QueuePairAddress;
import io.tensorferry.verbs.internal.QueuePairSpec;
import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.WorkStatus;
import io.tensorferry.verbs.internal.memory.Mman;
import io.tensorferry.verbs.internal.memory.RawMemory;
import io.tensorferry.verbs.internal.soft.PendingCompletions;
import io.tensorferry.verbs.internal.soft.SoftQueuePair;
import io.tensorferry.verbs.internal.soft.WorkQueue;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;

/**
 * The reader of a peer's ring. An input is a series of cells' first two words, each written where
 * the reader looks next, with the stamp relative to the right one. The ring and the receive's two
 * parts lie between unmapped pages, so a stray access crashes.
 */
public final class RingTarget implements Target {
  private static final int BYTES = 64 << 10;
  private static final int GUARD_BYTES = 32 << 20;
  private static final int CELL_WORDS_BYTES = 16;
  private static final int MAP_FIXED = 0x10;

  private final byte[] noise = new byte[BYTES];
  private final byte[] expected = new byte[2 * BYTES];
  private final byte[] received = new byte[2 * BYTES];
  private final List<Segment> mappings = new ArrayList<>();
  private final long ring = guarded();

  private final long words = guarded();
  private final ScatterList receive =
      new ScatterList(2).add(guarded(), BYTES, 0).add(guarded(), BYTES, 0);
  private int expectedBytes;

  public RingTarget() {
    new SplittableRandom(1).nextBytes(noise);
  }

  @Override
  public List<byte[]> seeds() {
    return List.of(
        cells(1, 10, 10, 1, 0, 0, 1, 100, 100),
        cells(1, 3000, 3050, 1, 40, 50, 1, 10, 10),
        cells(1, 32704, 65418, 1, 32704, 32714, 1, 10, 10));
  }

  @Override
  public boolean accepts(byte[] input) {
    RawMemory.copy(noise, 0, ring, BYTES);
    PendingCompletions completions = new PendingCompletions(new FabricContext(null, null, null));
    Receives pair = new Receives(completions);
    RingReader reader = new RingReader(pair.queue(), false, ring, BYTES, words);
    expectedBytes = 0;
    ByteBuffer in = ByteBuffer.wrap(input).order(ByteOrder.LITTLE_ENDIAN);
    while (in.remaining() >= CELL_WORDS_BYTES) {
      if (pair.queue().isEmpty()) {
        pair.postReceive(0, receive);
      }
      long position = reader.published();
      long cell = ring + position % BYTES;
      long header = in.getLong() ^ (long) Layout.stamp(position) << 32;
      long message = in.getLong();

      RawMemory.putLong(cell + Layout.CELL_MESSAGE, message);
      RawMemory.putLong(cell, header);

      reader.read(1);
      reader.publish();

      long step = reader.published() - position;
      if (reader.status() != WorkStatus.SUCCESS) {
        require(step == 0 && completions.isEmpty(), "a refused cell has no effect");
        return false;
      }
      require(
          (step > 0) == (Layout.stampOf(header) == Layout.stamp(position)),
          "a cell is taken if it has the stamp");
      require(step % 64 == 0 && position % BYTES + step <= BYTES, "a cell lies in the ring");
      if (step > 0) {
        checkTaken(cell, header, message, completions);
      }
    }
    return true;
  }

  @Override
  public void close() {
    mappings.forEach(Segment::unmap);
  }

  private void checkTaken(long cell, long header, long message, PendingCompletions completions) {
    int length = Layout.lengthOf(header);
    int kind = Layout.kindOf(header);
    require(kind == 1, "a cell's kind is known");
    require(length <= 32_768, "a cell's payload is within the limit");
    long source = cell + (length < 2048 ? 16 : 64);
    RawMemory.copy(source, expected, expectedBytes, length);
    expectedBytes += length;
    int completed =
        completions.drain(
            (workId, status, bytes, immediate) -> {
              require(bytes == expectedBytes && immediate == (int) message, "a message is whole");
              RawMemory.copy(receive.address(0), received, 0, Math.min(bytes, BYTES));
              RawMemory.copy(receive.address(1), received, BYTES, Math.max(0, bytes - BYTES));
              require(
                  Arrays.equals(expected, 0, bytes, received, 0, bytes),
                  "a message has its cells' bytes");
              expectedBytes = 0;
            });
    require((completed == 1) == (message >>> 32 == length), "a message ends with its last cell");
  }

  private long guarded() {
    int flags = Mman.MAP_PRIVATE | Mman.MAP_ANONYMOUS;
    long span = BYTES + 2L * GUARD_BYTES;
    long base = Mman.mmap(0, span, 0, flags, -1, 0);
    require(base != Mman.MAP_FAILED, "there is address space");
    mappings.add(new Segment(base, span));
    return Mman.mmap(
        base + GUARD_BYTES, BYTES, Mman.PROT_READ | Mman.PROT_WRITE, flags | MAP_FIXED, -1, 0);
  }

  /** Each cell is a kind, a length and the bytes that remain. */
  private static byte[] cells(int... fields) {
    ByteBuffer out =
        ByteBuffer.allocate(fields.length / 3 * CELL_WORDS_BYTES).order(ByteOrder.LITTLE_ENDIAN);
    for (int i = 0; i < fields.length; i += 3) {
      out.putLong(Layout.header(0, fields[i], fields[i + 1]));
      out.putInt(i).putInt(fields[i + 2]);
    }
    return out.array();
  }

  /** The only way to a receive queue. */
  private static final class Receives extends SoftQueuePair {
    Receives(PendingCompletions completions) {
      super(
          completions, new QueuePairSpec(0, true, 1, 1, 2), new DeviceLimits(1, 2, 2, 1 << 30, 0));
      toInit();
    }

    WorkQueue queue() {
      return receives;
    }

    @Override
    public QueuePairAddress address() {
      throw new UnsupportedOperationException();
    }

    @Override
    public void submit() {}

    @Override
    protected void connect(QueuePairAddress peer) {}

    @Override
    protected void onError() {}
  }
}
