package io.tensorferry.tests.faults;

import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import io.tensorferry.tests.channel.Patterns;
import java.time.Duration;
import java.util.Arrays;
import java.util.HashSet;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.concurrent.CompletableFuture;

/** The handler of one channel. It follows a {@link Script}, and checks the data and the answers. */
final class Talker {
  static final int EXCHANGED = 4;

  private static final int IN_FLIGHT = 2;
  private static final int LARGEST_BITS = 22;

  enum Order {
    /** Closes once the messages that are on their way are back. */
    FINISH,
    /** Closes at once. */
    ABORT
  }

  /** Fails on wrong data or a wrong answer. */
  final CompletableFuture<Status> ended = new CompletableFuture<>();

  volatile Status status = new Status("", "", "", 0, 0, "");

  private final TensorPool pool;
  private final Script script;
  private final long seed;
  private final Set<Object> unanswered = new HashSet<>();
  private ActorRef<Object> self;
  private ActorRef<Channel.Command> channel;
  private ChannelInfo info;
  private CloseReason reason;
  private int toSend;
  private int sent;
  private int verified;

  Talker(TensorPool pool, Script script, long seed) {
    this.pool = pool;
    this.script = script;
    this.seed = seed;
    toSend = script == Script.STREAM ? Integer.MAX_VALUE : EXCHANGED;
  }

  Behavior<Object> behavior() {
    return Behaviors.receive(
        (context, message) -> {
          self = context.getSelf();
          try {
            handle(message);
            publish();
          } catch (AssertionError | RuntimeException e) {
            ended.completeExceptionally(e);
          }
          return ended.isDone() ? Behaviors.stopped() : Behaviors.same();
        });
  }

  private void handle(Object message) {
    if (message instanceof Channel.StateChanged changed) {
      info = changed.info();
      if (channel == null) {
        channel = changed.channel();
        begin();
      }
    } else if (message instanceof Channel.Received received) {
      onReceived(received.message());
    } else if (message instanceof Channel.Answer answer) {
      assertThat(unanswered.remove(answer.token())).as("%s is the first", answer).isTrue();
    } else if (message instanceof Channel.Closed closed) {
      assertThat(reason).as("an earlier Closed").isNull();
      reason = closed.reason();
    } else if (message == Order.FINISH) {
      toSend = sent;
    } else if (message == Order.ABORT && channel != null) {
      channel.tell(Channel.close(Duration.ZERO));
    } else if (message == Order.ABORT) {
      ended.complete(status);
    }
  }

  private void begin() {
    if (script == Script.SEND_AND_CLOSE) {
      send(patterned(0, 1 << LARGEST_BITS));
      channel.tell(Channel.close());
    } else if (script != Script.ECHO) {
      sendMore();
    }
  }

  private void onReceived(TensorMessage message) {
    if (script == Script.ECHO) {
      send(message);
      return;
    }
    try (message) {
      assertThat(message.tensors().values().stream().mapToLong(t -> t.byteSize()).toArray())
          .isEqualTo(sizes(verified));
      Patterns.check(message, seed + verified);
    }
    if (++verified == toSend) {
      channel.tell(Channel.close());
    }
    sendMore();
  }

  private void sendMore() {
    while (sent < toSend && sent - verified < IN_FLIGHT) {
      send(patterned(seed + sent, sizes(sent)));
    }
  }

  private void send(TensorMessage message) {
    unanswered.add(sent);
    channel.tell(Channel.send(message).answerTo(self, sent++));
  }

  /** Seed 0 takes the inline, pushed and chunked paths in turn. Others draw from 0 B to 4 MiB. */
  private long[] sizes(int number) {
    if (seed == 0) {
      return new long[][] {{100}, {300_000}, {3 << 20, 7, 70_000}, {0, 5000}}[number % EXCHANGED];
    }
    SplittableRandom random = new SplittableRandom(seed + number);
    long[] sizes = new long[random.nextInt(1, 4)];
    Arrays.setAll(sizes, i -> random.nextLong(1L << random.nextInt(LARGEST_BITS + 1)));
    return sizes;
  }

  private TensorMessage patterned(long pattern, long... sizes) {
    TensorMessage.Builder builder = TensorMessage.builder();
    for (int i = 0; i < sizes.length; i++) {
      builder.add("t" + i, pool.allocate(DType.U8, sizes[i]));
    }
    return Patterns.fill(builder.build(), pattern);
  }

  private void publish() {
    if (info == null) {
      return;
    }
    boolean over = reason != null && unanswered.isEmpty();
    status =
        new Status(
            (over ? reason.state() : info.state()).name(),
            info.provider(),
            over ? reason.kind().name() : "",
            verified,
            System.nanoTime(),
            info.skippedProviders() + (over ? " " + reason.message() : ""));
    if (over) {
      ended.complete(status);
    }
  }
}
