package io.tensorferry.tensors;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.WritableByteChannel;
import java.util.LinkedHashMap;
import java.util.Map;

/** The bytes of tensors of any size and layout, for file I/O. */
final class TensorBytes {
  /** A larger read or write would only be cut short by the system. */
  static final int VIEW_BYTES = 1 << 30;

  /** Takes all of a buffer. */
  interface Sink {
    void accept(ByteBuffer bytes) throws IOException;
  }

  interface Writer {
    void write(Map<String, Tensor> tensors) throws IOException;
  }

  private TensorBytes() {}

  /** Views of a contiguous tensor in host memory. All but the last have {@link #VIEW_BYTES}. */
  static ByteBuffer[] views(Tensor tensor) {
    long size = tensor.byteSize();
    ByteBuffer[] views = new ByteBuffer[(int) ((size + VIEW_BYTES - 1) / VIEW_BYTES)];
    for (int i = 0; i < views.length; i++) {
      long offset = (long) i * VIEW_BYTES;
      views[i] = tensor.bytes(offset, (int) Math.min(VIEW_BYTES, size - offset));
    }
    return views;
  }

  /** Gives the sink all of a tensor's bytes, in order, once any work on them is over. */
  static void drain(Tensor tensor, Sink sink) throws IOException {
    if (!tensor.extent.isPlain()) {
      try (TensorPool pool = TensorPool.create();
          Tensor onHost = pool.allocateUninitialized(tensor.spec())) {
        tensor.copyTo(onHost).await();
        drain(onHost, sink);
        return;
      }
    }
    long runBytes = tensor.extent.runBytes();
    for (long done = 0; done < tensor.byteSize(); ) {
      int length = (int) Math.min(VIEW_BYTES, runBytes - done % runBytes);
      sink.accept(tensor.bytes(done, length));
      done += length;
    }
  }

  static Sink into(WritableByteChannel channel) {
    return bytes -> {
      while (bytes.hasRemaining()) {
        channel.write(bytes);
      }
    };
  }

  /** Runs the writer on handles of its own, so that another thread's close frees no memory. */
  static void holding(TensorMessage message, Writer writer) throws IOException {
    Map<String, Tensor> held = new LinkedHashMap<>();
    try {
      message.tensors().forEach((name, tensor) -> held.put(name, tensor.share()));
      writer.write(held);
    } finally {
      held.values().forEach(Tensor::close);
    }
  }
}
