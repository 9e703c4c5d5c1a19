package io.tensorferry.verbs.internal.gpu;

import java.util.List;

/** A vendor's runtime, found by {@code ServiceLoader}. Making one loads no native code. */
public interface GpuRuntime {
  /** What its devices' names start with: {@code cuda} or {@code hsa}. */
  String kind();

  /**
   * Loads the runtime on the first call, which is slow, and then always gives the same objects. It
   * prints and logs nothing. Any thread.
   *
   * @throws GpuException with the cause and the remedy, if there is no library, driver or device
   */
  List<Gpu> gpus();
}
