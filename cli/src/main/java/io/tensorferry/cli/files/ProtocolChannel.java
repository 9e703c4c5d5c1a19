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
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.tensors.TensorMessage;
import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.List;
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
  private static final long MAX_OPEN_BYTES = 8 << 20;
  private static final long LEAST_BYTES_PER_SEND = 128 << 10;
  private static final int PACKED_CHARS = 16 << 10;
  private static final int PACKED_BYTES = 256 << 10;
  private static final Duration CLOSE_DEADLINE = Duration.ofSeconds(5);

  private final BlockingQueue<Channel.Event> events = new LinkedBlockingQueue<>();
  private final ActorRef<Channel.Event> handler;
  private final ActorRef<Channel.Command> channel;
  private final CommandRuntime runtime;
  private final String peerRole;
  private final Queue<Long> openSends = new ArrayDeque<>();
  private final StringBuilder unsent = new StringBuilder();
  private final ByteArrayOutputStream unsentBytes = new ByteArrayOutputStream();
  private ByteBuffer unreadBytes = ByteBuffer.allocate(0);
  private PackedMessages unread = new PackedMessages("");
  private long openBytes;
  private boolean packs;
  private String devicePath = "";
  private String refusal = "";
  private boolean closed;

  /** A message with its bytes on the host, which are valid until the close. No buffer is empty. */
  record Data(Map<String, String> fields, List<ByteBuffer> bytes, @Nullable TensorMessage owner)
      implements AutoCloseable {
    long size() {
      long size = 0;
      for (ByteBuffer part : bytes) {
        size += part.remaining();
      }
      return size;
    }

    @Override
    public void close() {
      if (owner != null) {
        owner.close();
      }
    }
  }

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

  /** For a peer that takes {@code packed} messages. One that has sent any does. */
  void startPacking() {
    packs = true;
  }

  boolean packs() {
    return packs;
  }

  /** Like {@link #tell}, for a {@code data} message. Only if this {@link #packs}. */
  void tellData(long offset, byte[] bytes) throws InterruptedException {
    unsentBytes.writeBytes(bytes);
    tell(
        FileProtocol.DATA,
        "offset",
        Long.toString(offset),
        "length",
        Integer.toString(bytes.length));
  }

  /** Sends a message without tensors, at the latest with the next send, receive or flush. */
  void tell(String type, String... keysAndValues) throws InterruptedException {
    if (packs) {
      PackedMessages.append(unsent, type, keysAndValues);
      if (unsent.length() >= PACKED_CHARS || unsentBytes.size() >= PACKED_BYTES) {
        flush();
      }
    } else {
      TensorMessage.Builder message = FileProtocol.message(type);
      for (int i = 0; i < keysAndValues.length; i += 2) {
        message.metadata(keysAndValues[i], keysAndValues[i + 1]);
      }
      send(message.build());
    }
  }

  void flush() throws InterruptedException {
    if (!unsent.isEmpty()) {
      TensorMessage.Builder packed =
          FileProtocol.message(FileProtocol.PACKED).metadata("messages", unsent.toString());
      if (unsentBytes.size() > 0) {
        packed.add("bytes", runtime.ferry().pool().copyOf(unsentBytes.toByteArray()));
      }
      unsent.setLength(0);
      unsentBytes.reset();
      send(packed.build());
    }
  }

  /** Gives a message away, once few enough earlier ones still hold memory. */
  void send(TensorMessage message) throws InterruptedException {
    try (message) {
      flush();
      while (openBytes >= MAX_OPEN_BYTES) {
        TensorMessage early = handle(events.take());
        if (early != null) {
          early.close();
          throw FileProtocol.violation("the " + peerRole + " spoke out of turn");
        }
      }
      long bytes = Math.max(message.byteSize(), LEAST_BYTES_PER_SEND);
      openSends.add(bytes);
      openBytes += bytes;
      channel.tell(Channel.send(message).answerTo(handler, this));
    }
  }

  /** Waits for the next message, which must be of that type, and returns its metadata. */
  Map<String, String> expect(String type) throws InterruptedException {
    Map<String, String> fields = receiveFields();
    FileProtocol.expect(fields, type);
    return fields;
  }

  /** Waits for the next message, and returns its metadata. */
  Map<String, String> receiveFields() throws InterruptedException {
    try (TensorMessage message = awaitMessage()) {
      return message == null ? unread.next() : message.metadata();
    }
  }

  /** How the channel has carried a GPU's bytes, for people. Null unless that is news. */
  @Nullable String newDevicePath() {
    String before = devicePath;
    devicePath =
        Devices.paths(runtime.system(), channel).join().stream()
            .map(Devices::describe)
            .collect(Collectors.joining("; "));
    return devicePath.equals(before) ? null : devicePath;
  }

  /** Waits for the next message, which the caller closes. */
  Data receiveData() throws InterruptedException {
    TensorMessage message = awaitMessage();
    if (message != null) {
      return onHost(message);
    }
    Map<String, String> fields = unread.next();
    long length = fields.containsKey("length") ? FileProtocol.number(fields, "length") : 0;
    if (length > unreadBytes.remaining()) {
      throw FileProtocol.violation("a packed message is cut short");
    }
    ByteBuffer bytes = unreadBytes.slice().limit((int) length);
    unreadBytes.position(unreadBytes.position() + (int) length);
    return new Data(fields, length > 0 ? List.of(bytes) : List.of(), null);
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

  /** Null if the next message is a packed one, which {@link #unread} then has. */
  private @Nullable TensorMessage awaitMessage() throws InterruptedException {
    flush();
    while (!unread.hasNext()) {
      TensorMessage message = handle(events.take());
      if (message != null) {
        Map<String, String> fields = message.metadata();
        if (!FileProtocol.PACKED.equals(fields.get(FileProtocol.TYPE))) {
          return message;
        }
        try (Data packed = onHost(message)) {
          unreadBytes = ByteBuffer.allocate((int) packed.size());
          for (ByteBuffer part : packed.bytes()) {
            unreadBytes.put(part);
          }
          unreadBytes.flip();
        }
        unread = new PackedMessages(FileProtocol.text(fields, "messages"));
        startPacking();
      }
    }
    return null;
  }

  private Data onHost(TensorMessage received) {
    if (received.byteSize() > FileProtocol.MAX_MESSAGE_BYTES) {
      received.close();
      throw FileProtocol.violation("a message is larger than 16 MiB");
    }
    TensorMessage message = Devices.move(received, runtime.ferry().pool(), TensorDevice.host());
    return new Data(
        message.metadata(),
        message.tensors().values().stream()
            .filter(tensor -> tensor.byteSize() > 0)
            .map(Tensor::bytes)
            .toList(),
        message);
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
        openBytes -= openSends.remove();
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
