package io.tensorferry.verbs.internal.tcp;

import java.nio.ByteBuffer;
import java.security.SecureRandom;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** The lanes that a listener expects, by their single-use tokens. Safe on any thread. */
final class LaneTokens {
  private final Map<ByteBuffer, Lane> expected = new ConcurrentHashMap<>();

  byte[] issue(Lane lane) {
    byte[] token = new byte[Framing.TOKEN_BYTES];
    Randomness.SOURCE.nextBytes(token);
    expected.put(ByteBuffer.wrap(token), lane);
    return token;
  }

  @Nullable Lane redeem(byte[] token) {
    return expected.remove(ByteBuffer.wrap(token));
  }

  /** Seeded on first use, since most processes never have a lane. */
  private static final class Randomness {
    static final SecureRandom SOURCE = new SecureRandom();
  }
}
