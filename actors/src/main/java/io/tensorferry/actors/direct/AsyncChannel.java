package io.tensorferry.actors.direct;

import static java.util.Objects.requireNonNull;

import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.Asker;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.Post;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.actors.Send;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.direct.ChannelHandler.Pending;
import io.tensorferry.actors.internal.akka.Asks;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * A {@link Channel} that answers with stages. Whoever opens it {@linkplain #close closes} it, also
 * after it has failed or the peer has closed it. Safe on any thread; no method blocks.
 *
 * <p>Stages complete on the actor system's default dispatcher or in a thread that calls this
 * object, and never on an event loop. A callback that blocks holds up this channel's other stages.
 * Give such a callback, and one that calls {@link #receive} in a loop, to an {@code Async} method.
 *
 * <p>Every stage completes. An actor system that terminates closes its channels first; if its
 * coordinated shutdown is turned off, stages may fail with {@link IllegalStateException} instead.
 * Bad arguments fail in the caller's thread, and the caller still owns what it passed.
 */
public final class AsyncChannel {
  private final ActorSystem<?> system;
  private final ActorRef<Channel.Command> channel;
  private final ChannelHandler handler;
  private final ChannelInfo info;

  private AsyncChannel(
      ActorSystem<?> system,
      ActorRef<Channel.Command> channel,
      ChannelHandler handler,
      ChannelInfo info) {
    this.system = system;
    this.channel = channel;
    this.handler = handler;
    this.info = info;
  }

  /** Connects with the default settings. */
  public static CompletableFuture<AsyncChannel> connect(ActorSystem<?> system, Endpoint endpoint) {
    return connect(system, endpoint, Tensorferry.get(system).settings());
  }

  /**
   * Connects to a listener. The result is an established channel, or a {@link
   * ChannelClosedException}. Cancelling it gives up the attempt.
   *
   * @throws IllegalStateException if the actor system has terminated
   */
  public static CompletableFuture<AsyncChannel> connect(
      ActorSystem<?> system, Endpoint endpoint, ChannelSettings settings) {
    return open(system, events -> Tensorferry.get(system).connect(endpoint, events, settings));
  }

  /**
   * With the default settings. See {@link #keepConnected(ActorSystem, Endpoint, ChannelSettings)}.
   */
  public static CompletableFuture<AsyncChannel> keepConnected(
      ActorSystem<?> system, Endpoint endpoint) {
    return keepConnected(system, endpoint, Tensorferry.get(system).settings());
  }

  /**
   * Opens a channel that dials again whenever its connection ends, as {@link
   * Tensorferry#keepConnected} does. The result waits for the first connection, however long that
   * takes, unless the listener refuses this end for good: that is a {@link ChannelClosedException}.
   * Cancelling it gives up. After a transfer has failed with a connection, {@link #resume} the
   * channel.
   *
   * @throws IllegalStateException if the actor system has terminated
   */
  public static CompletableFuture<AsyncChannel> keepConnected(
      ActorSystem<?> system, Endpoint endpoint, ChannelSettings settings) {
    return open(
        system, events -> Tensorferry.get(system).keepConnected(endpoint, events, settings));
  }

  static CompletableFuture<AsyncChannel> open(
      ActorSystem<?> system, Function<ActorRef<Channel.Event>, ActorRef<Channel.Command>> spawn) {
    ChannelHandler handler = new ChannelHandler(system);
    ActorRef<Channel.Command> channel;
    try {
      channel = spawn.apply(handler.self.narrow());
    } catch (RuntimeException e) {
      handler.self.tell(Bridge.Stop.INSTANCE);
      throw e;
    }
    CompletableFuture<AsyncChannel> opened = new CompletableFuture<>();
    var unusedResult =
        handler.established.whenComplete(
            (info, failure) -> {
              if (failure != null) {
                opened.completeExceptionally(failure);
              } else {
                AsyncChannel established = new AsyncChannel(system, channel, handler, info);
                if (!opened.complete(established)) {
                  established.abandon();
                }
              }
            });
    var unusedCancellation =
        opened.whenComplete(
            (established, failure) -> {
              if (failure != null) {
                channel.tell(Channel.close(Duration.ZERO));
              }
            });
    return opened;
  }

  /** The peer and the provider, as they were when the channel was first established. */
  public ChannelInfo info() {
    return info;
  }

  /** The channel as it is now, or as it was when it ended. See {@link Channel#inspect}. */
  public CompletionStage<ChannelInfo> inspect() {
    return Bridge.ask(system, ChannelInfo.class, replyTo -> channel.tell(Channel.inspect(replyTo)))
        .minimalCompletionStage();
  }

  /** Gives a message away, as {@link Channel#send} does. */
  public Transfer<Outcome> send(TensorMessage message) {
    return send(message, send -> {});
  }

  /** Gives a message away, with options such as {@code send -> send.within(deadline)}. */
  public Transfer<Outcome> send(TensorMessage message, Consumer<Send> options) {
    Transfer<Outcome> transfer = begin(message, true, options);
    message.close();
    return transfer;
  }

  /**
   * Lends a message, as {@link Channel#lend} does. The caller still owns it, but must not write to
   * its memory until the result is complete.
   */
  public Transfer<Outcome> lend(TensorMessage message) {
    return lend(message, send -> {});
  }

  /** Lends a message, with options such as {@code Send::confirmDelivery}. */
  public Transfer<Outcome> lend(TensorMessage message, Consumer<Send> options) {
    return begin(message, false, options);
  }

  /**
   * Gives a request away, as {@link Asker#ask(ActorRef, TensorMessage, Duration)} does. The reply
   * is the result, and does not go to {@link #receive}.
   */
  public CompletableFuture<TensorMessage> ask(TensorMessage request, Duration timeout) {
    return ask(request, timeout, Asks.Memory.GIVEN, false).reply();
  }

  Asks.Ask ask(TensorMessage request, Duration timeout, Asks.Memory memory, boolean blocking) {
    return handler.requests.ask(channel, handler.self, request, timeout, memory, blocking);
  }

  /** Lends a request, as {@link Asker#askLending} does. */
  public CompletableFuture<TensorMessage> askLending(TensorMessage request, Duration timeout) {
    return ask(request, timeout, Asks.Memory.LENT, false).reply();
  }

  /** Accepts sends again after one found the queue full. See {@link Channel#resume}. */
  public void resume() {
    channel.tell(Channel.resume());
  }

  /**
   * The next message, which the caller then owns. Messages wait here under the channel's budget, so
   * a receiver that stops asking stops the sender. A request that is {@linkplain
   * io.tensorferry.actors.Requests#isCancelled cancelled} while it waits is dropped.
   *
   * <p>What arrived before the channel ended is still received. After that the result is empty if
   * one end closed the channel, and a {@link ChannelClosedException} if it failed.
   *
   * <p>Cancelling this very future, or its {@code orTimeout}, leaves the message for the next call.
   * If {@code cancel} returns false, the future has the message.
   */
  public CompletableFuture<Optional<TensorMessage>> receive() {
    return handler.messages.take();
  }

  /**
   * Gives buffers to a channel in {@link ReceiveMode#POSTED}, as {@link Channel#post} does. The
   * message that fills them is the result, and does not go to {@link #receive}. If none does, they
   * are closed: post a slice or a {@link Tensor#share} of memory that you want to keep.
   */
  public Transfer<TensorMessage> post(TensorMessage buffers) {
    Pending transfer = handler.new Pending();
    AtomicReference<Channel.Command> cancel = new AtomicReference<>();
    Runnable start =
        () -> {
          Post post = Channel.post(buffers, transfer);
          cancel.set(Channel.cancel(post));
          channel.tell(post);
        };
    if (!handler.begin(transfer, start)) {
      buffers.close();
    }
    return new Transfer<>(transfer.received, () -> tellIfSet(cancel.get()));
  }

  /**
   * The next offer of a channel in {@link ReceiveMode#OFFERS}. It ends and is cancelled like {@link
   * #receive}. Answer with {@link #accept}, with {@link Channel.Offer#decline}, or with {@link
   * Channel.Offer#acceptIntoPool}, after which the message goes to {@link #receive}.
   */
  public CompletableFuture<Optional<Channel.Offer>> nextOffer() {
    return handler.offers.take();
  }

  /**
   * Answers an offer with memory, as {@link Channel.Offer#accept} does. The result is as for {@link
   * #post}.
   *
   * @throws IllegalArgumentException if the memory does not fit, or the offer is another channel's
   */
  public Transfer<TensorMessage> accept(Channel.Offer offer, TensorMessage memory) {
    if (!offer.channel().equals(channel)) {
      throw new IllegalArgumentException(offer + " came from another channel: accept it there");
    }
    Pending transfer = handler.new Pending();
    if (!handler.begin(transfer, () -> offer.accept(memory, transfer))) {
      memory.close();
    }
    return new Transfer<>(transfer.received, offer::cancel);
  }

  /**
   * Closes every message that nobody has received, and then the channel, as {@link Channel#close()}
   * does. The result is a {@link ChannelClosedException} if a send was not {@linkplain
   * Channel.Closed#undelivered delivered}.
   */
  public CompletionStage<Void> close() {
    return close(Channel.close());
  }

  /** Like {@link #close()}, with a deadline of its own. */
  public CompletionStage<Void> close(Duration deadline) {
    return close(Channel.close(deadline));
  }

  /**
   * Like {@link #close()}, for work that has failed: the peer sees a failure. See {@link
   * Channel#abort}.
   */
  public CompletionStage<Void> abort(String reason) {
    return close(Channel.abort(reason));
  }

  /** Completes when the channel has ended, for whatever reason. */
  public CompletionStage<Channel.Closed> whenClosed() {
    return handler.closed.minimalCompletionStage();
  }

  @Override
  public String toString() {
    return "AsyncChannel(" + info.peer() + ")";
  }

  /** Closes at once, for a caller that will not wait. */
  void abandon() {
    var unused = close(Duration.ZERO);
  }

  private CompletionStage<Void> close(Channel.Command close) {
    channel.tell(close);
    handler.messages.close();
    handler.offers.close();
    return whenClosed()
        .thenAccept(
            closed -> {
              if (closed.undelivered() > 0) {
                throw new CompletionException(
                    new ChannelClosedException(closed.reason(), closed.undelivered()));
              }
            });
  }

  private Transfer<Outcome> begin(TensorMessage message, boolean given, Consumer<Send> options) {
    requireNonNull(message, "message");
    Pending transfer = handler.new Pending();
    AtomicReference<Channel.Command> cancel = new AtomicReference<>();
    handler.begin(
        transfer,
        () -> {
          Send send = Channel.lend(message, handler.self, transfer);
          cancel.set(Channel.cancel(send));
          try {
            options.accept(send);
          } catch (Throwable e) { // Scala and Kotlin throw checked exceptions too.
            // Only the channel can release what the command holds, so it goes there cancelled.
            channel.tell(Channel.cancel(send));
            channel.tell(send.answerTo(handler.self, "abandoned"));
            throw e;
          }
          if (given) {
            // Before the channel looks, or it would find this handle open and copy the message.
            message.close();
          }
          channel.tell(send.answerTo(handler.self, transfer));
        });
    return new Transfer<>(transfer.sent, () -> tellIfSet(cancel.get()));
  }

  private void tellIfSet(Channel.@Nullable Command command) {
    if (command != null) {
      channel.tell(command);
    }
  }
}
