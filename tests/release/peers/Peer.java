import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.direct.BlockingChannel;
import io.tensorferry.actors.direct.BlockingListener;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.nio.IntBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.TimeoutException;

/**
 * One end of the conversation that {@code peer.py} also holds: the dialler sends every message and
 * a request, and then the listener does. Each end checks every value.
 *
 * <p>With no argument it listens, on one port without a secret and on one with. Otherwise it dials
 * each argument, which is {@code PROVIDER,ENDPOINT,ENDPOINT_WITH_SECRET}.
 */
public final class Peer {
  /** The lengths of each message's tensors: from none, over one frame, to many chunks. */
  private static final int[][] MESSAGES = {
    {}, {0}, {1}, {25}, {1024, 0, 3}, {16_385}, {75_000, 25, 1 << 18}, {(6 << 20) + 1}, {2}
  };

  private static final int[] REQUEST = {300};

  /** The listener's last message, which tells the dialler that all its checks have held. */
  private static final int[] VERDICT = {7};

  private static final int DIALLER = 1000;
  private static final int LISTENER = 2000;
  private static final Duration PATIENCE = Duration.ofMinutes(2);

  private final BlockingTensorferry ferry = BlockingTensorferry.create();
  private final List<ChannelSettings> settings =
      List.of(ferry.settings(), ferry.settings().withSecret("known to every peer of this test"));

  private Peer() {}

  public static void main(String[] arguments) throws Exception {
    Peer peer = new Peer();
    if (arguments.length == 0) {
      peer.listen();
    }
    for (String target : arguments) {
      peer.dial(target.split(",", -1));
    }
    peer.ferry.close();
  }

  private void listen() throws IOException, InterruptedException, TimeoutException {
    Endpoint any = Endpoint.parse("127.0.0.1:0");
    List<BlockingListener> listeners =
        List.of(ferry.listen(any, settings.get(0)), ferry.listen(any, settings.get(1)));
    System.out.println(
        "listening on " + listeners.get(0).endpoint() + "," + listeners.get(1).endpoint());
    for (int turn = 0; ; turn++) {
      try (BlockingChannel channel = listeners.get(turn % 2).accept()) {
        receiveAll(channel, DIALLER);
        sendAll(channel, LISTENER);
        channel.send(message(LISTENER, VERDICT));
      }
    }
  }

  private void dial(String[] target) throws IOException, InterruptedException, TimeoutException {
    for (int turn = 0; turn < 2; turn++) {
      Endpoint endpoint = Endpoint.parse(target[1 + turn]);
      try (BlockingChannel channel =
          ferry.connect(endpoint, settings.get(turn).withProvider(target[0]))) {
        sendAll(channel, DIALLER);
        receiveAll(channel, LISTENER);
        check(channel.receive(PATIENCE).orElseThrow(), LISTENER, VERDICT);
        require(channel.receive(PATIENCE).isEmpty(), "one message too many");
        System.out.println("checked " + endpoint + " over " + channel.info().provider());
      }
    }
  }

  private void sendAll(BlockingChannel channel, int seed)
      throws IOException, InterruptedException, TimeoutException {
    for (int i = 0; i < MESSAGES.length; i++) {
      channel.send(message(seed + i, MESSAGES[i]));
    }
    check(channel.ask(message(seed, REQUEST), PATIENCE), seed + 1, REQUEST);
  }

  private void receiveAll(BlockingChannel channel, int seed)
      throws IOException, InterruptedException, TimeoutException {
    for (int i = 0; i < MESSAGES.length; i++) {
      check(channel.receive(PATIENCE).orElseThrow(), seed + i, MESSAGES[i]);
    }
    TensorMessage request = channel.receive(PATIENCE).orElseThrow();
    TensorMessage reply = Requests.reply(request, message(seed + 1, REQUEST));
    check(request, seed, REQUEST);
    channel.send(reply);
  }

  private TensorMessage message(int seed, int[] lengths) {
    TensorMessage.Builder message = TensorMessage.builder().metadata("seed", "\u2116" + seed);
    for (int i = 0; i < lengths.length; i++) {
      message.add("t" + i, ferry.pool().copyOf(values(seed + i, lengths[i]), lengths[i]));
    }
    return message.build();
  }

  private static void check(TensorMessage message, int seed, int[] lengths) {
    try (message) {
      require(
          ("\u2116" + seed).equals(message.metadata().get("seed"))
              && message.tensors().size() == lengths.length,
          "message " + seed + " arrived as " + message);
      for (int i = 0; i < lengths.length; i++) {
        Tensor tensor = message.tensor("t" + i);
        require(
            tensor.dtype() == DType.I32
                && Arrays.equals(tensor.shape(), new long[] {lengths[i]})
                && tensor.ints().equals(IntBuffer.wrap(values(seed + i, lengths[i]))),
            "tensor " + i + " of message " + seed + " is wrong");
      }
    }
  }

  /** No two are equal, so a chunk in the wrong place shows. */
  private static int[] values(int seed, int length) {
    int[] values = new int[length];
    Arrays.setAll(values, i -> i * 1_000_003 + seed);
    return values;
  }

  private static void require(boolean condition, String otherwise) {
    if (!condition) {
      throw new IllegalStateException(otherwise);
    }
  }
}
