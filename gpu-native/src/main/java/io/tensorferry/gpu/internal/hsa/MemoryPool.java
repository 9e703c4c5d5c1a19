package io.tensorferry.gpu.internal.hsa;

import io.tensorferry.gpu.internal.hsa.Calls.Query;
import java.util.Comparator;
import java.util.Optional;

/** One of an agent's pools of global memory. */
record MemoryPool(long agent, long handle) {
  /** The agent's pool with just those flags, or else any of its that can be allocated from. */
  static Optional<MemoryPool> of(long agent, int preferredFlags) {
    return Calls.list(
            "hsa_amd_agent_iterate_memory_pools",
            visitor -> Libhsa.hsa_amd_agent_iterate_memory_pools(agent, visitor, 0))
        .stream()
        .map(handle -> new MemoryPool(agent, handle))
        .filter(MemoryPool::isAllocatable)
        .min(
            Comparator.comparing(
                pool -> pool.get(Abi.HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS) != preferredFlags));
  }

  static void free(long address) {
    Calls.check("hsa_amd_memory_pool_free", Libhsa.hsa_amd_memory_pool_free(address));
  }

  long bytes() {
    return get(Abi.HSA_AMD_MEMORY_POOL_INFO_SIZE);
  }

  /** {@code what} names the memory in an error. */
  long allocate(long bytes, String what) {
    return Calls.create(
        "hsa_amd_memory_pool_allocate for " + bytes + " bytes of " + what,
        address -> Libhsa.hsa_amd_memory_pool_allocate(handle, bytes, 0, address));
  }

  private boolean isAllocatable() {
    return get(Abi.HSA_AMD_MEMORY_POOL_INFO_SEGMENT) == Abi.HSA_AMD_SEGMENT_GLOBAL
        && get(Abi.HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED) != 0;
  }

  private long get(int attribute) {
    return Query.POOL.number(handle, attribute);
  }
}
