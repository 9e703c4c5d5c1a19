package io.tensorferry.actors;

import akka.Done;
import akka.actor.AllDeadLetters;
import akka.actor.Cancellable;
import akka.actor.CoordinatedShutdown;
import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.MailboxSelector;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Adapter;
import io.tensorferry.actors.internal.EventLoop;
import io.tensorferry.actors.internal.Loop;
import io.tensorferry.actors.internal.LoopDispatcher;
import io.tensorferry.protocol.internal.Limits;
import io.tensorferry.tensors.internal.Allocator;
import io.tensorferry.verbs.internal.Provider;
import io.tensorferry.verbs.internal.ibverbs.IbverbsProvider;
import io.tensorferry.verbs.internal.ibverbs.IbverbsSettings;
import io.tensorferry.verbs.internal.shm.ShmProvider;
import io.tensorferry.verbs.internal.tcp.TcpProvider;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.nio.channels.ServerSocketChannel;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The threads, providers and pool behind one actor system's extension, from start to termination.
 */
final class Engine {
  private static final Logger LOG = LoggerFactory.getLogger(Tensorferry.class);
  private static final String MAILBOX = "tensorferry.internal.mailbox";
  private static final int BACKGROUND_THREADS = 8;
  private static final Duration HOUSEKEEPING_INTERVAL = Duration.ofSeconds(1);
  private static final int HOUSEKEEPINGS_PER_TRIM = 10;

  /** Below the 5 s that Akka gives a phase of its shutdown by default. */
  private static final Duration SHUTDOWN_CLOSE_DEADLINE = Duration.ofSeconds(3);

  private static final Duration TERMINATION_PATIENCE = Duration.ofSeconds(5);

  final Services services;
  final TcpProvider tcp;
  final int maxPendingConnections;

  /** Apart from the other background work, which a hung name server must not hold up. */
  final ThreadPoolExecutor lookUps;

  private final ActorSystem<?> system;
  private final ThreadPoolExecutor background;
  private final Set<Thread> backgroundThreads =
      Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));
  private final List<EventLoop> loops = new ArrayList<>();
  private final Map<Listener, CompletableFuture<Void>> listeners = new ConcurrentHashMap<>();
  private final AtomicLong names = new AtomicLong();
  private final AtomicLong loopTurn = new AtomicLong();
  private int housekeepings;

  Engine(ActorSystem<?> system, SettingsReader settings) {
    this.system = system;
    int loopCount = settings.count("loops", 1, 1024);
    long spinNs = settings.duration("spin", Duration.ZERO).toNanos();
    maxPendingConnections = settings.count("max-pending-connections", 1, Integer.MAX_VALUE);
    background = newExecutor();
    lookUps = newExecutor();
    tcp = new TcpProvider(settings.count("tcp.nics", 1, Limits.MAX_NICS));
    ShmProvider shm = shm(settings);
    List<Provider> providers = List.of(shm, ibverbs(settings, background), tcp);
    Allocator allocator =
        new Allocator(settings.bytes("pool-limit", 0, Long.MAX_VALUE), LOG::warn, shm::allocate);
    services =
        new Services(
            system.name(),
            allocator,
            settings.bytes("shared-budget", 0, Long.MAX_VALUE / 2),
            providers,
            loopCount);
    for (int i = 0; i < loopCount; i++) {
      loops.add(newLoop(i, spinNs));
    }
  }

  void start() {
    akka.actor.ActorSystem classic = system.classicSystem();
    ActorRef<AllDeadLetters> deadLetters =
        system.systemActorOf(
            DeadLetters.create(services.stopped), "tensorferry-dead-letters", Props.empty());
    classic.eventStream().subscribe(Adapter.toClassic(deadLetters), AllDeadLetters.class);
    Cancellable housekeeping =
        system
            .scheduler()
            .scheduleWithFixedDelay(
                HOUSEKEEPING_INTERVAL,
                HOUSEKEEPING_INTERVAL,
                this::keepHouse,
                system.executionContext());
    CoordinatedShutdown.get(system)
        .addTask(
            CoordinatedShutdown.PhaseServiceStop(),
            "tensorferry-close-channels",
            () -> {
              listeners.keySet().forEach(Listener::close);
              services.channels.closeAll(SHUTDOWN_CLOSE_DEADLINE);
              return services.channels.whenEnded().thenApply(ended -> Done.getInstance());
            });
    classic.registerOnTermination(
        (Runnable)
            () -> {
              housekeeping.cancel();
              terminate();
            });
    loops.forEach(EventLoop::start);
  }

  Loop firstLoop() {
    return loops.get(0);
  }

  Loop nextLoop() {
    return loops.get((int) (loopTurn.getAndIncrement() % loops.size()));
  }

  ActorRef<Channel.Command> spawnChannel(
      Loop loop,
      ChannelSettings settings,
      PeerLink link,
      ActorRef<Channel.Event> handler,
      Consumer<ChannelContext> connect) {
    // By the extension, as only the spawner sets the dispatcher and a parent's stop leaves no time
    // to drain.
    return services.channels.add(
        link,
        () ->
            system.systemActorOf(
                ChannelActor.create(loop, services, settings, link, handler, connect),
                "tensorferry-channel-" + names.incrementAndGet(),
                MailboxSelector.fromConfig(MAILBOX).withDispatcherFromConfig(loop.dispatcherId())));
  }

  CompletionStage<Listener> listen(
      Endpoint endpoint,
      ChannelSettings settings,
      ActorRef<?> owner,
      Consumer<ConnectionRequest> onRequest) {
    CompletableFuture<Listener> bound = new CompletableFuture<>();
    lookUps.execute(
        () -> {
          try {
            bound.complete(
                startListener(
                    Acceptor.bind(endpoint, maxPendingConnections), settings, owner, onRequest));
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

  private void keepHouse() {
    loops.forEach(EventLoop::warnIfBlocked);
    services.allocator.reclaim();
    if (++housekeepings % HOUSEKEEPINGS_PER_TRIM == 0) {
      background.execute(services.allocator::trimIdle);
    }
  }

  /** Runs after the last actor has stopped, and before {@code whenTerminated} completes. */
  private void terminate() {
    try {
      boolean drained = awaitChannels();
      for (EventLoop loop : loops) {
        loop.stop(TERMINATION_PATIENCE);
      }
      background.shutdown();
      lookUps.shutdown();
      for (Thread thread : backgroundThreads.toArray(new Thread[0])) {
        thread.join(TERMINATION_PATIENCE.toMillis());
      }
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

  private EventLoop newLoop(int index, long spinNs) {
    String dispatcherId = "tensorferry.loop-" + index;
    try {
      EventLoop loop =
          new EventLoop(
              system.name() + "-tensorferry-loop-" + index, dispatcherId, spinNs, background);
      LoopDispatcher.register(system.classicSystem().dispatchers(), dispatcherId, loop);
      return loop;
    } catch (IOException e) {
      throw new UncheckedIOException("cannot start an event loop: check `ulimit -n`", e);
    }
  }

  private ThreadPoolExecutor newExecutor() {
    ThreadPoolExecutor executor =
        new ThreadPoolExecutor(
            BACKGROUND_THREADS,
            BACKGROUND_THREADS,
            10,
            TimeUnit.SECONDS,
            new LinkedBlockingQueue<>(),
            this::newBackgroundThread);
    executor.allowCoreThreadTimeOut(true);
    return executor;
  }

  private Thread newBackgroundThread(Runnable work) {
    Thread thread =
        new Thread(work, system.name() + "-tensorferry-background-" + names.incrementAndGet());
    thread.setDaemon(true);
    thread.setUncaughtExceptionHandler(
        (failed, e) -> {
          // A result that comes after its loop has stopped has nobody to go to.
          if (!(e instanceof RejectedExecutionException)) {
            LOG.error("{} failed", failed.getName(), e);
          }
        });
    backgroundThreads.add(thread);
    return thread;
  }

  private static ShmProvider shm(SettingsReader settings) {
    return new ShmProvider(
        settings.count("shm.nics", 1, 16),
        (int) settings.bytes("shm.ring-size", 4 << 10, 64 << 20),
        settings.flag("shm.share-pool"));
  }

  private static Provider ibverbs(SettingsReader settings, Executor background) {
    return new IbverbsProvider(
        new IbverbsSettings(
            settings.texts("ibverbs.devices"),
            settings.count("ibverbs.gid-index", -1, 255),
            settings.count("ibverbs.traffic-class", 0, 255),
            settings.count("ibverbs.service-level", 0, 15),
            settings.count("ibverbs.partition-key", 1, 0xffff),
            settings.count("ibverbs.timeout", 1, 31),
            settings.count("ibverbs.retry-count", 0, 7)),
        background);
  }
}
