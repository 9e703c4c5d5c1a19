package io.tensorferry.actors.internal.send;

import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.DescriptorCodec;
import io.tensorferry.protocol.internal.FrameWriter;
import io.tensorferry.protocol.internal.Frames;
import org.jspecify.annotations.Nullable;

/**
 * Tells the peer each descriptor that differs from the one before, over as many frames as it takes.
 */
final class DescriptorWriter {
  private @Nullable Descriptor current;
  private byte @Nullable [] unfinished;
  private int writtenBytes;

  /** Says whether the peer now has this descriptor whole. Only after {@link #finish} said true. */
  boolean makeCurrent(Descriptor descriptor, FrameWriter frame) {
    if (current == null || !current.isSameAs(descriptor)) {
      unfinished = DescriptorCodec.encode(descriptor);
      writtenBytes = 0;
    }
    current = descriptor;
    return finish(frame);
  }

  /**
   * Goes on with a descriptor that was begun, even for a send since cancelled, and says if it is
   * whole.
   */
  boolean finish(FrameWriter frame) {
    if (unfinished != null) {
      writtenBytes += frame.descriptorPart(unfinished, writtenBytes);
      if (writtenBytes == unfinished.length) {
        unfinished = null;
      }
    }
    return unfinished == null;
  }

  /** A message has been written. */
  void onUsed() {
    if (current != null && current.encodedBytes() > Frames.MAX_REUSED_DESCRIPTOR_BYTES) {
      current = null;
    }
  }
}
