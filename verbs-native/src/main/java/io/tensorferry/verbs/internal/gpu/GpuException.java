package io.tensorferry.verbs.internal.gpu;

import org.jspecify.annotations.Nullable;

/** A GPU runtime has refused. The message names the step, the runtime's status and the remedy. */
public final class GpuException extends IllegalStateException {
  public GpuException(String message) {
    super(message);
  }

  public GpuException(String message, @Nullable Throwable cause) {
    super(message, cause);
  }
}
