package io.tensorferry.verbs.internal.shm;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.tensorferry.verbs.internal.VerbsException;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;

/**
 * The name of the socket that a gid stands for. Any user can list the names in a network namespace,
 * and bind one that is free in another. So a name differs from place to place and hides its gid, or
 * a user at both ends of a channel between hosts could pose as each end's socket and get its token.
 */
final class SocketNames {
  private SocketNames() {}

  /** Off the loop. */
  static String here(byte[] gid) {
    return at(bootId() + networkNamespace(), gid);
  }

  // The prefix keeps a peer's gid from naming any other program's socket.
  static String at(String place, byte[] gid) {
    try {
      MessageDigest digest = MessageDigest.getInstance("SHA-256");
      digest.update(gid);
      byte[] hash = digest.digest(place.getBytes(US_ASCII));
      return "tensorferry-" + HexFormat.of().formatHex(hash, 0, Rendezvous.NAME_BYTES);
    } catch (NoSuchAlgorithmException e) {
      throw new VerbsException("this JVM cannot compute SHA-256: use tcp", e);
    }
  }

  // Not kept, since a process that is briefly out of descriptors cannot read it.
  private static String bootId() {
    try (InputStream in = new FileInputStream("/proc/sys/kernel/random/boot_id")) {
      return new String(in.readAllBytes(), US_ASCII).strip();
    } catch (IOException hidden) {
      return "";
    }
  }

  private static String networkNamespace() {
    try {
      return Files.readSymbolicLink(Path.of("/proc/self/ns/net")).toString();
    } catch (IOException hidden) {
      return "";
    }
  }
}
