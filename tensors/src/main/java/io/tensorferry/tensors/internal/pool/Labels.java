package io.tensorferry.tensors.internal.pool;

import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.Text;
import java.util.StringJoiner;

/** Says what storage holds, for a report of its leak. */
public final class Labels {
  private static final int MAX_TENSORS_SHOWN = 4;

  /** A label lives as long as its storage, so it must not keep much of the heap. */
  private static final int MAX_KEPT_DESCRIPTOR_BYTES = 1024;

  private Labels() {}

  /** A message's label, which costs a small one nothing until it is shown. */
  public static Object of(Descriptor message) {
    return message.encodedBytes() <= MAX_KEPT_DESCRIPTOR_BYTES ? message : tensorsOf(message);
  }

  /** The first names and specs, in parentheses, as one printable line. */
  public static String tensorsOf(Descriptor message) {
    StringJoiner text = new StringJoiner(", ", "(", ")");
    for (int i = 0; i < Math.min(message.count(), MAX_TENSORS_SHOWN); i++) {
      text.add(Text.quote(message.name(i)) + ": " + message.spec(i));
    }
    if (message.count() > MAX_TENSORS_SHOWN) {
      text.add((message.count() - MAX_TENSORS_SHOWN) + " more");
    }
    return text.toString();
  }

  static String describe(Lease lease) {
    Object label = lease.label instanceof Descriptor message ? tensorsOf(message) : lease.label;
    if (label instanceof String tensors) {
      return (lease.wasReceived() ? "received message " : "a tensor of message ") + tensors;
    }
    return label == null ? "a buffer" : "tensor " + label;
  }
}
