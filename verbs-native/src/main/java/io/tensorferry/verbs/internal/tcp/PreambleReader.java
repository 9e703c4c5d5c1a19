package io.tensorferry.verbs.internal.tcp;

import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.ByteChannel;
import java.util.Arrays;

/** Checks a stream's first bytes as they come, and reads none beyond them. */
final class PreambleReader {
  private static final byte[] EXPECTED = Framing.preamble(Framing.ROLE_BOOTSTRAP);

  private final ByteBuffer bytes =
      ByteBuffer.allocate(Framing.PREAMBLE_BYTES + Framing.TOKEN_BYTES)
          .limit(Framing.PREAMBLE_BYTES);
  private final boolean accepted;

  /** Only an {@code accepted} connection can be shown a token. */
  PreambleReader(boolean accepted) {
    this.accepted = accepted;
  }

  /** Returns whether the preamble is now whole. */
  boolean read(ByteChannel socket) throws IOException {
    if (socket.read(bytes) < 0) {
      throw new EOFException();
    }
    if (accepted && bytes.get(0) == TlsHandshake.RECORD_TYPE) {
      // So that the dialler can name the cause.
      socket.write(ByteBuffer.wrap(EXPECTED));
    }
    if (!accepted && bytes.get(0) == TlsHandshake.ALERT_TYPE) {
      throw new FramingException(
          "it is no Tensorferry listener, but another TLS server: check the host and port");
    }
    int magic = Math.min(bytes.position(), Framing.VERSION_OFFSET);
    if (!Arrays.equals(bytes.array(), 0, magic, EXPECTED, 0, magic)) {
      throw FramingException.foreign(!accepted);
    }
    if (bytes.position() < Framing.PREAMBLE_BYTES) {
      return false;
    }
    checkVersion(socket);
    if (!accepted && role() == Framing.ROLE_NEEDS_TLS) {
      throw new Refusal("the listener requires TLS: give this end a certificate and a key");
    }
    if (role() != Framing.ROLE_BOOTSTRAP && role() != Framing.ROLE_LANE) {
      throw new FramingException("the peer's preamble has the unknown role " + (role() & 0xff));
    }
    if (accepted && role() == Framing.ROLE_LANE && bytes.limit() < bytes.capacity()) {
      bytes.limit(bytes.capacity());
      return read(socket);
    }
    return !bytes.hasRemaining();
  }

  byte role() {
    return bytes.get(Framing.ROLE_OFFSET);
  }

  byte[] token() {
    return Arrays.copyOfRange(bytes.array(), Framing.PREAMBLE_BYTES, bytes.capacity());
  }

  private void checkVersion(ByteChannel socket) throws IOException {
    int version = bytes.get(Framing.VERSION_OFFSET) & 0xff;
    if (version != Framing.VERSION) {
      if (accepted) {
        // So that the dialler can name the cause too.
        socket.write(ByteBuffer.wrap(EXPECTED));
      }
      throw new FramingException(
          "the peer uses tcp framing version %d and this end %d: upgrade the older one"
              .formatted(version, Framing.VERSION));
    }
  }
}
