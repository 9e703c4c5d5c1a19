package io.tensorferry.gpu.internal.cuda;

import io.tensorferry.verbs.internal.gpu.CopyQueue;
import io.tensorferry.verbs.internal.gpu.GpuEvent;
import io.tensorferry.verbs.internal.gpu.GpuException;
import java.util.function.IntSupplier;

/** A stream of our own. It is non-blocking, or it would wait for the user's default stream. */
final class CudaStream implements CopyQueue {
  private final Context context;
  private final long stream;
  private boolean closed;

  CudaStream(Context context) {
    long[] created = new long[1];
    context.run("cuStreamCreate", () -> Libcuda.cuStreamCreate(created, Cu.CU_STREAM_NON_BLOCKING));
    this.context = context;
    this.stream = created[0];
  }

  @Override
  public void toDevice(long deviceAddress, long hostAddress, long bytes) {
    copy(
        "cuMemcpyHtoDAsync",
        bytes,
        () -> Libcuda.cuMemcpyHtoDAsync_v2(deviceAddress, hostAddress, bytes, stream));
  }

  @Override
  public void toHost(long hostAddress, long deviceAddress, long bytes) {
    copy(
        "cuMemcpyDtoHAsync",
        bytes,
        () -> Libcuda.cuMemcpyDtoHAsync_v2(hostAddress, deviceAddress, bytes, stream));
  }

  @Override
  public void withinDevice(long toAddress, long fromAddress, long bytes) {
    copy(
        "cuMemcpyDtoDAsync",
        bytes,
        () -> Libcuda.cuMemcpyDtoDAsync_v2(toAddress, fromAddress, bytes, stream));
  }

  @Override
  public void zero(long deviceAddress, long bytes) {
    copy(
        "cuMemsetD8Async",
        bytes,
        () -> Libcuda.cuMemsetD8Async(deviceAddress, (byte) 0, bytes, stream));
  }

  @Override
  public GpuEvent record() {
    checkOpen();
    return CudaEvent.record(context, stream);
  }

  @Override
  public void close() {
    if (!closed) {
      closed = true;
      context.discard("cuStreamDestroy", () -> Libcuda.cuStreamDestroy_v2(stream));
    }
  }

  private void copy(String call, long bytes, IntSupplier body) {
    checkOpen();
    if (bytes != 0) {
      context.run(call, body);
    }
  }

  // The driver does not check handles: a destroyed one would crash the process.
  private void checkOpen() {
    if (closed) {
      throw new GpuException("the copy queue is closed");
    }
  }
}
