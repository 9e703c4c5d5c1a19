package io.tensorferry.actors;

import akka.actor.AllDeadLetters;
import akka.actor.Cancellable;
import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Behavior;
import akka.actor.typed.MailboxSelector;
import akka.actor.typed.Props;
import akka.actor.typed.eventstream.EventStream;
import akka.actor.typed.javadsl.Adapter;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.internal.Loop;
import io.tensorferry.actors.internal.config.SettingsReader;
import io.tensorferry.protocol.internal.BootstrapMessage;
import io.tensorferry.tensors.internal.TensorAccess;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.verbs.internal.gpu.GpuFaults;
import io.tensorferry.verbs.internal.gpu.NicAffinity;
import io.tensorferry.verbs.internal.tcp.TcpProvider;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.channels.ServerSocketChannel;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Starts one actor system's channels and listeners, and frees what they share when it ends. */
final class Engine {
  private static final Logger LOG = LoggerFactory.getLogger(Tensorferry.class);
  private static final String MAILBOX = "tensorferry.internal.mailbox";
  private static final Duration HOUSEKEEPING_INTERVAL = Duration.ofSeconds(1);
  private static final Duration TERMINATION_PATIENCE = Duration.ofSeconds(5);

  final ActorSystem<?> system;
  final Services services;
  final TcpProvider tcp;
  final int maxPendingConnections;
  final KeyedExecutor lookUps;
  final KeyedExecutor handshakes;

  private final Threads threads;
  private final GpuFaults.Listener faults;
  private final int maxChannels;
  private final Duration poolIdleTime;
  private final Map<Listener, CompletableFuture<Void>> listeners = new ConcurrentHashMap<>();
  private final AtomicLong names = new AtomicLong();

  Engine(ActorSystem<?> system, SettingsReader settings) {
    this.system = system;
    int loopCount = settings.count("loops", 1, 1024);
    Duration spin = settings.duration("spin", Duration.ZERO);
    maxPendingConnections = settings.count("max-pending-connections", 1, Integer.MAX_VALUE);
    maxChannels = settings.count("max-channels", 1, Integer.MAX_VALUE);
    poolIdleTime = settings.duration("pool-idle-time");
    threads = new Threads(system);
    lookUps = threads.lookUps;
    handshakes = threads.handshakes;
    Providers providers = Providers.from(settings, threads.background);
    tcp = providers.tcp();
    Allocator allocator =
        new Allocator(
            settings.bytes("max-native-memory", 0, Long.MAX_VALUE),
            LOG::warn,
            providers.shm()::allocate);
    services =
        new Services(
            system.name(),
            allocator,
            settings.bytes("shared-budget", 0, Long.MAX_VALUE / 2),
            providers.all(),
            loopCount,
            new GpuServices(
                new NicAffinity(Path.of("/sys"), settings.textMap("gpu.nics")),
                threads::startGpuWorker,
                allocator.cap()));
    faults =
        (gpu, address, reasons) ->
            system
                .eventStream()
                .tell(new EventStream.Publish<>(TensorAccess.get().fault(gpu, address, reasons)));
    threads.createLoops(
        loopCount,
        spin,
        (channel, message) -> services.stopped.answer(channel, message, system.deadLetters()));
  }

  void start() {
    akka.actor.ActorSystem classic = system.classicSystem();
    classic.registerOnTermination((Runnable) this::terminate);
    ActorRef<AllDeadLetters> deadLetters =
        system.systemActorOf(DeadLetters.create(), "tensorferry-dead-letters", Props.empty());
    classic.eventStream().subscribe(Adapter.toClassic(deadLetters), AllDeadLetters.class);
    repeat(HOUSEKEEPING_INTERVAL, this::keepHouse);
    repeat(poolIdleTime, () -> threads.background.execute(services::trimIdle));
    GpuFaults.subscribe(faults);
    Shutdown.register(system, listeners.keySet(), services.channels);
    threads.start();
  }

  Loop firstLoop() {
    return threads.firstLoop();
  }

  Loop nextLoop() {
    return threads.nextLoop();
  }

  ActorRef<Channel.Command> spawnChannel(
      Loop loop,
      ChannelSettings settings,
      PeerLink link,
      ActorRef<Channel.Event> handler,
      Consumer<ChannelContext> connect) {
    return spawnChannel(loop, settings, link, handler, connect, newGate(settings));
  }

  /** With no {@code gate}, its sends have passed that of a reconnecting channel. */
  ActorRef<Channel.Command> spawnChannel(
      Loop loop,
      ChannelSettings settings,
      PeerLink link,
      ActorRef<Channel.Event> handler,
      Consumer<ChannelContext> connect,
      @Nullable SendGate gate) {
    boolean admitted = services.channels.tryCount(link, maxChannels);
    Consumer<ChannelContext> start = admitted ? connect : context -> refuse(context, link, connect);
    return services.channels.add(
        link,
        () ->
            spawn(
                loop,
                gate,
                handler,
                ChannelActor.create(
                    loop,
                    services,
                    settings,
                    link,
                    handler,
                    gate == null ? new Undelivered() : gate.undelivered,
                    start)));
  }

  /** {@code dial} opens each connection, on the given loop and for the given handler. */
  ActorRef<Channel.Command> spawnReconnecting(
      ChannelSettings settings,
      ActorRef<Channel.Event> handler,
      BiFunction<Loop, ActorRef<Channel.Event>, ActorRef<Channel.Command>> dial) {
    Loop loop = nextLoop();
    Object key = new Object();
    SendGate gate = newGate(settings);
    Behavior<Channel.Command> channel =
        ReconnectingChannel.create(
            key, loop, services, settings, handler, gate, events -> dial.apply(loop, events));
    return services.channels.add(key, () -> spawn(loop, gate, handler, channel));
  }

  SendGate newGate(ChannelSettings settings) {
    return new SendGate(settings.limits, services.allocator.cap());
  }

  // By the extension, as only the spawner sets the dispatcher and a parent's stop leaves no time to
  // drain.
  private ActorRef<Channel.Command> spawn(
      Loop loop,
      @Nullable SendGate gate,
      ActorRef<Channel.Event> handler,
      Behavior<Channel.Command> channel) {
    // An ActorRef keeps its first behavior for good, and must not keep a closed channel's memory.
    AtomicReference<Function<ActorRef<Channel.Command>, Behavior<Channel.Command>>> once =
        new AtomicReference<>(
            self -> {
              // Here too, since its handler may hear of it before this method has returned.
              filter(self, gate, handler);
              return channel;
            });
    ActorRef<Channel.Command> spawned =
        system.systemActorOf(
            Behaviors.<Channel.Command>setup(
                context -> once.getAndSet(self -> Behaviors.stopped()).apply(context.getSelf())),
            "tensorferry-channel-" + names.incrementAndGet(),
            MailboxSelector.fromConfig(MAILBOX).withDispatcherFromConfig(loop.dispatcherId()));
    filter(spawned, gate, handler);
    return spawned;
  }

  private void filter(
      ActorRef<Channel.Command> channel, @Nullable SendGate gate, ActorRef<Channel.Event> handler) {
    if (gate != null) {
      channel.tell(new SendFilter(gate, new Audience(channel, handler), services.statistics));
    }
  }

  private void refuse(ChannelContext context, PeerLink link, Consumer<ChannelContext> connect) {
    String cause =
        " has the "
            + maxChannels
            + " channels that its tensorferry.max-channels allows: close some, or raise it";
    if (!link.dialler) {
      connect.accept(context);
      link.abort(BootstrapMessage.Abort.REJECTED, "it" + cause);
    }
    context.end(CloseReason.Kind.LOCAL_FAILURE, "this actor system" + cause);
  }

  CompletionStage<Listener> listen(
      Endpoint endpoint,
      ChannelSettings settings,
      ActorRef<?> owner,
      Consumer<ConnectionRequest> onRequest) {
    CompletableFuture<Listener> bound = new CompletableFuture<>();
    lookUps.execute(
        bound,
        () -> {
          try {
            bound.complete(
                startListener(
                    Acceptor.bind(endpoint, settings, maxPendingConnections),
                    settings,
                    owner,
                    onRequest));
          } catch (IOException | RuntimeException e) {
            // Logged too, since a caller that needs no port number is apt to ignore the result.
            LOG.error("{}", e.getMessage());
            bound.completeExceptionally(e);
          }
        });
    return bound.minimalCompletionStage();
  }

  private Listener startListener(
      ServerSocketChannel server,
      ChannelSettings settings,
      ActorRef<?> owner,
      Consumer<ConnectionRequest> onRequest)
      throws IOException {
    try {
      Endpoint bound = Endpoint.of((InetSocketAddress) server.getLocalAddress());
      CompletableFuture<Void> closed = new CompletableFuture<>();
      Acceptor acceptor = new Acceptor(this, firstLoop(), server, settings, onRequest);
      ActorRef<ListenerActor.Stop> actor =
          system.systemActorOf(
              ListenerActor.create(acceptor, firstLoop(), owner, closed),
              "tensorferry-listener-" + names.incrementAndGet(),
              firstLoop().props());
      Listener listener = new Listener(bound, actor, closed.minimalCompletionStage());
      listeners.put(listener, closed);
      var unused = closed.thenRun(() -> listeners.remove(listener));
      return listener;
    } catch (IOException | RuntimeException e) {
      Sockets.close(server);
      throw e;
    }
  }

  private void repeat(Duration interval, Runnable task) {
    Cancellable timer =
        system
            .scheduler()
            .scheduleWithFixedDelay(interval, interval, task, system.executionContext());
    system.classicSystem().registerOnTermination((Runnable) timer::cancel);
  }

  private void keepHouse() {
    threads.warnIfBlocked();
    services.allocator.reclaim();
    services.gpus.sweepEvents(threads.background);
  }

  /** Runs after the last actor has stopped, and before {@code whenTerminated} completes. */
  private void terminate() {
    GpuFaults.unsubscribe(faults);
    try {
      boolean drained = awaitChannels();
      threads.stop(TERMINATION_PATIENCE);
      // A channel that is stuck may still use its device and its memory, so those are left alone.
      if (drained) {
        services.close();
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    listeners.values().forEach(closed -> closed.complete(null));
  }

  private boolean awaitChannels() throws InterruptedException {
    try {
      services.channels.whenEnded().get(TERMINATION_PATIENCE.toMillis(), TimeUnit.MILLISECONDS);
      return true;
    } catch (ExecutionException | TimeoutException e) {
      LOG.warn("Some channels had not freed their resources when the actor system terminated");
      return false;
    }
  }
}
