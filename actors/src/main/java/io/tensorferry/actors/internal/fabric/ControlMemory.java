package io.tensorferry.actors.internal.fabric;

import io.tensorferry.verbs.internal.Device;
import io.tensorferry.verbs.internal.Region;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.MemoryCap;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;

/**
 * A channel's frame buffers, registered with every device that the control pair may move to. Off
 * the loop.
 */
final class ControlMemory {
  final Memory memory;
  private final List<Region> regions = new ArrayList<>();

  /** Throws {@link VerbsException}, and holds nothing, if a device refuses. */
  ControlMemory(MemoryCap cap, long bytes, List<Device> devices) {
    memory = cap.allocate(bytes);
    try {
      devices.forEach(device -> regions.add(device.register(memory)));
    } catch (VerbsException e) {
      close();
      throw e;
    }
  }

  /** Whether the devices need memory to be registered at all. */
  boolean isRegistered() {
    return regions.get(0) != Region.UNNEEDED;
  }

  int localKey(int nic) {
    return regions.get(nic).localKey();
  }

  /** Gives back the locked memory of every other device. */
  void keepOnly(Set<Integer> nics) {
    for (int i = 0; i < regions.size(); i++) {
      if (!nics.contains(i)) {
        regions.set(i, Region.REFUSED).close();
      }
    }
  }

  void close() {
    regions.forEach(Region::close);
    regions.clear();
    memory.release();
  }
}
