package io.tensorferry.verbs.internal.ibverbs;

import static java.util.Objects.requireNonNull;

import io.tensorferry.verbs.internal.DeviceLimits;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.Executor;

/** Finds the usable ports, and keeps each device open once it has been. Not thread-safe. */
final class Discovery {
  private final IbverbsSettings settings;
  private final Executor background;

  // Never reopened, since a region must stay valid on its device for as long as the provider lives.
  private final Map<String, Adapter> adapters = new HashMap<>();

  record Found(Adapter adapter, Port port, DeviceLimits limits) {}

  Discovery(IbverbsSettings settings, Executor background) {
    this.settings = settings;
    this.background = background;
  }

  /** Returns at least one port, or throws {@link VerbsException} with what is wrong with each. */
  List<Found> scan() {
    Libibverbs.load();
    int[] count = new int[1];
    long list = Libibverbs.created("ibv_get_device_list", Libibverbs.ibv_get_device_list(count));
    try {
      Map<String, Long> present = new HashMap<>();
      for (int i = 0; i < count[0]; i++) {
        long device = RawMemory.getLong(list + (long) i * Long.BYTES);
        present.put(Libibverbs.ibv_get_device_name(device), device);
      }
      return choose(present);
    } finally {
      Libibverbs.ibv_free_device_list(list);
    }
  }

  void close() {
    adapters.values().forEach(Adapter::close);
    adapters.clear();
  }

  private List<Found> choose(Map<String, Long> present) {
    LockBudget budget = LockBudget.ofProcess();
    List<Map.Entry<Adapter, Port>> usable = new ArrayList<>();
    StringJoiner problems = new StringJoiner("; ", "no RDMA port can be used; ", "");
    for (String name : PortChoice.devices(settings.devices(), present.keySet())) {
      long device = requireNonNull(present.get(name));
      try {
        Adapter adapter =
            adapters.computeIfAbsent(name, key -> Adapter.open(key, device, budget, background));
        for (int number : PortChoice.ports(settings.devices(), name, adapter.portCount())) {
          try {
            usable.add(Map.entry(adapter, adapter.port(number, settings)));
          } catch (VerbsException e) {
            problems.add(name + ":" + number + ": " + e.getMessage());
          }
        }
      } catch (VerbsException e) {
        problems.add(name + ": " + e.getMessage());
      }
    }
    if (usable.isEmpty()) {
      throw new VerbsException(problems.toString());
    }
    long share = budget.share(usable.size());
    return usable.stream()
        .map(
            each ->
                new Found(
                    each.getKey(), each.getValue(), each.getKey().limits(each.getValue(), share)))
        .toList();
  }
}
