package io.tensorferry.tests.fuzz;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;

/**
 * What docs/contributing/tcp-framing.md says that a stream of frames delivers, to a control pair or
 * none.
 */
final class TcpModel {
  static final int MESSAGE = 1;
  static final int SEND = 2;
  static final int RECEIVES = 4;
  static final int RECEIVE_BYTES = 6000;
  static final int HEADER_BYTES = 16;

  record Delivery(int immediate, ByteBuffer payload) {}

  final List<ByteBuffer> messages = new ArrayList<>();
  final List<Delivery> sends = new ArrayList<>();
  boolean malformed;

  /** {@code pair} is the number of the pair whose receives are posted, or null. */
  TcpModel(ByteBuffer frames, Integer pair) {
    ByteBuffer in = frames.slice().order(ByteOrder.LITTLE_ENDIAN);
    boolean pairWorks = pair != null;
    while (in.remaining() >= HEADER_BYTES) {
      int type = in.getInt();
      int addressee = in.getInt();
      long length = Integer.toUnsignedLong(in.getInt());
      int immediate = in.getInt();
      malformed = !((type == MESSAGE && length <= 1 << 20) || (type == SEND && length <= 4 << 20));
      if (malformed || length > in.remaining()) {
        return;
      }
      ByteBuffer payload = in.slice(in.position(), (int) length);
      in.position(in.position() + (int) length);
      if (type == MESSAGE) {
        messages.add(payload);
      } else if (pairWorks && addressee == pair) {
        pairWorks = sends.size() < RECEIVES && length <= RECEIVE_BYTES;
        if (pairWorks) {
          sends.add(new Delivery(immediate, payload));
        }
      }
    }
  }
}
