package io.tensorferry.actors.testkit;

import static java.util.Objects.requireNonNull;

import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Behavior;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.ChannelState;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.actors.direct.AsyncListener;
import java.time.Duration;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;

/**
 * Two ends of a real channel inside one actor system, over a loopback port of their own. The client
 * dials and the server accepts; after that they are alike. Opening and closing wait, so do neither
 * in an actor. Opening throws {@link IllegalStateException}, with the reason, if the two cannot
 * connect.
 *
 * @param <T> an end: a channel actor, or an {@link AsyncChannel}
 */
public final class ChannelPair<T> implements AutoCloseable {
  private static final Endpoint ANY_PORT = Endpoint.parse("127.0.0.1:0");
  private static final Duration PATIENCE = Duration.ofMinutes(2);

  private final AsyncListener listener;
  private final T client;
  private final T server;
  private final Function<T, CompletionStage<?>> end;

  private ChannelPair(
      AsyncListener listener, T client, T server, Function<T, CompletionStage<?>> end) {
    this.listener = listener;
    this.client = client;
    this.server = server;
    this.end = end;
  }

  /** Two established channel actors with the default settings, which report to these handlers. */
  public static ChannelPair<ActorRef<Channel.Command>> open(
      ActorSystem<?> system,
      ActorRef<Channel.Event> clientHandler,
      ActorRef<Channel.Event> serverHandler) {
    ChannelSettings settings = Tensorferry.get(system).settings();
    return open(system, clientHandler, settings, serverHandler, settings);
  }

  /** Two established channel actors, each with its handler and settings. */
  public static ChannelPair<ActorRef<Channel.Command>> open(
      ActorSystem<?> system,
      ActorRef<Channel.Event> clientHandler,
      ChannelSettings clientSettings,
      ActorRef<Channel.Event> serverHandler,
      ChannelSettings serverSettings) {
    requireNonNull(serverHandler, "serverHandler");
    AsyncListener listener = join(AsyncListener.listen(system, ANY_PORT, serverSettings));
    try {
      CompletableFuture<Optional<ConnectionRequest>> request = listener.nextRequest();
      ActorRef<Channel.Command> client =
          Tensorferry.get(system).connect(listener.endpoint(), clientHandler, clientSettings);
      if (!Patience.await(
              PATIENCE, () -> request.isDone() || state(system, client) == ChannelState.CLOSING)
          || !request.isDone()) {
        throw notConnected(system, client);
      }
      ActorRef<Channel.Command> server = join(request).orElseThrow().accept(serverHandler);
      awaitHandshake(system, client);
      awaitHandshake(system, server);
      return new ChannelPair<>(listener, client, server, channel -> end(system, channel));
    } catch (RuntimeException e) {
      listener.close();
      throw e;
    }
  }

  /** Two established {@link AsyncChannel}s with the default settings. */
  public static ChannelPair<AsyncChannel> openAsync(ActorSystem<?> system) {
    ChannelSettings settings = Tensorferry.get(system).settings();
    return openAsync(system, settings, settings);
  }

  /** Two established {@link AsyncChannel}s, each with its settings. */
  public static ChannelPair<AsyncChannel> openAsync(
      ActorSystem<?> system, ChannelSettings clientSettings, ChannelSettings serverSettings) {
    AsyncListener listener = join(AsyncListener.listen(system, ANY_PORT, serverSettings));
    try {
      CompletableFuture<AsyncChannel> server =
          listener.nextRequest().thenCompose(request -> listener.accept(request.orElseThrow()));
      AsyncChannel client = join(AsyncChannel.connect(system, listener.endpoint(), clientSettings));
      return new ChannelPair<>(
          listener,
          client,
          join(server),
          channel -> channel.close(Duration.ZERO).exceptionally(undelivered -> null));
    } catch (RuntimeException e) {
      listener.close();
      throw e;
    }
  }

  /** The end that dialled. */
  public T client() {
    return client;
  }

  /** The end that accepted. */
  public T server() {
    return server;
  }

  /**
   * Ends both channels without waiting for what is under way, and returns when they hold no memory.
   * It does not check how they ended. To test an orderly close, close an end yourself first.
   */
  @Override
  public void close() {
    listener.close();
    CompletionStage<?> clientEnded = end.apply(client);
    join(end.apply(server));
    join(clientEnded);
    join(listener.whenClosed());
  }

  private static void awaitHandshake(ActorSystem<?> system, ActorRef<Channel.Command> channel) {
    // A handler may close its channel at once. Only one that was established has pairs.
    Patience.await(PATIENCE, () -> state(system, channel).compareTo(ChannelState.ESTABLISHED) >= 0);
    if (inspect(system, channel).pairs().isEmpty()) {
      throw notConnected(system, channel);
    }
  }

  private static ChannelState state(ActorSystem<?> system, ActorRef<Channel.Command> channel) {
    return inspect(system, channel).state();
  }

  private static ChannelInfo inspect(ActorSystem<?> system, ActorRef<Channel.Command> channel) {
    return join(ask(system, channel, Channel::inspect));
  }

  private static IllegalStateException notConnected(
      ActorSystem<?> system, ActorRef<Channel.Command> channel) {
    return new IllegalStateException(join(close(system, channel)).reason().message());
  }

  /** A system that has terminated has ended its channels, and answers nothing. */
  private static CompletionStage<?> end(ActorSystem<?> system, ActorRef<Channel.Command> channel) {
    CompletableFuture<?> terminated = system.getWhenTerminated().toCompletableFuture();
    return terminated.isDone()
        ? terminated
        : CompletableFuture.anyOf(terminated, close(system, channel));
  }

  private static CompletableFuture<Channel.Closed> close(
      ActorSystem<?> system, ActorRef<Channel.Command> channel) {
    return ask(system, channel, replyTo -> Channel.close(Duration.ZERO, replyTo));
  }

  // Akka's own ask gives up on an actor that has stopped, though a channel still answers then.
  private static <R> CompletableFuture<R> ask(
      ActorSystem<?> system,
      ActorRef<Channel.Command> channel,
      Function<ActorRef<R>, Channel.Command> question) {
    CompletableFuture<R> answer = new CompletableFuture<>();
    Behavior<R> asker =
        Behaviors.receiveMessage(
            reply -> {
              answer.complete(reply);
              return Behaviors.stopped();
            });
    String name = "tensorferry-testkit-" + UUID.randomUUID();
    channel.tell(question.apply(system.systemActorOf(asker, name, Props.empty())));
    return answer;
  }

  private static <R> R join(CompletionStage<R> stage) {
    try {
      return stage.toCompletableFuture().orTimeout(PATIENCE.toSeconds(), TimeUnit.SECONDS).join();
    } catch (CompletionException e) {
      throw new IllegalStateException(e.getMessage(), e.getCause());
    }
  }
}
