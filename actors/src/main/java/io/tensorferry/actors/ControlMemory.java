package io.tensorferry.actors;

import io.tensorferry.verbs.internal.Device;
import io.tensorferry.verbs.internal.Region;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.MemoryCap;
import java.util.ArrayList;
import java.util.List;

/**
 * A channel's frame buffers, registered with every device until the control pair is chosen. Off the
 * loop.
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
  void keepOnly(int nic) {
    for (int i = 0; i < regions.size(); i++) {
      if (i != nic) {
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
