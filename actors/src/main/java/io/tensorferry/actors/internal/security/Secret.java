package io.tensorferry.actors.internal.security;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;

/** A shared secret, which nothing can print or read back. Immutable. */
public final class Secret {
  private static final String HMAC = "HmacSHA256";

  private final byte[] key;

  private Secret(byte[] key) {
    this.key = key;
  }

  public static Secret of(String text) {
    byte[] key = keyOf(text);
    if (key.length == 0) {
      throw new IllegalArgumentException(
          "the shared secret is empty: make one with `openssl rand -hex 32`");
    }
    return new Secret(key);
  }

  static Secret read(CredentialFile file) throws IOException {
    return parse(file.read())
        .orElseThrow(() -> file.problem("is empty: fill it with `openssl rand -hex 32`"));
  }

  /** What a file's bytes hold, unless that is nothing. */
  static Optional<Secret> parse(byte[] bytes) {
    byte[] key = CredentialFile.text(bytes).map(Secret::keyOf).orElse(bytes);
    return key.length == 0 ? Optional.empty() : Optional.of(new Secret(key));
  }

  /** The role is part of a proof, so that one end's cannot be sent back as the other's. */
  public byte[] proof(boolean ofDialler, byte[] diallerNonce, byte[] listenerNonce) {
    try {
      Mac mac = Mac.getInstance(HMAC);
      mac.init(new SecretKeySpec(key, HMAC));
      mac.update((ofDialler ? "tensorferry dialler" : "tensorferry listener").getBytes(US_ASCII));
      mac.update(diallerNonce);
      return mac.doFinal(listenerNonce);
    } catch (GeneralSecurityException e) {
      throw new IllegalStateException("this JVM cannot compute " + HMAC, e);
    }
  }

  static boolean same(List<Secret> these, List<Secret> those) {
    return these.size() == those.size()
        && IntStream.range(0, these.size())
            .allMatch(i -> MessageDigest.isEqual(these.get(i).key, those.get(i).key));
  }

  /** Editors and shells add and convert line ends, which must not make two secrets differ. */
  private static byte[] keyOf(String text) {
    return text.replace("\r\n", "\n").trim().getBytes(UTF_8);
  }
}
