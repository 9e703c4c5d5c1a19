package io.tensorferry.actors.internal.security;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.KeyFactory;
import java.security.PrivateKey;
import java.security.PublicKey;
import java.security.Signature;
import java.security.cert.X509Certificate;
import java.security.interfaces.RSAKey;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** The blocks of one PEM file, and its key, which the JDK cannot read. Other text is ignored. */
final class Pem {
  private static final Pattern BLOCK =
      Pattern.compile("-----BEGIN ([A-Z0-9 ]+)-----(.*?)(-----END \\1-----|\\z)", Pattern.DOTALL);
  private static final int DER_OCTET_STRING = 0x04;
  private static final int DER_SEQUENCE = 0x30;
  private static final byte[] DER_ZERO = {0x02, 1, 0};

  private final CredentialFile file;
  private final List<MatchResult> blocks;

  Pem(CredentialFile file, byte[] bytes) {
    this.file = file;
    String text =
        CredentialFile.text(bytes).orElseGet(() -> new String(bytes, StandardCharsets.ISO_8859_1));
    blocks = BLOCK.matcher(text).results().toList();
  }

  /** What the blocks hold whose label ends like that, in the file's order. */
  List<byte[]> contents(String label) throws IOException {
    List<byte[]> contents = new ArrayList<>();
    for (MatchResult block : blocks) {
      if (block.group(1).endsWith(label)) {
        contents.add(decode(block));
      }
    }
    return contents;
  }

  /** The private half of {@code own}'s key, from PKCS#8, PKCS#1 or SEC1. Null for another key. */
  @Nullable PrivateKey keyOf(X509Certificate own) throws IOException {
    MatchResult block =
        blocks.stream()
            .filter(candidate -> candidate.group(1).endsWith("PRIVATE KEY"))
            .findFirst()
            .orElseThrow(
                () ->
                    file.problem(
                        "has no PEM private key: check the path, or convert it with `openssl pkey`"));
    String label = block.group(1);
    if (label.startsWith("ENCRYPTED") || block.group(2).contains("Proc-Type:")) {
      throw file.problem(
          "is encrypted: decrypt it with `openssl pkey -in OLD -out NEW`, or supply an SSLContext");
    }
    if (label.startsWith("OPENSSH")) {
      throw file.problem("is an SSH key: give the key that the certificate was made with");
    }
    PublicKey half = own.getPublicKey();
    byte[] der = decode(block);
    try {
      PrivateKey key =
          KeyFactory.getInstance(half.getAlgorithm())
              .generatePrivate(
                  new PKCS8EncodedKeySpec(label.equals("PRIVATE KEY") ? der : toPkcs8(der, half)));
      if (isPair(key, half)) {
        return key;
      }
    } catch (GeneralSecurityException | RuntimeException e) {
      // Not passed on, since a parser's complaint may quote the key.
    }
    return null;
  }

  private byte[] decode(MatchResult block) throws IOException {
    try {
      if (!block.group(3).isEmpty()) {
        return Base64.getDecoder().decode(block.group(2).replaceAll("\\s", ""));
      }
    } catch (IllegalArgumentException e) {
      // Reported below.
    }
    throw file.problem("has a " + block.group(1) + " that is cut short or damaged: copy it again");
  }

  private static boolean isPair(PrivateKey key, PublicKey half) throws GeneralSecurityException {
    // An RSASSA-PSS key signs only with parameters of its own.
    if (key instanceof RSAKey rsa && !key.getAlgorithm().equals("RSA")) {
      return half instanceof RSAKey other && rsa.getModulus().equals(other.getModulus());
    }
    Signature signature =
        Signature.getInstance(
            switch (key.getAlgorithm()) {
              case "RSA" -> "SHA256withRSA";
              case "EC" -> "SHA256withECDSA";
              default -> "EdDSA";
            });
    signature.initSign(key);
    signature.update(DER_ZERO);
    byte[] signed = signature.sign();
    signature.initVerify(half);
    signature.update(DER_ZERO);
    return signature.verify(signed);
  }

  /** PKCS#8 only wraps the older forms, with the algorithm that also starts the public key. */
  private static byte[] toPkcs8(byte[] key, PublicKey half) {
    byte[] info = half.getEncoded();
    int start = 2 + lengthBytes(info[1]);
    int extra = lengthBytes(info[start + 1]);
    int length =
        extra == 0 ? info[start + 1] : new BigInteger(1, info, start + 2, extra).intValue();
    byte[] algorithm = Arrays.copyOfRange(info, start, start + 2 + extra + length);
    return der(DER_SEQUENCE, DER_ZERO, algorithm, der(DER_OCTET_STRING, key));
  }

  /** How many more bytes a DER length takes that starts with {@code first}. */
  private static int lengthBytes(byte first) {
    return first < 0 ? first & 0x7f : 0;
  }

  private static byte[] der(int tag, byte[]... parts) {
    int length = Arrays.stream(parts).mapToInt(part -> part.length).sum();
    int extra = length < 0x80 ? 0 : Integer.BYTES - Integer.numberOfLeadingZeros(length) / 8;
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    out.write(tag);
    out.write(extra == 0 ? length : 0x80 | extra);
    for (int i = extra - 1; i >= 0; i--) {
      out.write(length >> (8 * i));
    }
    Arrays.stream(parts).forEach(out::writeBytes);
    return out.toByteArray();
  }
}
