package io.tensorferry.verbs.internal.gpu;

import java.util.ArrayList;
import java.util.List;
import java.util.ServiceLoader;

/** Finds the runtimes on the class path, and their GPUs. Off the loop. */
public final class Gpus {
  private Gpus() {}

  /** Loads no native code. */
  public static List<GpuRuntime> runtimes() {
    return Found.RUNTIMES;
  }

  /** Those of every runtime that loads. */
  public static List<Gpu> all() {
    List<Gpu> gpus = new ArrayList<>();
    for (GpuRuntime runtime : runtimes()) {
      try {
        gpus.addAll(runtime.gpus());
      } catch (GpuException absent) {
        // Most machines lack at least one runtime.
      }
    }
    return gpus;
  }

  /**
   * Loads only that runtime.
   *
   * @throws GpuException if there is no such GPU
   */
  public static Gpu find(String kind, int index) {
    for (GpuRuntime runtime : runtimes()) {
      if (runtime.kind().equals(kind)) {
        List<Gpu> gpus = runtime.gpus();
        if (index >= gpus.size()) {
          throw new GpuException("choose from " + gpus.stream().map(Gpu::name).toList());
        }
        return gpus.get(index);
      }
    }
    throw new GpuException("add io.tensorferry:tensorferry-gpu-native to the class path");
  }

  private static final class Found {
    static final List<GpuRuntime> RUNTIMES =
        ServiceLoader.load(GpuRuntime.class, GpuRuntime.class.getClassLoader()).stream()
            .map(ServiceLoader.Provider::get)
            .toList();
  }
}
