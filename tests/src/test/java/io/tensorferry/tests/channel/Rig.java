package io.tensorferry.tests.channel;

import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Behavior;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Behaviors;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Channel.Command;
import io.tensorferry.actors.Channel.Established;
import io.tensorferry.actors.Channel.Event;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Listener;
import io.tensorferry.actors.SocketForm;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tests.verbs.Rdma;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;

/** An actor system that tests share, with the channels and listeners of the current test. */
public final class Rig implements AutoCloseable {
  /** Only a failing test waits this long. */
  public static final Duration PATIENCE =
      Duration.ofSeconds(Long.getLong("tensorferry.test.patience", 90));

  /** A size that travels inside a control frame, and one that takes a descriptor and chunks. */
  static final int SMALL = 100;

  static final int LARGE = 300_000;

  static final String TINY_CHUNKS = "chunk-size = 2048, chunk-depth = 1";
  static final Endpoint ANY_PORT = Endpoint.parse("127.0.0.1:0");
  public static final String LEAK_REPORT = "dropped without close()";

  /** No timeout fires within a test's patience unless the test lowers it. */
  private static final String DEFAULTS =
      """
      akka.log-dead-letters = off
      akka.loglevel = warning
      tensorferry.loops = 2
      tensorferry.channel {
        handshake-timeout = 20m, probe-timeout = 10m, peer-timeout = 20m
        close-timeout = 20m, offer-timeout = 20m, stall-warning = 20m
      }
      """;

  private static final AtomicInteger NAMES = new AtomicInteger();

  final String provider;
  final ActorSystem<Void> system;
  final Tensorferry ferry;
  final LogTap log = new LogTap();
  private final List<End> ends = new ArrayList<>();
  private final List<Listener> listeners = new ArrayList<>();
  private long leakedBytes;

  Rig(String provider, String config) {
    this.provider = provider;
    system =
        ActorSystem.create(
            Behaviors.empty(),
            "rig" + NAMES.incrementAndGet(),
            ConfigFactory.parseString(config).withFallback(ConfigFactory.parseString(DEFAULTS)));
    ferry = Tensorferry.get(system);
  }

  /** Has its later channels carry shm over a Unix socket, as one with Python does. */
  Rig overSocket() {
    SocketForm.require(ferry);
    return this;
  }

  /** The configuration for this many NICs of a provider. Skips the test if there are too few. */
  static String nics(String provider, int count) {
    return provider.equals("ibverbs")
        ? "tensorferry.ibverbs.devices = " + Rdma.assumeDevices(count)
        : "tensorferry.%s.nics = %d".formatted(provider, count);
  }

  /** Like {@link #nics}, and large messages cross them: none is handed over. */
  static String chunksOver(String provider, int count) {
    return nics(provider, count) + ", tensorferry.shm.share-pool = off";
  }

  public static <T> T await(CompletionStage<T> result) {
    return result.toCompletableFuture().orTimeout(PATIENCE.toSeconds(), TimeUnit.SECONDS).join();
  }

  /** For the few things that raise no event. */
  public static void awaitTrue(Supplier<String> complaint, BooleanSupplier condition) {
    long deadlineNs = System.nanoTime() + PATIENCE.toNanos();
    while (!condition.getAsBoolean()) {
      if (System.nanoTime() - deadlineNs > 0) {
        throw new AssertionError(complaint.get());
      }
      java.util.concurrent.locks.LockSupport.parkNanos(2_000_000);
    }
  }

  /** A count or size, with a lower one for RDMA, whose tests run under emulation. */
  int scaled(int usual, int emulated) {
    return provider.equals("ibverbs") ? emulated : usual;
  }

  <T> ActorRef<T> spawn(Behavior<T> behavior, Props props) {
    return system.systemActorOf(behavior, "test-" + NAMES.incrementAndGet(), props);
  }

  ChannelSettings settings(String overrides) {
    return ferry
        .settings()
        .withProvider(provider)
        .withOverrides(ConfigFactory.parseString(overrides));
  }

  End end() {
    End end = new End(this);
    ends.add(end);
    return end;
  }

  Endpoint listen(ActorRef<Event> handler, String overrides) {
    return closeLater(ferry.listen(ANY_PORT, handler, settings(overrides)));
  }

  Endpoint listenForRequests(Inbox<ConnectionRequest> gatekeeper, String overrides) {
    return closeLater(ferry.listenForRequests(ANY_PORT, gatekeeper.ref(), settings(overrides)));
  }

  End dial(Endpoint endpoint, String overrides) {
    return dial(endpoint, settings(overrides));
  }

  End dial(Endpoint endpoint, ChannelSettings settings) {
    End end = end();
    ActorRef<Command> channel = ferry.connect(endpoint, end.ref(), settings);
    assertThat(end.channel()).isEqualTo(channel);
    return end;
  }

  Link open() {
    return open("", "");
  }

  Link open(String clientOverrides, String serverOverrides) {
    End server = end();
    End client = dial(listen(server.ref(), serverOverrides), clientOverrides);
    client.first(Established.class);
    server.first(Established.class);
    return new Link(client, server);
  }

  /** Byte tensors named t0, t1 and so on, with undefined contents. */
  TensorMessage buffers(long... sizes) {
    TensorMessage.Builder builder = TensorMessage.builder();
    for (int i = 0; i < sizes.length; i++) {
      builder.add("t" + i, ferry.allocate(DType.U8, sizes[i]));
    }
    return builder.build();
  }

  TensorMessage message(int seed, long... sizes) {
    return Patterns.fill(buffers(sizes), seed);
  }

  /** Like {@link #message}, but outside the pool, unless the rig is one that never shares that. */
  TensorMessage messageInChunks(int seed, int bytes) {
    if (provider.equals("ibverbs")) {
      return message(seed, bytes);
    }
    Tensor wrapped = Tensor.wrap(ByteBuffer.allocateDirect(bytes), DType.U8, bytes);
    return Patterns.fill(TensorMessage.of("t0", wrapped), seed);
  }

  /** Waits until the pool holds nothing but what an earlier test has already failed for. */
  void awaitEmptyPool() {
    try {
      awaitTrue(
          () -> "the pool still holds " + ferry.pool().bytesInUse() + " bytes",
          () -> ferry.pool().bytesInUse() <= leakedBytes);
    } finally {
      leakedBytes = ferry.pool().bytesInUse();
    }
  }

  /** Ends what the test opened, and fails if it leaked or made the library log a failure. */
  void finishTest() {
    try {
      listeners.forEach(Listener::close);
      org.junit.jupiter.api.Assertions.assertAll(ends.stream().map(end -> end::finish));
      awaitEmptyPool();
      // The collector also empties the pool, so only the log tells a leak from a release.
      assertThat(log.text()).doesNotContain(LEAK_REPORT, "unexpected");
    } finally {
      listeners.clear();
      ends.clear();
      log.clear();
    }
  }

  @Override
  public void close() {
    try (log) {
      finishTest();
    } finally {
      terminate();
    }
  }

  void terminate() {
    system.terminate();
    await(system.getWhenTerminated());
  }

  private Endpoint closeLater(CompletionStage<Listener> bound) {
    Listener listener = await(bound);
    listeners.add(listener);
    return listener.endpoint();
  }
}
