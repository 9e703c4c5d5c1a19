package io.tensorferry.cli.files;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.cli.support.CommandRuntime;
import io.tensorferry.cli.support.Devices;
import io.tensorferry.cli.support.Failure;
import io.tensorferry.cli.support.Terminal;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * A channel for one thread that may block, as file I/O does. The channel's events wait in a queue,
 * which its byte budget bounds. Whatever ends the channel early is thrown as a {@link Failure}.
 */
final class ProtocolChannel implements AutoCloseable {
  private static final int MAX_OPEN_SENDS = 4;
  private static final Duration CLOSE_DEADLINE = Duration.ofSeconds(5);

  private final BlockingQueue<Channel.Event> events = new LinkedBlockingQueue<>();
  private final ActorRef<Channel.Event> handler;
  private final ActorRef<Channel.Command> channel;
  private final CommandRuntime runtime;
  private final String peerRole;
  private int openSends;
  private String refusal = "";
  private boolean closed;

  /** {@code open} makes the channel for a handler. {@code peerRole} names the peer in errors. */
  ProtocolChannel(
      CommandRuntime runtime,
      String peerRole,
      Function<ActorRef<Channel.Event>, ActorRef<Channel.Command>> open) {
    this.runtime = runtime;
    this.peerRole = peerRole;
    handler = runtime.spawn(forwardTo(events));
    channel = open.apply(handler);
  }

  /** Waits for the end of the handshake, and shows {@code onState} each state on the way. */
  void awaitEstablished(Consumer<ChannelInfo> onState) throws InterruptedException {
    Channel.Event event;
    do {
      event = events.take();
      if (event instanceof Channel.StateChanged change) {
        onState.accept(change.info());
      }
      handle(event);
    } while (!(event instanceof Channel.Established));
  }

  /** Gives a message away, once few enough earlier ones still hold memory. */
  void send(TensorMessage message) throws InterruptedException {
    try (message) {
      while (openSends >= MAX_OPEN_SENDS) {
        TensorMessage early = handle(events.take());
        if (early != null) {
          early.close();
          throw FileProtocol.violation("the " + peerRole + " spoke out of turn");
        }
      }
      openSends++;
      channel.tell(Channel.send(message).answerTo(handler, this));
    }
  }

  /** Waits for the next message, which the caller closes. */
  TensorMessage receive() throws InterruptedException {
    TensorMessage message = null;
    while (message == null) {
      message = handle(events.take());
    }
    return message;
  }

  /** Waits for the next message, which must be of that type, and returns its metadata. */
  Map<String, String> expect(String type) throws InterruptedException {
    Map<String, String> fields = receiveFields();
    FileProtocol.expect(fields, type);
    return fields;
  }

  /** Waits for the next message, and returns its metadata. */
  Map<String, String> receiveFields() throws InterruptedException {
    try (TensorMessage message = receive()) {
      return message.metadata();
    }
  }

  /** How the channel has carried a GPU's bytes, for people. Empty if it has carried none. */
  String devicePath() {
    return Devices.paths(runtime.system(), channel).join().stream()
        .map(Devices::describe)
        .collect(Collectors.joining("; "));
  }

  /** Like {@link #receive}, but first copies tensors that arrived on a GPU to the host. */
  TensorMessage receiveOnHost() throws InterruptedException {
    return Devices.move(receive(), runtime.ferry().pool(), TensorDevice.host());
  }

  /** Tells the peer why this end gives up, if it is still there, and ends the channel as failed. */
  void reportError(String reason) {
    TensorMessage error =
        FileProtocol.message(FileProtocol.ERROR)
            .metadata("reason", Terminal.printable(reason))
            .build();
    channel.tell(Channel.send(error));
    channel.tell(Channel.abort(reason));
  }

  /** Starts to close the channel, which ends any wait. On any thread. */
  void startClosing() {
    channel.tell(Channel.close(CLOSE_DEADLINE));
  }

  /** Returns once the channel has ended. */
  @Override
  public void close() {
    startClosing();
    try {
      while (!closed) {
        Channel.Event event = events.take();
        if (event instanceof Channel.Received received) {
          received.message().close();
        }
        closed = event instanceof Channel.Closed;
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  private @Nullable TensorMessage handle(Channel.Event event) {
    if (event instanceof Channel.Received received) {
      Map<String, String> fields = received.message().metadata();
      if (!FileProtocol.ERROR.equals(fields.get(FileProtocol.TYPE))) {
        return received.message();
      }
      received.message().close();
      throw new Failure("the " + peerRole + " failed: " + FileProtocol.text(fields, "reason"));
    }
    if (event instanceof Channel.Answer answer) {
      if (answer.succeeded()) {
        openSends--;
      } else if (refusal.isEmpty()) {
        // Not thrown yet: the peer's error or the channel's end may follow, and says more.
        refusal = "a message was not sent: " + answer.reason();
        channel.tell(Channel.abort(refusal));
      }
    } else if (event instanceof Channel.Closed end) {
      closed = true;
      boolean refused = end.reason().kind() == CloseReason.Kind.CLOSED && !refusal.isEmpty();
      throw new Failure(refused ? refusal : end.reason().message());
    }
    return null;
  }

  private static Behavior<Channel.Event> forwardTo(Queue<Channel.Event> events) {
    return Behaviors.receiveMessage(
        event -> {
          events.add(event);
          return event instanceof Channel.Closed ? Behaviors.stopped() : Behaviors.same();
        });
  }
}
