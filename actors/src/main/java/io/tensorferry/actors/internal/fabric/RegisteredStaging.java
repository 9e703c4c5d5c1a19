package io.tensorferry.actors.internal.fabric;

import static java.util.Objects.requireNonNull;

import io.tensorferry.protocol.internal.Limits;
import io.tensorferry.verbs.internal.Device;
import io.tensorferry.verbs.internal.Region;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.MemoryCap;
import java.nio.Buffer;
import java.util.ArrayDeque;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * A few registered buffers that all of one loop's channels share. Sends and receives have their
 * own, or two ends whose receives held every buffer would each wait for the other to send.
 */
final class RegisteredStaging implements Staging {
  private static final int BUFFERS_PER_DIRECTION = 4;
  private static final int MAX_BUFFER_BYTES = 1 << 20;

  private final int bufferBytes;
  private final Memory memory;
  private final Map<String, Region> regions = new ConcurrentHashMap<>();
  private final Shelf sending = new Shelf();
  private final Shelf receiving = new Shelf();

  /** Takes at most {@code lockableBytes} on each device. Off the loop. */
  RegisteredStaging(MemoryCap cap, long lockableBytes) {
    long share = Long.highestOneBit(lockableBytes / (2 * BUFFERS_PER_DIRECTION));
    bufferBytes = (int) Math.max(Limits.MIN_FRAME_BYTES, Math.min(MAX_BUFFER_BYTES, share));
    memory = cap.allocate(2L * BUFFERS_PER_DIRECTION * bufferBytes);
    for (int i = 0; i < 2 * BUFFERS_PER_DIRECTION; i++) {
      Shelf shelf = i % 2 == 0 ? sending : receiving;
      shelf.free.add(new Slot(shelf, memory.address() + (long) i * bufferBytes));
    }
  }

  /** Registers the buffers with a device, unless that is done. Off the loop. */
  synchronized void prepare(Device device) {
    regions.computeIfAbsent(device.name(), name -> device.register(memory));
  }

  /** Once no channel is left. Off the loop. */
  synchronized void close() {
    regions.values().forEach(Region::close);
    regions.clear();
    memory.release();
  }

  @Override
  public int maxBytes() {
    return bufferBytes;
  }

  @Override
  public @Nullable Buffer take(int bytes, boolean forSending, Runnable retry) {
    Shelf shelf = forSending ? sending : receiving;
    // Those who waited go first, or one long transfer could keep the buffers to itself.
    Runnable next = shelf.waiting.peekFirst();
    if (!shelf.free.isEmpty() && (next == null || next == retry)) {
      shelf.waiting.pollFirst();
      Slot slot = shelf.free.removeLast();
      shelf.wakeNext();
      return slot;
    }
    if (!shelf.waiting.contains(retry)) {
      shelf.waiting.addLast(retry);
    }
    return null;
  }

  @Override
  public void forget(boolean forSending, Runnable retry) {
    Shelf shelf = forSending ? sending : receiving;
    if (shelf.waiting.remove(retry)) {
      shelf.wakeNext();
    }
  }

  private static final class Shelf {
    final ArrayDeque<Slot> free = new ArrayDeque<>();
    final ArrayDeque<Runnable> waiting = new ArrayDeque<>();

    void wakeNext() {
      if (!free.isEmpty() && !waiting.isEmpty()) {
        waiting.getFirst().run();
      }
    }
  }

  private final class Slot implements Buffer {
    private final Shelf shelf;
    private final long address;

    Slot(Shelf shelf, long address) {
      this.shelf = shelf;
      this.address = address;
    }

    @Override
    public long address() {
      return address;
    }

    @Override
    public int localKey(Device device) {
      return requireNonNull(regions.get(device.name())).localKey();
    }

    @Override
    public void release() {
      shelf.free.addLast(this);
      shelf.wakeNext();
    }
  }
}
