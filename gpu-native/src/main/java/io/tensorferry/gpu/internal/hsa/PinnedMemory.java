package io.tensorferry.gpu.internal.hsa;

import io.tensorferry.verbs.internal.gpu.GpuException;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.concurrent.ConcurrentSkipListMap;

/** Page-locked host memory that every GPU may access. Any thread. */
final class PinnedMemory {
  private final MemoryPool pool;
  private final long[] gpuAgents;
  private final NavigableMap<Long, Long> bytesByAddress = new ConcurrentSkipListMap<>();

  PinnedMemory(List<Long> cpuAgents, List<Long> gpuAgents) {
    this.gpuAgents = gpuAgents.stream().mapToLong(Long::longValue).toArray();
    pool =
        cpuAgents.stream()
            .flatMap(
                cpu ->
                    MemoryPool.of(cpu, Abi.HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED).stream())
            .findFirst()
            .orElseThrow(() -> new GpuException("ROCr offers no host memory: check `rocminfo`"));
  }

  /** The processor that owns this memory. */
  long agent() {
    return pool.agent();
  }

  long allocate(long bytes) {
    long address = pool.allocate(bytes, "pinned host memory");
    try {
      Calls.check(
          "hsa_amd_agents_allow_access",
          Libhsa.hsa_amd_agents_allow_access(gpuAgents.length, gpuAgents, 0, address));
    } catch (GpuException e) {
      MemoryPool.free(address);
      throw e;
    }
    bytesByAddress.put(address, bytes);
    return address;
  }

  void free(long address) {
    if (bytesByAddress.remove(address) == null) {
      throw new GpuException("0x%x is not pinned memory, or was freed".formatted(address));
    }
    if (!HsaRuntime.hasAbandonedCopies()) {
      MemoryPool.free(address);
    }
  }

  boolean contains(long address, long bytes) {
    Map.Entry<Long, Long> block = bytesByAddress.floorEntry(address);
    return block != null && bytes <= block.getValue() - (address - block.getKey());
  }
}
