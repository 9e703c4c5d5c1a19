package io.tensorferry.cli.bench;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.AbstractBehavior;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import akka.actor.typed.javadsl.Receive;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.DevicePath;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Peer;
import io.tensorferry.cli.support.CommandRuntime;
import io.tensorferry.cli.support.Devices;
import io.tensorferry.cli.support.Failure;
import io.tensorferry.tensors.TensorDevice;
import java.lang.management.CompilationMXBean;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * The measuring end of one benchmark line. It runs warm-up phases until the JIT compiler has
 * settled, and then one measured phase. Each phase starts and ends with nothing in flight.
 */
final class BenchClient extends AbstractBehavior<Channel.Event> {
  private static final int MIN_ROUND_TRIPS = 10;
  private static final int MAX_ROUND_TRIPS = 1 << 23;
  private static final long WARMUP_PHASE_NS = 1_000_000_000L;
  private static final long MAX_WARMUP_FACTOR = 10;
  private static final Duration CLOSE_DEADLINE = Duration.ofSeconds(5);
  private static final double SETTLED_JIT_SHARE = 0.03;
  private static final @Nullable CompilationMXBean JIT = ManagementFactory.getCompilationMXBean();

  private final BenchCell cell;
  private final BenchTraffic traffic;
  private final long warmupNs;
  private final long measureNs;
  private final CompletableFuture<BenchResult> result;
  private final long[] roundTripsNs;

  private String provider = "";
  private String peerDevice = "";
  private boolean measuring;
  private long phaseNs;
  private long phaseStartNs;
  private long pingStartNs;
  private long sentBeforePhase;
  private long warmedNs;
  private long jitMs;

  private BenchClient(
      ActorContext<Channel.Event> context,
      BenchCell cell,
      BenchTraffic traffic,
      long[] roundTripsNs,
      long warmupNs,
      long measureNs,
      CompletableFuture<BenchResult> result) {
    super(context);
    this.cell = cell;
    this.traffic = traffic;
    this.roundTripsNs = roundTripsNs;
    this.warmupNs = warmupNs;
    this.measureNs = measureNs;
    this.result = result;
    phaseNs = Math.min(WARMUP_PHASE_NS, warmupNs);
    jitMs = compiledMs();
  }

  /** One array serves all lines: it is large, and a line's actor outlives its result a little. */
  static long[] roomForRoundTrips(List<BenchCell> cells) {
    return new long[cells.stream().allMatch(BenchCell::streams) ? 0 : MAX_ROUND_TRIPS];
  }

  /** Runs one line against a server, and waits for its result. */
  static BenchResult measure(
      CommandRuntime runtime,
      Endpoint server,
      ChannelSettings settings,
      TensorDevice device,
      BenchCell cell,
      long[] roundTripsNs,
      long warmupNs,
      long measureNs) {
    CompletableFuture<BenchResult> result = new CompletableFuture<>();
    try (BenchTraffic traffic =
        BenchTraffic.create(
            runtime.ferry().pool(), device, cell, cell.bytes(), cell.replyBytes())) {
      ActorRef<Channel.Event> client =
          runtime.spawn(
              Behaviors.setup(
                  context ->
                      new BenchClient(
                          context, cell, traffic, roundTripsNs, warmupNs, measureNs, result)),
              cell.props(runtime.ferry()));
      Map<String, String> hello = new HashMap<>(settings.metadata());
      hello.putAll(cell.toMetadata());
      ActorRef<Channel.Command> channel =
          runtime
              .ferry()
              .connect(
                  server,
                  client,
                  settings.withMetadata(hello).withReceiveMode(cell.work().receiveMode()));
      traffic.prepare(channel);
      BenchResult measured = result.join();
      List<DevicePath> paths = Devices.paths(runtime.system(), channel).join();
      channel.tell(Channel.close(CLOSE_DEADLINE));
      return measured.withPath(paths.stream().filter(DevicePath::isSending).findAny().orElse(null));
    }
  }

  @Override
  public Receive<Channel.Event> createReceive() {
    return newReceiveBuilder()
        .onMessage(Channel.Received.class, this::onReceived)
        .onMessage(Channel.Established.class, this::onEstablished)
        .onMessage(Channel.Answer.class, refused -> fail(new Failure(refused.reason())))
        .onMessage(Channel.Closed.class, closed -> fail(new Failure(closed.reason().message())))
        .build();
  }

  private Behavior<Channel.Event> onEstablished(Channel.Established established) {
    provider = established.info().provider();
    Peer peer = established.info().peer();
    if (cell.work() != BenchCell.Work.POSTED && !peer.metadata().containsKey(BenchCell.WORK)) {
      return fail(new Failure("the listening end knows only --work posted: upgrade it"));
    }
    peerDevice = peer.metadata().getOrDefault(BenchCell.DEVICE, TensorDevice.host().name());
    traffic.meet(peer);
    try {
      return startPhase(established.channel());
    } catch (IllegalStateException noMemory) {
      return fail(noMemory);
    }
  }

  private Behavior<Channel.Event> onReceived(Channel.Received received) {
    try {
      traffic.receive(received);
      return proceed(received.channel());
    } catch (Failure | IllegalStateException e) {
      return fail(e);
    }
  }

  private Behavior<Channel.Event> proceed(ActorRef<Channel.Command> channel) {
    long nowNs = System.nanoTime();
    long elapsedNs = nowNs - phaseStartNs;
    long messages = traffic.sent() - sentBeforePhase;
    boolean more = elapsedNs < phaseNs;
    if (!cell.streams()) {
      // Recorded in the warm-up too, so that the JIT has compiled this path.
      roundTripsNs[(int) messages - 1] = nowNs - pingStartNs;
      more = messages < MIN_ROUND_TRIPS || (more && messages < MAX_ROUND_TRIPS);
    }
    pingStartNs = nowNs;
    if (more) {
      traffic.send(channel, cell.messagesPerReply());
    } else if (traffic.received() * cell.messagesPerReply() == traffic.sent()) {
      return endPhase(channel, messages, elapsedNs);
    }
    return this;
  }

  private Behavior<Channel.Event> endPhase(
      ActorRef<Channel.Command> channel, long messages, long elapsedNs) {
    if (measuring) {
      result.complete(
          new BenchResult(
              provider,
              cell,
              messages,
              elapsedNs,
              roundTripsNs,
              new BenchResult.Ends(traffic.device().name(), peerDevice, null)));
      return this;
    }
    long jitMsBefore = jitMs;
    jitMs = compiledMs();
    warmedNs += elapsedNs;
    boolean settled = (jitMs - jitMsBefore) * 1e6 < SETTLED_JIT_SHARE * elapsedNs;
    measuring = warmedNs >= (settled ? warmupNs : MAX_WARMUP_FACTOR * warmupNs);
    if (measuring) {
      phaseNs = measureNs;
    }
    return startPhase(channel);
  }

  private Behavior<Channel.Event> startPhase(ActorRef<Channel.Command> channel) {
    sentBeforePhase = traffic.sent();
    phaseStartNs = System.nanoTime();
    pingStartNs = phaseStartNs;
    traffic.send(channel, cell.window());
    return this;
  }

  private static long compiledMs() {
    return JIT == null ? 0 : JIT.getTotalCompilationTime();
  }

  private Behavior<Channel.Event> fail(RuntimeException failure) {
    result.completeExceptionally(failure);
    return Behaviors.stopped();
  }
}
