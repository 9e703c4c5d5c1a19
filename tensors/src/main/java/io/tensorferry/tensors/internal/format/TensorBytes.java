package io.tensorferry.tensors.internal.format;

import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.tensors.internal.payload.Extent;
import io.tensorferry.tensors.internal.payload.ExtentCopy;
import io.tensorferry.tensors.internal.payload.Payload;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.tensors.internal.pool.Storage;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.WritableByteChannel;
import java.util.LinkedHashMap;
import java.util.Map;

/** The bytes of a tensor of any size and layout, for file I/O. The caller holds their storage. */
public record TensorBytes(TensorSpec spec, Extent extent) {
  /** A larger read or write would only be cut short by the system. */
  static final int VIEW_BYTES = 1 << 30;

  /** Takes all of a buffer. */
  interface Sink {
    void accept(ByteBuffer bytes) throws IOException;
  }

  /** A message's tensors by name, in order. */
  public static Map<String, TensorBytes> of(Payload payload) {
    Descriptor descriptor = payload.descriptor();
    Map<String, TensorBytes> tensors = new LinkedHashMap<>();
    for (int i = 0; i < descriptor.count(); i++) {
      tensors.put(descriptor.name(i), new TensorBytes(descriptor.spec(i), payload.extent(i)));
    }
    return tensors;
  }

  static Sink into(WritableByteChannel channel) {
    return bytes -> {
      while (bytes.hasRemaining()) {
        channel.write(bytes);
      }
    };
  }

  long byteSize() {
    return spec.byteSize();
  }

  /** Views of a contiguous tensor in host memory. All but the last have {@link #VIEW_BYTES}. */
  ByteBuffer[] views() {
    ByteBuffer[] views = new ByteBuffer[(int) ((byteSize() + VIEW_BYTES - 1) / VIEW_BYTES)];
    for (int i = 0; i < views.length; i++) {
      long offset = (long) i * VIEW_BYTES;
      views[i] = extent.view(offset, (int) Math.min(VIEW_BYTES, byteSize() - offset));
    }
    return views;
  }

  /** Gives the sink all the bytes, in order, once any work on them is over. */
  void drain(Sink sink) throws IOException {
    if (!extent.isPlain()) {
      drainThroughHost(sink);
      return;
    }
    for (long done = 0; done < byteSize(); ) {
      int length = (int) Math.min(VIEW_BYTES, extent.bytesInRunFrom(done));
      sink.accept(extent.view(done, length));
      done += length;
    }
  }

  private void drainThroughHost(Sink sink) throws IOException {
    try (Allocator pool = new Allocator(0, leak -> {})) {
      Storage storage = pool.allocate(byteSize());
      try {
        Extent onHost = Extent.of(storage, storage.address(), byteSize());
        ExtentCopy.start(extent, onHost).await();
        new TensorBytes(spec, onHost).drain(sink);
      } finally {
        storage.release();
      }
    }
  }
}
