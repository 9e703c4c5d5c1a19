package io.tensorferry.actors;

import static java.util.Objects.requireNonNull;

import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Extension;
import akka.actor.typed.ExtensionId;
import akka.actor.typed.Props;
import com.typesafe.config.Config;
import io.tensorferry.actors.internal.config.SettingsReader;
import io.tensorferry.actors.internal.config.UnknownSettings;
import io.tensorferry.actors.internal.session.Services;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorPool;
import io.tensorferry.tensors.internal.TensorAccess;
import java.util.Map;
import java.util.concurrent.CompletionStage;
import java.util.function.Consumer;

/**
 * The Akka extension that opens tensor channels. Each actor system has one, and its threads, pool
 * and channels end with that system. Safe on any thread; no method blocks.
 *
 * <pre>{@code
 * Tensorferry ferry = Tensorferry.get(context.getSystem());
 * ActorRef<Channel.Command> channel = ferry.connect(Endpoint.parse("127.0.0.1:7421"), handler);
 * channel.tell(Channel.send(TensorMessage.of("weights", ferry.allocate(DType.F32, 4096, 4096))));
 * }</pre>
 */
public final class Tensorferry implements Extension {
  private static final ExtensionId<Tensorferry> ID =
      new ExtensionId<>() {
        @Override
        public Tensorferry createExtension(ActorSystem<?> system) {
          return new Tensorferry(system);
        }
      };

  private final ChannelSettings settings;
  private final ChannelSpawner spawner;
  private final TensorPool pool;

  private Tensorferry(ActorSystem<?> system) {
    UnknownSettings.refuse(system.settings().config());
    Config config = system.settings().config().getConfig("tensorferry");
    settings = new ChannelSettings(config.getConfig("channel"), Map.of());
    spawner = new ChannelSpawner(system, new SettingsReader(config, "tensorferry."));
    pool = TensorAccess.get().borrowedPool(spawner.services.allocator);
    spawner.start();
  }

  /**
   * The system's extension, which starts on the first call.
   *
   * @throws IllegalArgumentException if a setting under {@code tensorferry} is bad or unknown
   */
  public static Tensorferry get(ActorSystem<?> system) {
    return ID.apply(system);
  }

  /** The configured defaults, from which to derive one channel's or listener's own. */
  public ChannelSettings settings() {
    return settings;
  }

  /**
   * The pool that received tensors live in. The actor system owns it, so closing it does nothing.
   */
  public TensorPool pool() {
    return pool;
  }

  /** A pool tensor of zeros, which the caller closes or gives away. */
  public Tensor allocate(DType dtype, long... shape) {
    return pool.allocate(dtype, shape);
  }

  /** The fast form for a caller who writes every byte: it may hold an earlier message's data. */
  public Tensor allocateUninitialized(DType dtype, long... shape) {
    return pool.allocateUninitialized(dtype, shape);
  }

  /**
   * Runs an actor on the first event loop, where it hears from that loop's channels with no thread
   * hand-off. Such an actor must never block or compute for long: that holds up those channels.
   * With more than one loop, use each channel's {@link Channel.Established#loopProps}.
   */
  public Props loopProps() {
    return spawner.loopProps();
  }

  /**
   * Opens a channel with the default settings. See {@link #connect(Endpoint, ActorRef,
   * ChannelSettings)}.
   */
  public ActorRef<Channel.Command> connect(Endpoint endpoint, ActorRef<Channel.Event> handler) {
    return connect(endpoint, handler, settings);
  }

  /**
   * Opens a channel to a listener. It takes sends at once. If it cannot connect, they are answered
   * {@link Outcome#NOT_SENT} and the handler's {@link Channel.Closed} says why.
   */
  public ActorRef<Channel.Command> connect(
      Endpoint endpoint, ActorRef<Channel.Event> handler, ChannelSettings channelSettings) {
    return spawner.connect(
        requireNonNull(endpoint, "endpoint"),
        requireNonNull(handler, "handler"),
        requireNonNull(channelSettings, "settings"));
  }

  /** With the default settings. See {@link #keepConnected(Endpoint, ActorRef, ChannelSettings)}. */
  public ActorRef<Channel.Command> keepConnected(
      Endpoint endpoint, ActorRef<Channel.Event> handler) {
    return keepConnected(endpoint, handler, settings);
  }

  /**
   * Opens a channel that looks the host up and dials again whenever its connection ends or cannot
   * be made, until it is closed. The handler sees each connection's states and messages and then a
   * {@link Channel.Disconnected}, and one {@link Channel.Closed} at the very end.
   *
   * <p>Sends wait while there is no connection, and none is ever sent twice. Each is answered as if
   * it had {@link Send#confirmDelivery}. Once one is lost, later ones are refused until {@link
   * Channel#resume}, so that the owner can send it again in its place.
   */
  public ActorRef<Channel.Command> keepConnected(
      Endpoint endpoint, ActorRef<Channel.Event> handler, ChannelSettings channelSettings) {
    return spawner.keepConnected(
        requireNonNull(endpoint, "endpoint"),
        requireNonNull(handler, "handler"),
        requireNonNull(channelSettings, "settings"));
  }

  /**
   * Listens with the default settings. See {@link #listen(Endpoint, ActorRef, ChannelSettings)}.
   */
  public CompletionStage<Listener> listen(Endpoint endpoint, ActorRef<Channel.Event> handler) {
    return listen(endpoint, handler, settings);
  }

  /**
   * Accepts every peer that proves the secret or a certificate, or with neither every process of
   * this user and of root, and has each channel but a {@link Doctor}'s report to {@code handler}.
   * The result fails with an {@link java.io.IOException} if the address cannot be bound, if a
   * secret or PEM file is bad, or if the address is not loopback and the settings have no secret,
   * no TLS and no {@code insecure}. It completes on a background thread, which its callbacks should
   * not block.
   */
  public CompletionStage<Listener> listen(
      Endpoint endpoint, ActorRef<Channel.Event> handler, ChannelSettings channelSettings) {
    return bind(
        endpoint,
        handler,
        channelSettings,
        request -> {
          if (!Doctor.answer(request)) {
            request.accept(handler);
          }
        });
  }

  /**
   * Listens with the default settings. See {@link #listenForRequests(Endpoint, ActorRef,
   * ChannelSettings)}.
   */
  public CompletionStage<Listener> listenForRequests(
      Endpoint endpoint, ActorRef<ConnectionRequest> gatekeeper) {
    return listenForRequests(endpoint, gatekeeper, settings);
  }

  /**
   * Like {@link #listen}, but asks {@code gatekeeper} whether to accept each peer, and with which
   * handler.
   */
  public CompletionStage<Listener> listenForRequests(
      Endpoint endpoint, ActorRef<ConnectionRequest> gatekeeper, ChannelSettings channelSettings) {
    return bind(endpoint, gatekeeper, channelSettings, gatekeeper::tell);
  }

  Services services() {
    return spawner.services;
  }

  private CompletionStage<Listener> bind(
      Endpoint endpoint,
      ActorRef<?> owner,
      ChannelSettings channelSettings,
      Consumer<ConnectionRequest> onRequest) {
    return spawner.listen(
        requireNonNull(endpoint, "endpoint"),
        requireNonNull(channelSettings, "settings"),
        requireNonNull(owner, "handler"),
        onRequest);
  }
}
