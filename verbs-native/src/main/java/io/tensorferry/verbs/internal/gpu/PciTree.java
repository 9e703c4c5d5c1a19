package io.tensorferry.verbs.internal.gpu;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Reads once where GPUs and NICs sit. What cannot be read is nowhere. Not thread-safe. */
final class PciTree {
  private static final Pattern ROOT_OR_FUNCTION =
      Pattern.compile(
          "pci\\p{XDigit}+:\\p{XDigit}{2}|\\p{XDigit}+:\\p{XDigit}{2}:\\p{XDigit}{2}\\.\\d");

  // A server's own VGA chip is of a display class too, but from neither NVIDIA nor AMD.
  private static final Set<String> GPU_VENDORS = Set.of("0x10de", "0x1002");

  // Display controllers, and the processing accelerators that AMD's newer cards call themselves.
  private static final Pattern GPU_CLASS = Pattern.compile("0x(03|12)\\p{XDigit}{4}");

  private final Path functions;
  private final Path rdmaDevices;
  private final Map<Path, Place> places = new HashMap<>();
  private @Nullable List<String> gpus;

  /**
   * A function's place.
   *
   * @param path its root complex, the bridges below that, and itself
   * @param numaNode negative if unknown
   */
  record Place(List<String> path, int numaNode) {
    static final Place NOWHERE = new Place(List.of(), -1);

    int sharedComponents(Place other) {
      int shared = 0;
      while (shared < Math.min(path.size(), other.path.size())
          && path.get(shared).equals(other.path.get(shared))) {
        shared++;
      }
      return shared;
    }

    boolean sharesNumaNode(Place other) {
      return numaNode >= 0 && numaNode == other.numaNode;
    }

    /** What the functions of one card have in common. */
    String slot() {
      return path.isEmpty() ? "" : path.get(path.size() - 1).replaceFirst("\\.\\d$", "");
    }
  }

  PciTree(Path sysfs) {
    functions = sysfs.resolve("bus/pci/devices");
    rdmaDevices = sysfs.resolve("class/infiniband");
  }

  /** The addresses of all the host's GPUs in order, also those hidden from this process. */
  List<String> gpus() {
    if (gpus == null) {
      try (Stream<Path> all = Files.list(functions)) {
        gpus = all.filter(PciTree::isGpu).map(path -> "" + path.getFileName()).sorted().toList();
      } catch (IOException | UncheckedIOException unreadable) {
        gpus = List.of();
      }
    }
    return gpus;
  }

  Place function(String address) {
    return place(functions, address);
  }

  Place rdmaDevice(String name) {
    return place(rdmaDevices, name);
  }

  private Place place(Path directory, String name) {
    try {
      return places.computeIfAbsent(directory.resolve(name), PciTree::follow);
    } catch (InvalidPathException noSuchName) {
      return Place.NOWHERE;
    }
  }

  /** Other components come before a root complex under Hyper-V, and after a NIC's function. */
  private static Place follow(Path link) {
    List<String> path = new ArrayList<>();
    String numaNode = "";
    try {
      for (Path at = link.toRealPath(); at != null; at = at.getParent()) {
        String name = String.valueOf(at.getFileName());
        if (ROOT_OR_FUNCTION.matcher(name).matches()) {
          numaNode = path.isEmpty() ? attribute(at, "numa_node") : numaNode;
          path.add(0, name);
        }
      }
    } catch (IOException absent) {
      return Place.NOWHERE;
    }
    return new Place(
        List.copyOf(path), numaNode.matches("\\d{1,9}") ? Integer.parseInt(numaNode) : -1);
  }

  private static boolean isGpu(Path function) {
    return GPU_VENDORS.contains(attribute(function, "vendor"))
        && GPU_CLASS.matcher(attribute(function, "class")).matches();
  }

  private static String attribute(Path function, String name) {
    try {
      return Files.readString(function.resolve(name)).strip();
    } catch (IOException unreadable) {
      return "";
    }
  }
}
