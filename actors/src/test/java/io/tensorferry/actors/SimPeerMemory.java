package io.tensorferry.actors;

import io.tensorferry.tensors.Tensor;
import io.tensorferry.verbs.internal.PeerMemory;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.MemoryException;
import io.tensorferry.verbs.internal.shm.OwnSlabs;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BooleanSupplier;

/** One end's way into the other's real slabs, with the faults that a test asks for. */
final class SimPeerMemory implements PeerMemory {
  static final String NO_SUCH_FILE = "the peer has no such file open";

  /** Each is asked before a slab is mapped. */
  BooleanSupplier runsOut = () -> false;

  BooleanSupplier isForbidden = () -> false;

  long copiedBytes;
  boolean sawLendingEnd;

  private final SimProvider peer;
  private final List<Memory> mapped = new ArrayList<>();

  SimPeerMemory(SimProvider peer) {
    this.peer = peer;
  }

  /** Whether a tensor lies in a slab that this end got from its peer. */
  boolean holds(Tensor tensor) {
    long address = tensor.address();
    return mapped.stream()
        .anyMatch(slab -> address >= slab.address() && address < slab.address() + slab.length());
  }

  @Override
  public String problem() {
    return null;
  }

  @Override
  public Memory map(int descriptor, long id, boolean writable) {
    if (runsOut.getAsBoolean()) {
      throw new MemoryException("the simulated process has no descriptor left");
    }
    if (isForbidden.getAsBoolean()) {
      throw new VerbsException("the simulated system forbids it");
    }
    try {
      Memory slab = OwnSlabs.map(descriptor, id, writable);
      mapped.add(slab);
      return slab;
    } catch (VerbsException e) {
      // Its own text depends on what else this JVM has open, and would change a replay.
      throw new VerbsException(NO_SUCH_FILE, e);
    }
  }

  @Override
  public void copy(long from, long to, int bytes, boolean pastCache) {
    SimWorld.check(to == SimGpu.onHost(to), "the host touched a GPU's memory");
    copiedBytes += bytes;
    PeerMemory.super.copy(from, to, bytes, pastCache);
  }

  @Override
  public boolean isStillLending() {
    sawLendingEnd |= peer.openFabrics == 0;
    return peer.openFabrics > 0;
  }
}
