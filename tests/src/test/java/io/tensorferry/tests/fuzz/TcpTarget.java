package io.tensorferry.tests.fuzz;

import static io.tensorferry.tests.fuzz.TcpModel.MESSAGE;
import static io.tensorferry.tests.fuzz.TcpModel.RECEIVES;
import static io.tensorferry.tests.fuzz.TcpModel.RECEIVE_BYTES;
import static io.tensorferry.tests.fuzz.TcpModel.SEND;

import io.tensorferry.tests.verbs.TestLoop;
import io.tensorferry.verbs.internal.Bootstrap;
import io.tensorferry.verbs.internal.CompletionQueue;
import io.tensorferry.verbs.internal.Device;
import io.tensorferry.verbs.internal.Fabric;
import io.tensorferry.verbs.internal.FabricContext;
import io.tensorferry.verbs.internal.Poller;
import io.tensorferry.verbs.internal.QueuePair;
import io.tensorferry.verbs.internal.QueuePairSpec;
import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.WorkStatus;
import io.tensorferry.verbs.internal.io.IoSelector;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.RawMemory;
import io.tensorferry.verbs.internal.tcp.TcpProvider;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.SelectableChannel;
import java.nio.channels.SelectionKey;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Queue;

/**
 * A whole stream, sent over loopback to an accepting end, which must deliver what {@link TcpModel}
 * does. The first byte is not sent: it says whether there is a queue pair, and how to cut the
 * writes.
 */
final class TcpTarget implements Target, Poller {
  private static final byte[] PREAMBLE = {'T', 'F', 'E', 'R', 'R', 'Y', 1, 0};
  private static final int PIECES = 6;

  private final Queue<Runnable> tasks = new ArrayDeque<>();
  private final IoSelector selector = new IoSelector("fuzz", this);
  private final TcpProvider provider = new TcpProvider(1);
  private final Memory receives = Memory.allocate(RECEIVES * RECEIVE_BYTES);
  private final ServerSocketChannel listener =
      ServerSocketChannel.open().bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));

  private interface Condition {
    boolean holds() throws IOException;
  }

  TcpTarget() throws IOException {}

  @Override
  public List<byte[]> seeds() {
    return List.of(
        stream(20, MESSAGE, 5, MESSAGE, 0, SEND, 9),
        stream(7, SEND, 0, MESSAGE, 3, SEND, 40, SEND, 1),
        stream(255, SEND, 5000, MESSAGE, 1200, SEND, 2));
  }

  @Override
  public boolean accepts(byte[] input) throws IOException {
    if (input.length == 0) {
      return false;
    }
    SocketChannel socket = SocketChannel.open(listener.getLocalAddress());
    // A reset, so that a long run leaves no ports in TIME_WAIT.
    socket.setOption(StandardSocketOptions.SO_LINGER, 0);
    socket.setOption(StandardSocketOptions.TCP_NODELAY, true).configureBlocking(false);
    Run run = new Run(socket, provider.accepted(this, listener.accept()), input[0] & 0xff);
    try {
      return run.play(ByteBuffer.wrap(input, 1, input.length - 1).slice());
    } finally {
      run.close();
    }
  }

  @Override
  public void execute(Runnable task) {
    tasks.add(task);
  }

  @Override
  public SelectionKey register(SelectableChannel channel, int interest, Runnable onReady)
      throws ClosedChannelException {
    return selector.register(channel, interest, onReady);
  }

  @Override
  public Watch watch(int fd, Runnable onReadable) {
    return selector.watch(fd, onReadable);
  }

  @Override
  public void close() throws IOException {
    selector.close();
    provider.close();
    listener.close();
  }

  private static byte[] stream(int choices, int... typesAndLengths) {
    ByteBuffer out = ByteBuffer.allocate(8192).order(ByteOrder.LITTLE_ENDIAN);
    out.put((byte) choices).put(PREAMBLE);
    for (int i = 0; i < typesAndLengths.length; i += 2) {
      out.putInt(typesAndLengths[i]).putInt(1).putInt(typesAndLengths[i + 1]).putInt(i);
      for (int n = 0; n < typesAndLengths[i + 1]; n++) {
        out.put((byte) (n % 251));
      }
    }
    return Arrays.copyOf(out.array(), out.position());
  }

  private final class Run implements Bootstrap.Receiver {
    private final SocketChannel socket;
    private final Bootstrap bootstrap;
    private final int choices;
    private final List<ByteBuffer> messages = new ArrayList<>();
    private final List<TcpModel.Delivery> sends = new ArrayList<>();
    private Fabric fabric;
    private CompletionQueue queue;
    private boolean ended;
    private boolean malformed;

    Run(SocketChannel socket, Bootstrap bootstrap, int choices) {
      this.socket = socket;
      this.bootstrap = bootstrap;
      this.choices = choices;
      bootstrap.receiveWith(this);
    }

    boolean play(ByteBuffer stream) throws IOException {
      if (stream.remaining() < PREAMBLE.length
          || !stream.slice(0, PREAMBLE.length).equals(ByteBuffer.wrap(PREAMBLE))) {
        write(stream);
        hangUp();
        Fuzzing.require(messages.isEmpty(), "nothing passes a bad preamble");
        return false;
      }
      write(stream.slice(0, PREAMBLE.length));
      ByteBuffer answer = ByteBuffer.allocate(PREAMBLE.length);
      await(() -> socket.read(answer) < 0 || !answer.hasRemaining());
      TcpModel model =
          new TcpModel(stream.position(PREAMBLE.length), choices % 2 == 1 ? openPair() : null);
      write(stream);
      await(
          () ->
              messages.size() >= model.messages.size()
                  && sends.size() >= model.sends.size()
                  && (ended || !model.malformed));
      hangUp();
      Fuzzing.require(malformed == model.malformed, "only a malformed stream is called so");
      Fuzzing.require(messages.equals(model.messages), "the messages are those sent");
      Fuzzing.require(sends.equals(model.sends), "the sends are those sent");
      return !malformed;
    }

    void close() throws IOException {
      socket.close();
      queue = null;
      if (fabric != null) {
        fabric.close();
      }
      bootstrap.close();
      step();
    }

    @Override
    public void onMessage(byte[] message) {
      Fuzzing.require(!ended, "no message follows the end");
      messages.add(ByteBuffer.wrap(message));
    }

    @Override
    public void onEnd(String cause, boolean isMalformed) {
      Fuzzing.require(!ended, "a connection ends once");
      ended = true;
      malformed = isMalformed;
    }

    private int openPair() {
      fabric = provider.open(new FabricContext(TcpTarget.this, bootstrap, () -> {}));
      Device device = fabric.devices().get(0);
      queue = device.createCompletionQueue(2 * RECEIVES);
      QueuePair pair = device.createQueuePair(queue, new QueuePairSpec(0, true, 1, RECEIVES, 2));
      pair.toInit();
      pair.toReadyToReceive(pair.address());
      pair.toReadyToSend();
      for (int i = 0; i < RECEIVES; i++) {
        long start = receives.address() + (long) i * RECEIVE_BYTES;
        pair.postReceive(
            start, new ScatterList(2).add(start, 30, 0).add(start + 30, RECEIVE_BYTES - 30, 0));
      }
      return pair.address().number();
    }

    private void write(ByteBuffer bytes) throws IOException {
      int end = bytes.limit();
      for (int piece = 1; bytes.position() < end && !ended; piece++) {
        bytes.limit(piece < PIECES ? Math.min(end, bytes.position() + 1 + choices / 2) : end);
        try {
          socket.write(bytes);
        } catch (IOException hasHungUp) {
          return;
        }
        step();
      }
    }

    private void hangUp() throws IOException {
      socket.close();
      await(() -> ended);
      step();
    }

    private void await(Condition condition) throws IOException {
      long deadlineNs = System.nanoTime() + TestLoop.PATIENCE.toNanos();
      while (!condition.holds()) {
        Fuzzing.require(System.nanoTime() - deadlineNs < 0, "the reader does not hang");
        step();
      }
    }

    private void step() throws IOException {
      selector.select(0);
      while (!tasks.isEmpty()) {
        tasks.remove().run();
      }
      if (queue != null) {
        queue.poll(
            (address, status, length, immediate) -> {
              if (status == WorkStatus.SUCCESS) {
                byte[] payload = new byte[length];
                RawMemory.copy(address, payload, 0, length);
                sends.add(new TcpModel.Delivery(immediate, ByteBuffer.wrap(payload)));
              }
            });
      }
    }
  }
}
