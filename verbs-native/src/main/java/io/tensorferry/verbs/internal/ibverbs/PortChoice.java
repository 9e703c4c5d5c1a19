package io.tensorferry.verbs.internal.ibverbs;

import io.tensorferry.verbs.internal.VerbsException;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;

/** The rules for choosing devices, ports, GIDs and partitions. No native calls. */
final class PortChoice {
  private static final int FULL_MEMBER = 0x8000;

  private PortChoice() {}

  /** The devices to try: in the order of the setting, or else all by name. */
  static List<String> devices(List<String> wanted, Collection<String> present) {
    List<String> sorted = present.stream().sorted().toList();
    if (sorted.isEmpty()) {
      throw new VerbsException(
          "libibverbs finds no RDMA device: install the NIC's user-space driver, in a container pass /dev/infiniband, or ask `tensorferry doctor`");
    }
    List<String> names = wanted.stream().map(entry -> entry.split(":", -1)[0]).distinct().toList();
    for (String name : names) {
      if (!sorted.contains(name)) {
        throw new VerbsException(
            "there is no RDMA device "
                + name
                + ": set tensorferry.ibverbs.devices to some of "
                + sorted);
      }
    }
    return names.isEmpty() ? sorted : names;
  }

  /** The port numbers to try, of a device that {@link #devices} gave. */
  static List<Integer> ports(List<String> wanted, String device, int portCount) {
    if (wanted.isEmpty() || wanted.contains(device)) {
      return IntStream.rangeClosed(1, portCount).boxed().toList();
    }
    List<Integer> ports =
        wanted.stream()
            .filter(entry -> entry.startsWith(device + ":"))
            .map(entry -> Integer.valueOf(entry.substring(device.length() + 1)))
            .distinct()
            .toList();
    if (Collections.max(ports) > portCount) {
      throw new VerbsException(
          "it has no port " + Collections.max(ports) + ": correct tensorferry.ibverbs.devices");
    }
    return ports;
  }

  /** The wanted slot, or the best, among those that could be read. */
  static Gid gid(List<Gid> table, int wantedIndex) {
    List<Gid> usable = table.stream().filter(gid -> !gid.isEmpty()).toList();
    if (usable.isEmpty()) {
      throw new VerbsException("it has no GID: give its network interface an IP address");
    }
    return usable.stream()
        .filter(gid -> wantedIndex == IbverbsSettings.CHOOSE_GID || gid.index() == wantedIndex)
        .min(Comparator.comparingInt(Gid::rank).thenComparingInt(Gid::index))
        .orElseThrow(
            () ->
                new VerbsException(
                    "GID "
                        + wantedIndex
                        + " is empty: set tensorferry.ibverbs.gid-index to -1 or one of "
                        + usable.stream().map(Gid::index).toList()));
  }

  /** The index of the wanted partition, in a table that has 0 for an empty slot. */
  static int partitionIndex(List<Integer> table, int wantedKey) {
    int index = table.indexOf(wantedKey | FULL_MEMBER);
    // Two limited members cannot talk, so where a tenant is only a limited member of the default
    // partition, its own partition is the useful default.
    for (int i = 0;
        index < 0 && wantedKey == IbverbsSettings.DEFAULT_PARTITION_KEY && i < table.size();
        i++) {
      if (table.get(i) > FULL_MEMBER) {
        index = i;
      }
    }
    if (index < 0) {
      index = table.indexOf(wantedKey & ~FULL_MEMBER);
    }
    if (index < 0 || wantedKey == FULL_MEMBER) {
      throw new VerbsException(
          "it is not in partition 0x"
              + Integer.toHexString(wantedKey)
              + ": correct tensorferry.ibverbs.partition-key, or the subnet manager's partitions");
    }
    return index;
  }
}
