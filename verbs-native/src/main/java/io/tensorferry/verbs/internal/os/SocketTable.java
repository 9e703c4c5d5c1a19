package io.tensorferry.verbs.internal.os;

import java.io.BufferedReader;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;

/**
 * Reads the sockets of one port from {@code /proc/net}, which needs no native call. A reading walks
 * every socket of the host, so it serves all the connections that were there when it began.
 */
public final class SocketTable implements SocketOwners {
  /** The kernel can skip a row while other sockets come and go. */
  private static final int READINGS = 3;

  private static final int LOCAL = 1;
  private static final int REMOTE = 2;
  private static final int UID = 7;
  private static final int INODE = 9;

  private final String portColumn;
  private Map<List<InetSocketAddress>, Long> owners = Map.of();
  private long readNs;

  /** Knows only the sockets that have {@code port} at either end. */
  public SocketTable(int port) {
    portColumn = ":%04X ".formatted(port);
  }

  @Override
  public synchronized OptionalLong ownerOf(
      InetSocketAddress local, InetSocketAddress remote, long sinceNs) throws IOException {
    List<InetSocketAddress> socket = List.of(local, remote);
    Long owner = readNs - sinceNs > 0 ? owners.get(socket) : null;
    for (int i = 0; i < READINGS && owner == null; i++) {
      long startNs = System.nanoTime();
      owners = read();
      readNs = startNs;
      owner = owners.get(socket);
    }
    return owner == null ? OptionalLong.empty() : OptionalLong.of(owner);
  }

  private Map<List<InetSocketAddress>, Long> read() throws IOException {
    Map<List<InetSocketAddress>, Long> found = new HashMap<>();
    for (Path table : List.of(Path.of("/proc/net/tcp"), Path.of("/proc/net/tcp6"))) {
      if (!Files.isReadable(table)) {
        continue;
      }
      try (BufferedReader rows = Files.newBufferedReader(table)) {
        for (String row = rows.readLine(); row != null; row = rows.readLine()) {
          String[] columns = row.contains(portColumn) ? row.strip().split(" +", -1) : new String[0];
          if (columns.length > INODE && !columns[INODE].equals("0")) {
            found.put(
                List.of(address(columns[LOCAL]), address(columns[REMOTE])),
                Long.valueOf(columns[UID]));
          }
        }
      }
    }
    return found;
  }

  /** Hexadecimal words in the host's byte order. The JDK takes a mapped address for IPv4. */
  private static InetSocketAddress address(String column) throws IOException {
    int colon = column.indexOf(':');
    ByteBuffer bytes = ByteBuffer.allocate(colon / 2).order(ByteOrder.nativeOrder());
    for (int at = 0; at < colon; at += 8) {
      bytes.putInt(HexFormat.fromHexDigits(column, at, at + 8));
    }
    return new InetSocketAddress(
        InetAddress.getByAddress(bytes.array()),
        HexFormat.fromHexDigits(column, colon + 1, column.length()));
  }
}
