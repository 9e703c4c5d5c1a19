package io.tensorferry.tests.channel;

import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.typed.ActorRef;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Answer;
import io.tensorferry.actors.Channel.Closed;
import io.tensorferry.actors.Channel.Command;
import io.tensorferry.actors.Channel.Established;
import io.tensorferry.actors.Channel.Event;
import io.tensorferry.actors.Channel.Offer;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.Channel.Returned;
import io.tensorferry.actors.Channel.StateChanged;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.ChannelInfo.NicPair;
import io.tensorferry.actors.ChannelState;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.Send;
import io.tensorferry.tensors.Tensor;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The handler of one channel, and what a test does with that channel. */
final class End extends Inbox<Event> {
  private final Rig rig;
  private ActorRef<Command> channel;

  End(Rig rig) {
    super(rig);
    this.rig = rig;
  }

  @Override
  boolean cannotCome(Class<?> type) {
    return List.of(Established.class, Offer.class, Received.class).contains(type)
        && !all(Closed.class).isEmpty();
  }

  ActorRef<Command> channel() {
    if (channel == null) {
      channel = first(Event.class).channel();
    }
    return channel;
  }

  <C extends Command> C tell(C command) {
    channel().tell(command);
    return command;
  }

  /**
   * Gives a patterned message, whose seed is also the token of its answer, which awaits delivery.
   */
  Send send(int seed, long... sizes) {
    return tell(confirmed(seed, sizes));
  }

  /** Like {@link #send}, with a message that is never handed over. */
  Send sendInChunks(int seed, int bytes) {
    return tell(
        Channel.send(rig.messageInChunks(seed, bytes)).answerTo(ref(), seed).confirmDelivery());
  }

  /** Like {@link #send}, but leaves the telling to the caller. */
  Send confirmed(int seed, long... sizes) {
    return Channel.send(rig.message(seed, sizes)).answerTo(ref(), seed).confirmDelivery();
  }

  /** Takes the next message, checks it and closes it. */
  Received receive(int seed, long... sizes) {
    Received received = hold(seed, sizes);
    received.message().close();
    return received;
  }

  /** Takes the next message and checks it. */
  Received hold(int seed, long... sizes) {
    Received received = take(Received.class);
    assertThat(received.message().tensors().values().stream().mapToLong(Tensor::byteSize).toArray())
        .isEqualTo(sizes);
    Patterns.check(received.message(), seed);
    return received;
  }

  Answer expectAnswer(Object token, Outcome outcome) {
    Answer answer = take(Answer.class);
    assertThat(answer.token()).as("the token of %s", answer).isEqualTo(token);
    assertThat(answer.outcome()).as("%s", answer).isEqualTo(outcome);
    return answer;
  }

  /** The next answers, by token, for sends that may be answered in any order. */
  Map<Object, Outcome> outcomes(int count) {
    return Stream.generate(() -> take(Answer.class))
        .limit(count)
        .collect(Collectors.toMap(Answer::token, Answer::outcome));
  }

  Closed expectClosed(Kind kind) {
    Closed closed = first(Closed.class);
    assertThat(closed.reason().kind()).as("%s", closed).isEqualTo(kind);
    return closed;
  }

  /** Also waits until all that the channel reported before it answered can be taken. */
  ChannelInfo inspect() {
    Inbox<ChannelInfo> reply = new Inbox<>(rig);
    tell(Channel.inspect(reply.ref()));
    ChannelInfo info = reply.take(ChannelInfo.class);
    reply.stop();
    flush();
    return info;
  }

  /**
   * Runs {@code action} once a large message has begun to move. It watches from the channel's own
   * loop, so a transfer in {@link Rig#TINY_CHUNKS} cannot finish between the look and the action.
   */
  void onceMoving(java.util.function.ToLongFunction<NicPair> bytes, Runnable action) {
    ActorRef<Command> watched = channel();
    CompletableFuture<Void> watching = new CompletableFuture<>();
    ActorRef<ChannelInfo> watcher =
        rig.spawn(
            Behaviors.receive(
                (context, info) -> {
                  watching.complete(null);
                  if (info.state() != ChannelState.ESTABLISHED) {
                    return Behaviors.stopped();
                  } else if (info.pairs().stream().mapToLong(bytes).sum() > 0) {
                    action.run();
                    return Behaviors.stopped();
                  }
                  watched.tell(Channel.inspect(context.getSelf()));
                  return Behaviors.same();
                }),
            first(Established.class).loopProps());
    tell(Channel.inspect(watcher));
    Rig.await(watching);
  }

  /** Ends the channel, checks what every handler may rely on, and closes what it received. */
  void finish() {
    flush();
    if (!all(StateChanged.class).isEmpty()) {
      tell(Channel.close(Duration.ZERO));
      first(Closed.class);
      inspect();
      List<Event> events = all(Event.class);
      assertThat(all(Closed.class)).hasSize(1);
      assertThat(events.stream().map(Event::channel).distinct()).containsExactly(channel());
      assertThat(events.subList(events.indexOf(first(Closed.class)) + 1, events.size()))
          .allMatch(late -> late instanceof Answer || late instanceof Returned);
      assertThat(
              all(Answer.class).stream()
                  .map(Answer::token)
                  .filter(Objects::nonNull)
                  .collect(Collectors.toSet()))
          .as("one answer for each token")
          .hasSize(
              (int) all(Answer.class).stream().filter(answer -> answer.token() != null).count());
    }
    all(Received.class).forEach(received -> received.message().close());
    all(Returned.class).forEach(returned -> returned.memory().close());
    stop();
  }
}
