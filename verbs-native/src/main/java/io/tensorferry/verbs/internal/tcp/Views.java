package io.tensorferry.verbs.internal.tcp;

import io.tensorferry.verbs.internal.memory.RawMemory;
import java.nio.ByteBuffer;
import java.util.Arrays;

/** Reusable buffers to aim at posted memory, which its poster keeps reachable. */
final class Views {
  private Views() {}

  static ByteBuffer[] grown(ByteBuffer[] views) {
    ByteBuffer[] more = Arrays.copyOf(views, Math.max(4, 2 * views.length));
    for (int i = views.length; i < more.length; i++) {
      more[i] = RawMemory.view(0, 0, Views.class);
    }
    return more;
  }
}
