package io.tensorferry.gpu.internal.cuda;

import io.tensorferry.verbs.internal.gpu.Gpu;
import io.tensorferry.verbs.internal.gpu.GpuException;
import io.tensorferry.verbs.internal.gpu.GpuRuntime;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Lists the GPUs that the driver shows this process. That takes no memory on any of them. */
public final class CudaRuntime implements GpuRuntime {
  private static Libcuda.@Nullable Extras extras;
  private static @Nullable List<Gpu> gpus;

  /** For {@code ServiceLoader}. */
  public CudaRuntime() {}

  @Override
  public String kind() {
    return "cuda";
  }

  @Override
  public List<Gpu> gpus() {
    return load();
  }

  private static synchronized List<Gpu> load() {
    if (extras == null) {
      extras = Libcuda.load();
    }
    if (gpus == null) {
      gpus = list(extras);
    }
    return gpus;
  }

  private static List<Gpu> list(Libcuda.Extras extras) {
    Status.check("cuInit", Libcuda.cuInit(0));
    int[] count = new int[1];
    Status.check("cuDeviceGetCount", Libcuda.cuDeviceGetCount(count));
    if (count[0] == 0) {
      throw new GpuException("CUDA has no device: check nvidia-smi and CUDA_VISIBLE_DEVICES");
    }
    return IntStream.range(0, count[0]).<Gpu>mapToObj(i -> new CudaGpu(i, extras)).toList();
  }
}
