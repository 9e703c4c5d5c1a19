package io.tensorferry.actors.direct;

import akka.actor.typed.ActorSystem;
import akka.actor.typed.javadsl.Behaviors;
import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.internal.config.UnknownSettings;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.slf4j.LoggerFactory;

/**
 * Tensor channels for a program with no actors. It owns an actor system, and with it the threads
 * and the pool, until its creator closes it. Safe on any thread that may block.
 *
 * <pre>{@code
 * try (BlockingTensorferry ferry = BlockingTensorferry.create();
 *     BlockingChannel channel = ferry.connect(Endpoint.parse("127.0.0.1:7421"))) {
 *   channel.send(TensorMessage.of("weights", ferry.pool().copyOf(new float[] {1, 2, 3})));
 * }
 * }</pre>
 */
public final class BlockingTensorferry implements AutoCloseable {
  /** A guest in somebody's program: it logs only trouble, and leaves the JVM's life alone. */
  private static final String GUEST =
      """
      akka.loglevel = WARNING
      akka.log-dead-letters = off
      akka.daemonic = on
      akka.jvm-exit-on-fatal-error = off
      akka.jvm-shutdown-hooks = off
      """;

  private final ActorSystem<Void> system;
  private final Tensorferry ferry;
  private final Set<BlockingChannel> channels = ConcurrentHashMap.newKeySet();

  private BlockingTensorferry(ActorSystem<Void> system, Tensorferry ferry) {
    this.system = system;
    this.ferry = ferry;
  }

  /**
   * Starts with the {@code tensorferry} settings of {@code application.conf} and the system
   * properties. Their {@code akka} settings are meant for another actor system, and are not used.
   *
   * @throws IllegalArgumentException if a setting is bad or unknown
   */
  public static BlockingTensorferry create() {
    return create(ConfigFactory.empty());
  }

  /** Like {@link #create()}, with overrides such as {@code tensorferry.loops = 2}. */
  public static BlockingTensorferry create(Config overrides) {
    ClassLoader loader = BlockingTensorferry.class.getClassLoader();
    Config application = ConfigFactory.load(loader);
    // Here too, since a section under a misspelt name would not reach the extension.
    UnknownSettings.refuse(application);
    Config config =
        overrides
            .withFallback(ConfigFactory.parseString(GUEST))
            .withFallback(application.withOnlyPath("tensorferry"))
            .withFallback(ConfigFactory.parseResources(loader, "reference.conf"))
            .resolve();
    // SLF4J complains on standard error if two threads race to start it.
    LoggerFactory.getILoggerFactory();
    ActorSystem<Void> system = ActorSystem.create(Behaviors.empty(), "tensorferry", config);
    try {
      return new BlockingTensorferry(system, Tensorferry.get(system));
    } catch (RuntimeException e) {
      terminate(system);
      throw e;
    }
  }

  /** The configured defaults, from which to derive one channel's or listener's own. */
  public ChannelSettings settings() {
    return ferry.settings();
  }

  /** The actor system, for what needs one, such as a service's client. It ends with this object. */
  public ActorSystem<?> system() {
    return system;
  }

  /** The pool to allocate tensors from, and that received tensors live in. */
  public TensorPool pool() {
    return ferry.pool();
  }

  /** Connects with the default settings. */
  public BlockingChannel connect(Endpoint endpoint) throws IOException, InterruptedException {
    return connect(endpoint, settings());
  }

  /**
   * Connects to a listener. The {@code handshake-timeout} setting bounds each step of the wait.
   *
   * @throws ChannelClosedException if the peer is unreachable, rejects this end or fails
   */
  public BlockingChannel connect(Endpoint endpoint, ChannelSettings settings)
      throws IOException, InterruptedException {
    return adopt(Waiting.await(AsyncChannel.connect(system, endpoint, settings)), false);
  }

  /** With the default settings. See {@link #keepConnected(Endpoint, ChannelSettings)}. */
  public BlockingChannel keepConnected(Endpoint endpoint) throws IOException, InterruptedException {
    return keepConnected(endpoint, settings());
  }

  /**
   * Waits for a first connection, however long that takes, and dials again whenever one ends. A
   * send or ask that is lost with its connection throws, and the next one waits for a new
   * connection: this channel needs no {@code resume}.
   *
   * @throws ChannelClosedException if the listener refuses this end for good
   */
  public BlockingChannel keepConnected(Endpoint endpoint, ChannelSettings settings)
      throws IOException, InterruptedException {
    return adopt(Waiting.await(AsyncChannel.keepConnected(system, endpoint, settings)), true);
  }

  /** Listens with the default settings. */
  public BlockingListener listen(Endpoint endpoint) throws IOException {
    return listen(endpoint, settings());
  }

  /**
   * Binds a port.
   *
   * @throws IOException if the address cannot be bound
   */
  public BlockingListener listen(Endpoint endpoint, ChannelSettings settings) throws IOException {
    return new BlockingListener(
        Waiting.join(AsyncListener.listen(system, endpoint, settings)),
        opened -> adopt(opened, false));
  }

  /**
   * Closes the channels and listeners that are still open, and waits for the actor system to
   * terminate. Tensors that the caller holds stay valid until they are closed.
   *
   * @throws ChannelClosedException as {@link BlockingChannel#close} does
   */
  @Override
  public void close() throws IOException {
    // All at once, so that the waits for stalled peers overlap.
    channels.forEach(
        channel -> {
          var unused = channel.async().close();
        });
    IOException failure = null;
    try {
      for (BlockingChannel channel : channels) {
        try {
          channel.close();
        } catch (IOException e) {
          if (failure == null) {
            failure = e;
          } else {
            failure.addSuppressed(e);
          }
        }
      }
    } finally {
      terminate(system);
    }
    if (failure != null) {
      throw failure;
    }
  }

  private BlockingChannel adopt(AsyncChannel opened, boolean reconnects) {
    BlockingChannel channel = new BlockingChannel(opened, reconnects, channels::remove);
    channels.add(channel);
    return channel;
  }

  private static void terminate(ActorSystem<?> system) {
    system.terminate();
    system.getWhenTerminated().toCompletableFuture().join();
  }
}
