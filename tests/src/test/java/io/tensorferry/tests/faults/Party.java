package io.tensorferry.tests.faults;

import io.tensorferry.actors.ChannelState;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.tests.channel.PeerProcess;
import io.tensorferry.tests.channel.Rig;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Arrays;
import java.util.List;
import java.util.function.Predicate;
import java.util.stream.Collectors;

/** Drives a {@link Node}, alike in this JVM and in a child. For one thread. */
final class Party implements AutoCloseable {
  static final String FAILED = "failed: ";
  static final String LOOPBACK = "127.0.0.1";

  /** One of the two is null. */
  private final Node node;

  final PeerProcess process;

  private int names;

  private Party(Node node, PeerProcess process) {
    this.node = node;
    this.process = process;
  }

  static Party inThisJvm() {
    return inThisJvm("");
  }

  static Party inThisJvm(String config) {
    return new Party(new Node(config), null);
  }

  /** Starts a JVM through a command such as {@code unshare --net}, and does not wait for it. */
  static Party inChild(String... wrapper) throws IOException {
    return new Party(
        null,
        new PeerProcess(
            List.of(wrapper), Node.class, "-Xmx128m", "-XX:+UseSerialGC", "-XX:-UsePerfData"));
  }

  /** Joins channel settings, of which some may be empty. */
  static String settings(String... parts) {
    return Arrays.stream(parts).filter(part -> !part.isEmpty()).collect(Collectors.joining(", "));
  }

  /** Echoes on any number of channels. */
  Endpoint serve(String host, String settings) {
    return Endpoint.parse(ask("serve", newName(), host, settings));
  }

  /** Listens on loopback for one channel. */
  Side listen(Script script, String settings) {
    return listen(LOOPBACK, script, settings);
  }

  Side listen(String host, Script script, String settings) {
    String name = newName();
    return new Side(name, Endpoint.parse(ask("listen", name, host, settings, script, 0)));
  }

  Side dial(Endpoint endpoint, Script script, String settings) {
    return dial(endpoint, script, settings, 0);
  }

  Side dial(Endpoint endpoint, Script script, String settings, long seed) {
    String name = newName();
    ask("dial", name, endpoint, settings, script, seed);
    return new Side(name, endpoint);
  }

  Status exchangeWith(Party echo, String settings) {
    return dial(echo.listen(Script.ECHO, "").endpoint, Script.EXCHANGE, settings).awaitEnd();
  }

  void awaitEmptyPool() {
    Rig.awaitTrue(
        () -> "the pool still holds " + ask("pool", "") + " bytes",
        () -> ask("pool", "").equals("0"));
  }

  String ask(Object... words) {
    String line = Arrays.stream(words).map(String::valueOf).collect(Collectors.joining("\t"));
    try {
      String answer = node != null ? node.answer(line) : process.ask(line);
      if (answer.startsWith(FAILED)) {
        throw new AssertionError(line + " " + answer);
      }
      return answer;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Ends a child with SIGKILL. */
  @Override
  public void close() {
    if (node != null) {
      node.close();
    } else {
      process.close();
    }
  }

  private String newName() {
    return "side-" + ++names;
  }

  /** This party's end of one channel. */
  final class Side {
    final Endpoint endpoint;
    private final String name;

    private Side(String name, Endpoint endpoint) {
      this.name = name;
      this.endpoint = endpoint;
    }

    Status status() {
      return Status.parse(ask("status", name));
    }

    void await(Predicate<Status> condition) {
      Rig.awaitTrue(() -> "the channel is stuck at " + status(), () -> condition.test(status()));
    }

    void awaitState(ChannelState state) {
      await(status -> status.state().equals(state.name()));
    }

    /** Waits until the channel has ended and answered every send. Call it once. */
    Status awaitEnd() {
      return Status.parse(ask("await", name));
    }

    void order(Talker.Order order) {
      ask("order", name, order);
    }
  }
}
