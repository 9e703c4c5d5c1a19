package io.tensorferry.verbs.internal.tcp;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.verbs.internal.Bootstrap;
import io.tensorferry.verbs.internal.QueuePair;
import io.tensorferry.verbs.internal.QueuePairAddress;
import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;

/**
 * A listener on loopback, and a bare socket to play its peer. The bytes are spelt out here from
 * docs/contributing/tcp-framing.md, and not taken from the code under test.
 */
abstract class TcpFixture {
  static final byte[] PREAMBLE = {'T', 'F', 'E', 'R', 'R', 'Y', 1, 0};
  static final byte[] LANE_PREAMBLE = {'T', 'F', 'E', 'R', 'R', 'Y', 1, 1};
  static final int MESSAGE = 1;
  static final int SEND = 2;
  static final int LARGEST_SEND = 4 << 20;

  /** So small that a large frame never fits in the kernel. */
  private static final int SOCKET_BUFFER_BYTES = 64 << 10;

  private static final Duration PATIENCE = Duration.ofSeconds(60);

  final TcpProvider provider = new TcpProvider(2);
  SteppedLoop loop;
  SteppedLoop otherLoop;
  ServerSocketChannel listener;

  private final List<Party> parties = new ArrayList<>();
  private final List<SocketChannel> sockets = new ArrayList<>();
  private final List<Memory> memories = new ArrayList<>();

  record Frame(int type, int pair, int immediate, ByteBuffer payload) {}

  interface Condition {
    boolean holds() throws IOException;
  }

  @BeforeEach
  final void listen() throws IOException {
    loop = new SteppedLoop();
    otherLoop = new SteppedLoop();
    listener = ServerSocketChannel.open();
    listener.setOption(StandardSocketOptions.SO_RCVBUF, SOCKET_BUFFER_BYTES);
    listener.bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
  }

  @AfterEach
  final void closeEverything() throws IOException {
    // The loops first: a fabric must close without them.
    loop.close();
    otherLoop.close();
    parties.forEach(Party::closeFabric);
    provider.close();
    listener.close();
    for (SocketChannel socket : sockets) {
      socket.close();
    }
  }

  final SocketChannel dial() throws IOException {
    SocketChannel socket = SocketChannel.open();
    sockets.add(socket);
    socket.setOption(StandardSocketOptions.SO_RCVBUF, SOCKET_BUFFER_BYTES);
    socket.setOption(StandardSocketOptions.SO_SNDBUF, SOCKET_BUFFER_BYTES);
    socket.setOption(StandardSocketOptions.TCP_NODELAY, true);
    socket.connect(listener.getLocalAddress());
    socket.configureBlocking(false);
    return socket;
  }

  final Party accept() throws IOException {
    SocketChannel socket = listener.accept();
    socket.setOption(StandardSocketOptions.SO_SNDBUF, SOCKET_BUFFER_BYTES);
    return party(provider.accepted(loop, socket));
  }

  /** Accepts {@code peer} and exchanges preambles with it. */
  final Party greet(SocketChannel peer) throws IOException {
    Party party = accept();
    write(peer, PREAMBLE);
    assertThat(read(peer, PREAMBLE.length)).isEqualTo(PREAMBLE);
    return party;
  }

  final Party party(Bootstrap bootstrap) {
    parties.add(new Party(bootstrap));
    return parties.get(parties.size() - 1);
  }

  /** Steps the loops, without polling, until the condition holds. */
  final void await(Condition condition) throws IOException {
    long deadlineNs = System.nanoTime() + PATIENCE.toNanos();
    while (!condition.holds()) {
      assertThat(System.nanoTime() - deadlineNs).as("time left").isNegative();
      if (otherLoop.step(0) + loop.step(0) == 0) {
        Thread.yield();
      }
    }
  }

  final List<Party.Done> awaitDone(Party party, int count) throws IOException {
    await(() -> party.poll() == 0 && party.done.size() >= count);
    return party.done;
  }

  final Party.Ending awaitEnd(Party party) throws IOException {
    await(() -> !party.endings.isEmpty());
    assertThat(party.endings).hasSize(1);
    return party.endings.get(0);
  }

  final void write(SocketChannel peer, byte[]... parts) throws IOException {
    ByteBuffer bytes = ByteBuffer.wrap(join(parts));
    await(() -> peer.write(bytes) >= 0 && !bytes.hasRemaining());
  }

  final byte[] read(SocketChannel peer, int length) throws IOException {
    ByteBuffer bytes = ByteBuffer.allocate(length);
    await(() -> peer.read(bytes) < 0 || !bytes.hasRemaining());
    assertThat(bytes.remaining()).as("bytes missing at the end of the stream").isZero();
    return bytes.array();
  }

  final Frame readFrame(SocketChannel peer) throws IOException {
    ByteBuffer header = ByteBuffer.wrap(read(peer, 16)).order(ByteOrder.LITTLE_ENDIAN);
    return frame(
        header.getInt(0), header.getInt(4), header.getInt(12), read(peer, header.getInt(8)));
  }

  final void assertEndOfStream(SocketChannel peer) throws IOException {
    ByteBuffer extra = ByteBuffer.allocate(1);
    await(() -> peer.read(extra) != 0);
    assertThat(extra.position()).as("bytes before the end of the stream").isZero();
  }

  /** Native memory with these contents, which lives as long as the test. */
  final Memory memory(byte[] contents) {
    Memory memory = Memory.allocate(contents.length);
    RawMemory.copy(contents, 0, memory.address(), contents.length);
    memories.add(memory);
    return memory;
  }

  static byte[] contents(Memory memory) {
    byte[] bytes = new byte[(int) memory.length()];
    RawMemory.copy(memory.address(), bytes, 0, bytes.length);
    return bytes;
  }

  static ScatterList whole(Memory memory) {
    return new ScatterList(1).add(memory.address(), (int) memory.length(), 0);
  }

  static QueuePair start(QueuePair pair, QueuePairAddress peer) {
    pair.toReadyToReceive(peer);
    pair.toReadyToSend();
    return pair;
  }

  static QueuePairAddress address(int number, byte[] token) {
    return new QueuePairAddress(0, new byte[16], number, 0, 4096, LARGEST_SEND, token);
  }

  static Frame frame(int type, int pair, int immediate, byte[] payload) {
    return new Frame(type, pair, immediate, ByteBuffer.wrap(payload));
  }

  static byte[] header(int type, int pair, int length, int immediate) {
    ByteBuffer header = ByteBuffer.allocate(16).order(ByteOrder.LITTLE_ENDIAN);
    return header.putInt(type).putInt(pair).putInt(length).putInt(immediate).array();
  }

  static byte[] message(byte[] payload) {
    return join(header(MESSAGE, 0, payload.length, 0), payload);
  }

  static byte[] send(QueuePair to, int immediate, byte[] payload) {
    return join(header(SEND, to.address().number(), payload.length, immediate), payload);
  }

  static byte[] random(int length) {
    byte[] bytes = new byte[length];
    new SplittableRandom(length).nextBytes(bytes);
    return bytes;
  }

  static byte[] join(byte[]... parts) {
    ByteArrayOutputStream all = new ByteArrayOutputStream();
    Stream.of(parts).forEach(all::writeBytes);
    return all.toByteArray();
  }
}
