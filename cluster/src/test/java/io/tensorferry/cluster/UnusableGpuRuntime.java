package io.tensorferry.cluster;

import io.tensorferry.verbs.internal.gpu.Gpu;
import io.tensorferry.verbs.internal.gpu.GpuException;
import io.tensorferry.verbs.internal.gpu.GpuRuntime;
import java.lang.reflect.Proxy;
import java.util.List;

/** Has a {@code cuda:0} that a setting can name, and that fails any use. */
public final class UnusableGpuRuntime implements GpuRuntime {
  private final Gpu gpu =
      (Gpu)
          Proxy.newProxyInstance(
              Gpu.class.getClassLoader(),
              new Class<?>[] {Gpu.class},
              (self, method, arguments) ->
                  switch (method.getName()) {
                    case "name", "toString" -> "cuda:0";
                    case "hashCode" -> 0;
                    case "equals" -> self == arguments[0];
                    default -> throw new GpuException("this GPU cannot " + method.getName());
                  });

  @Override
  public String kind() {
    return "cuda";
  }

  @Override
  public List<Gpu> gpus() {
    return List.of(gpu);
  }
}
