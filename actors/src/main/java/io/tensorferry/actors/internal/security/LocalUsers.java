package io.tensorferry.actors.internal.security;

import io.tensorferry.protocol.internal.Text;
import io.tensorferry.verbs.internal.os.SocketDiagnostics;
import io.tensorferry.verbs.internal.os.SocketOwners;
import io.tensorferry.verbs.internal.os.SocketTable;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import java.util.OptionalLong;
import org.jspecify.annotations.Nullable;

/**
 * Keeps other users of this host from a loopback listener that has neither a secret nor TLS. Off
 * the loop, and thread-safe.
 */
public final class LocalUsers {
  private static final long ROOT = 0;
  private static final String RULE =
      ", and a listener with neither a secret nor TLS admits only its own user and root: give both ends a shared secret (tensorferry.channel.secret-file), or give the listener tensorferry.channel.insecure";

  private final SocketOwners owners;
  private final InetSocketAddress listener;
  private final long ownUser;

  private LocalUsers(SocketOwners owners, InetSocketAddress listener, long ownUser) {
    this.owners = owners;
    this.listener = listener;
    this.ownUser = ownUser;
  }

  /**
   * Null where the system cannot even tell whose the listening socket is. That is settled here and
   * once, so that no dialler can get in by making a later question fail.
   */
  public static @Nullable LocalUsers of(InetSocketAddress listener) throws IOException {
    LocalUsers quick;
    try {
      quick = asking(new SocketDiagnostics(), listener);
    } catch (IOException unavailable) {
      quick = null;
    }
    return quick != null ? quick : asking(new SocketTable(listener.getPort()), listener);
  }

  /** Why the dialler at that address is refused, if it is. */
  public Optional<String> refusalOf(InetSocketAddress dialler, long acceptedNs) {
    OptionalLong user;
    try {
      user = owners.ownerOf(dialler, listener, acceptedNs);
    } catch (IOException e) {
      return Optional.of("the dialler's user is unknown (" + e.getMessage() + ")" + RULE);
    }
    if (user.isEmpty()) {
      return Optional.of("the dialler's socket belongs to no user of the listener's host" + RULE);
    }
    long id = user.getAsLong();
    return id == ownUser || id == ROOT
        ? Optional.empty()
        : Optional.of("the dialler runs as " + describe(id) + RULE);
  }

  private static @Nullable LocalUsers asking(SocketOwners owners, InetSocketAddress listener)
      throws IOException {
    InetAddress none =
        InetAddress.getByAddress(new byte[listener.getAddress().getAddress().length]);
    OptionalLong own = owners.ownerOf(listener, new InetSocketAddress(none, 0), System.nanoTime());
    return own.isEmpty() ? null : new LocalUsers(owners, listener, own.getAsLong());
  }

  /** From the file alone, since a directory service may hang. */
  private static String describe(long id) {
    try {
      return new String(Files.readAllBytes(Path.of("/etc/passwd")), StandardCharsets.UTF_8)
          .lines()
          .map(line -> line.split(":", -1))
          .filter(fields -> fields.length > 2 && fields[2].equals(Long.toString(id)))
          .map(fields -> "user " + Text.quote(fields[0]) + " (uid " + id + ")")
          .findFirst()
          .orElse("uid " + id);
    } catch (IOException unreadable) {
      return "uid " + id;
    }
  }
}
