package io.tensorferry.actors.internal.chunk;

import io.tensorferry.actors.internal.fabric.QueuePairMatrix;
import io.tensorferry.actors.internal.fabric.Staging;
import io.tensorferry.actors.internal.gpu.GpuServices;
import io.tensorferry.actors.internal.gpu.PinnedPool;
import io.tensorferry.actors.internal.scope.ChannelScope;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.verbs.internal.Device;
import io.tensorferry.verbs.internal.Region;
import io.tensorferry.verbs.internal.gpu.Gpu;
import io.tensorferry.verbs.internal.memory.Memory;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The host memory through which one direction's chunks pass to or from a GPU: pinned where that can
 * be had, and else the channel's ordinary staging. On the loop.
 */
final class BounceBuffers {
  private static final long RETRY_PINNING_NS = 5_000_000_000L;

  private final ChannelScope scope;
  private final QueuePairMatrix matrix;
  private final GpuServices gpus;
  private final ChunkPlanner planner;
  private long heldBytes;
  private boolean preparing;
  private @Nullable String allocationFailure;
  private long failedAtNs;
  private String whyUnpinned = "";

  BounceBuffers(
      ChannelScope scope, QueuePairMatrix matrix, GpuServices gpus, ChunkPlanner planner) {
    this.gpus = gpus;
    this.scope = scope;
    this.matrix = matrix;
    this.planner = planner;
  }

  /**
   * Gives the chunk a buffer, or says false, in which case the channel is woken once it may work.
   *
   * @param isNext whether no other chunk goes before it on its pair. Only then may it take ordinary
   *     staging, of which an earlier chunk could need the last.
   */
  boolean take(Chunk<?> chunk, Gpu gpu, boolean isNext) {
    if (preparing
        || (heldBytes > 0 && heldBytes + cost(chunk) > scope.settings.deviceStagingBytes / 2)) {
      return false;
    }
    if (!takePinned(chunk, gpu) && (preparing || !isNext || !planner.takeBuffer(chunk))) {
      return false;
    }
    heldBytes += cost(chunk);
    return true;
  }

  /** How a chunk with a buffer is staged, for people. */
  String describe(Chunk<?> chunk) {
    return chunk.buffer instanceof Pinned
        ? "staged in pinned host memory"
        : "staged in pageable host memory (" + whyUnpinned + ")";
  }

  void release(Chunk<?> chunk) {
    heldBytes -= chunk.buffer == null ? 0 : cost(chunk);
    if (chunk.buffer instanceof Pinned pinned) {
      chunk.buffer = null;
      pinned.release();
    }
    planner.releaseBuffer(chunk);
  }

  private static long cost(Chunk<?> chunk) {
    return Math.max(chunk.bytes, PinnedPool.BUFFER_BYTES);
  }

  private boolean takePinned(Chunk<?> chunk, Gpu gpu) {
    if (chunk.bytes > PinnedPool.BUFFER_BYTES) {
      whyUnpinned = "the peer asked for a chunk of over 1 MiB";
      return false;
    }
    PinnedPool pool = gpus.pinned(gpu);
    Memory buffer = pool.poll();
    if (buffer == null) {
      if (allocationFailure != null && scope.loop.nowNs() - failedAtNs < RETRY_PINNING_NS) {
        whyUnpinned = allocationFailure;
      } else {
        prepare(pool, null);
      }
      return false;
    }
    Region region = chunk.pair.device.cachedRegion(buffer);
    if (region == null) {
      prepare(pool, buffer);
    } else if (region == Region.REFUSED) {
      whyUnpinned = "the NIC cannot register more: raise `ulimit -l`";
      pool.giveBack(buffer);
    } else {
      chunk.buffer = new Pinned(pool, buffer);
      return true;
    }
    return false;
  }

  private void prepare(PinnedPool pool, @Nullable Memory unregistered) {
    preparing = true;
    List<Device> nics = matrix.usableDevices();
    scope.jobs.attempt(
        () -> {
          Memory buffer = unregistered == null ? pool.allocate() : unregistered;
          try {
            nics.forEach(nic -> nic.cacheRegion(buffer));
          } finally {
            pool.giveBack(buffer);
          }
        },
        failure -> {
          preparing = false;
          allocationFailure =
              failure == null ? null : Text.reason(String.valueOf(failure.getMessage()));
          failedAtNs = scope.loop.nowNs();
          scope.wake();
        });
  }

  private record Pinned(PinnedPool pool, Memory memory) implements Staging.Buffer {
    @Override
    public long address() {
      return memory.address();
    }

    @Override
    public int localKey(Device device) {
      return Objects.requireNonNull(device.cachedRegion(memory)).localKey();
    }

    @Override
    public void release() {
      pool.giveBack(memory);
    }
  }
}
