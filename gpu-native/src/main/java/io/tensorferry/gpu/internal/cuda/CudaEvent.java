package io.tensorferry.gpu.internal.cuda;

import io.tensorferry.verbs.internal.gpu.GpuEvent;
import io.tensorferry.verbs.internal.gpu.GpuException;

/** A {@code CUevent} that is recorded once. */
final class CudaEvent implements GpuEvent {
  private final Context context;
  private final long event;
  private boolean done;
  private boolean closed;

  private CudaEvent(Context context, long event) {
    this.context = context;
    this.event = event;
  }

  static CudaEvent record(Context context, long stream) {
    long[] created = new long[1];
    context.run("cuEventCreate", () -> Libcuda.cuEventCreate(created, Cu.CU_EVENT_DISABLE_TIMING));
    CudaEvent event = new CudaEvent(context, created[0]);
    try {
      context.run("cuEventRecord", () -> Libcuda.cuEventRecord(created[0], stream));
    } catch (GpuException e) {
      event.close();
      throw e;
    }
    return event;
  }

  @Override
  public boolean isDone() {
    if (!done) {
      if (closed) {
        throw new GpuException("the event is closed");
      }
      int status = context.status(() -> Libcuda.cuEventQuery(event));
      if (status != Cu.CUDA_ERROR_NOT_READY) {
        context.check("cuEventQuery", status);
        done = true;
      }
    }
    return done;
  }

  @Override
  public void close() {
    if (!closed) {
      closed = true;
      context.discard("cuEventDestroy", () -> Libcuda.cuEventDestroy_v2(event));
    }
  }
}
