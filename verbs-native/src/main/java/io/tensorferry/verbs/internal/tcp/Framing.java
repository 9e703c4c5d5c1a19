package io.tensorferry.verbs.internal.tcp;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;

/**
 * The constants of the stream. After a preamble, it is frames with this little-endian header:
 *
 * <pre>
 * 0        4        8        12          16
 * | type   | pair   | length | immediate | payload...
 * </pre>
 */
final class Framing {
  static final int PREAMBLE_BYTES = 8;
  static final int VERSION_OFFSET = 6;
  static final int ROLE_OFFSET = 7;
  static final byte VERSION = 1;
  static final byte ROLE_BOOTSTRAP = 0;
  static final byte ROLE_LANE = 1;
  static final byte ROLE_NEEDS_TLS = 2;
  static final int TOKEN_BYTES = 16;
  static final int GID_BYTES = 16;

  static final int HEADER_BYTES = 16;
  static final int TYPE_MESSAGE = 1;
  static final int TYPE_SEND = 2;
  static final int MAX_MESSAGE_BYTES = 1 << 20;

  /** Bounds how long a frame holds up a heartbeat, and what is copied when its pair fails. */
  static final int MAX_SEND_BYTES = 4 << 20;

  static final int MAX_SCATTER = 128;

  /** About how much one poll moves in each direction of one connection. */
  static final int SLICE_BYTES = 1 << 20;

  /** The same while other channels wait their turn. More calls cost some throughput. */
  static final int SHARED_SLICE_BYTES = 128 << 10;

  private Framing() {}

  static byte[] preamble(byte role) {
    return new byte[] {'T', 'F', 'E', 'R', 'R', 'Y', VERSION, role};
  }

  /** What the dialler of a lane writes first. */
  static ByteBuffer laneGreeting(byte[] token) {
    return ByteBuffer.allocate(PREAMBLE_BYTES + TOKEN_BYTES)
        .put(preamble(ROLE_LANE))
        .put(token)
        .flip();
  }

  /**
   * A send that a listener skips, since it has no pair yet. Its line ends make a server answer that
   * reads lines, and its length one such as Redis, which sees no line end after a zero byte.
   */
  static ByteBuffer prompt(int lineEnds) {
    byte[] lines = "\r\n".repeat(lineEnds).getBytes(StandardCharsets.US_ASCII);
    ByteBuffer frame =
        ByteBuffer.allocate(HEADER_BYTES + lines.length).order(ByteOrder.LITTLE_ENDIAN);
    return putHeader(frame, TYPE_SEND, 0, lines.length, 0).put(lines).flip();
  }

  static ByteBuffer putHeader(ByteBuffer to, int type, int pair, int length, int immediate) {
    return to.putInt(type).putInt(pair).putInt(length).putInt(immediate);
  }
}
