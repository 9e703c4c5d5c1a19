package io.tensorferry.benchmarks;

import static java.nio.charset.StandardCharsets.UTF_8;

import akka.actor.Address;
import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Behaviors;
import akka.cluster.ClusterEvent.UnreachableMember;
import akka.cluster.typed.Cluster;
import akka.cluster.typed.Join;
import akka.cluster.typed.Subscribe;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.cluster.TensorCluster;
import io.tensorferry.cluster.TensorRef;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.io.BufferedReader;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Iterator;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import org.slf4j.LoggerFactory;

/**
 * {@code benchmarks/cluster}: a member fetches from another, which it starts. Both have Akka
 * Cluster's default settings, and so its default failure detector.
 */
final class ClusterScenario {
  private static final Duration PATIENCE = Duration.ofMinutes(5);
  private static final double SAMPLE_SECONDS = 1;

  /** Over twice what the failure detector needs to mark a silent member. */
  private static final double LARGE_SECONDS = 12;

  private static final String SETTINGS =
      """
      akka { loglevel = error, log-dead-letters = off, logger-startup-timeout = 2m }
      akka.actor.provider = cluster
      akka.cluster.roles = [bench]
      akka.remote.artery.canonical { hostname = "127.0.0.1", port = 0 }
      tensorferry.channel.providers = [%s]
      """;

  private final ActorSystem<Void> system;
  private final TensorCluster cluster;
  private final ArteryMover artery = new ArteryMover();
  private final AtomicInteger unreachable = new AtomicInteger();

  private ClusterScenario(String provider) {
    system =
        ActorSystem.create(
            Behaviors.empty(),
            "benchmark",
            ConfigFactory.load(ConfigFactory.parseString(SETTINGS.formatted(provider))));
    cluster = TensorCluster.get(system);
    ActorRef<UnreachableMember> counter =
        system.systemActorOf(
            Behaviors.receiveMessage(
                marked -> {
                  unreachable.incrementAndGet();
                  return Behaviors.same();
                }),
            "counter",
            Props.empty());
    Cluster.get(system).subscriptions().tell(Subscribe.create(counter, UnreachableMember.class));
  }

  /** Takes a provider, and for the second process also {@code owner}. */
  public static void main(String[] arguments) {
    // SLF4J complains if two threads race to start it.
    LoggerFactory.getILoggerFactory();
    int status = 0;
    try {
      if (arguments.length > 1) {
        new ClusterScenario(arguments[0]).own();
      } else {
        measure(arguments[0]);
      }
    } catch (IOException | RuntimeException e) {
      System.err.println("cluster: " + e);
      status = 1;
    }
    Runtime.getRuntime().halt(status);
  }

  private static void measure(String provider) throws IOException {
    Process owner =
        new ProcessBuilder(Main.javaCommand(ClusterScenario.class, provider, "owner"))
            .redirectError(ProcessBuilder.Redirect.INHERIT)
            .start();
    ClusterScenario fetcher = new ClusterScenario(provider);
    try (BufferedReader output = owner.inputReader(UTF_8)) {
      Iterator<String> lines = output.lines().iterator();
      Table table = new Table(provider);
      fetcher.compareWithArtery(TensorRef.parse(lines.next()), lines.next(), table);
      TensorRef large = TensorRef.parse(lines.next());
      table.report(
          "Fetching 1 GiB again and again",
          gbPerSecond(() -> fetcher.fetch(large), Load.GIB, LARGE_SECONDS),
          "GB/s");
      owner.getOutputStream().close();
      int marked = fetcher.unreachable.get() + Integer.parseInt(lines.next());
      table.check("Members marked unreachable in the run", marked, "", Table.Target.atMost(0));
    }
  }

  /** Prints what there is to fetch, and when its input ends, how often it marked the fetcher. */
  private void own() throws IOException {
    join(system.address());
    mark(ArteryMover.BUFFER);
    TensorRef large = lease(Load.GIB);
    System.out.println(lease(ArteryMover.BYTES) + "\n" + artery.serve() + "\n" + large);
    System.in.readAllBytes();
    System.out.println(unreachable.get());
  }

  private void compareWithArtery(TensorRef ref, String arteryPath, Table table) {
    join(ref.owner());
    while (cluster.members("bench").size() < 2) {
      LockSupport.parkNanos(10_000_000);
    }
    Runnable move = artery.fetcherFrom(arteryPath);
    Runnable checkedMove =
        () -> {
          move.run();
          checkAndErase(ArteryMover.BUFFER);
        };
    double[] rates =
        Rig.medians(
            () -> gbPerSecond(() -> fetch(ref), ArteryMover.BYTES, SAMPLE_SECONDS),
            () -> gbPerSecond(checkedMove, ArteryMover.BYTES, SAMPLE_SECONDS));
    table.compare(
        "Fetching 64 MiB by `TensorRef` vs `artery-tcp`",
        rates[0],
        rates[1],
        "GB/s",
        Table.Target.atLeast(3));
  }

  private void join(Address seed) {
    Cluster.get(system).manager().tell(Join.create(seed));
  }

  private TensorRef lease(int bytes) {
    Tensor tensor = Tensorferry.get(system).allocateUninitialized(DType.U8, bytes);
    mark(tensor.bytes());
    return cluster.lease(TensorMessage.of("w", tensor), PATIENCE).ref();
  }

  private void fetch(TensorRef ref) {
    try (TensorMessage copy = cluster.fetch(ref, PATIENCE).join()) {
      checkAndErase(copy.tensor("w").bytes());
    }
  }

  /** Writes to every page, so that none is the kernel's shared page of zeros. */
  private static void mark(ByteBuffer bytes) {
    for (int at = 0; at < bytes.limit(); at += 4 * Load.KIB) {
      bytes.putInt(at, at + 1);
    }
  }

  // Erased, since the next copy may land in the same memory.
  private static void checkAndErase(ByteBuffer bytes) {
    for (int at : new int[] {0, bytes.limit() - 4 * Load.KIB}) {
      if (bytes.getInt(at) != at + 1) {
        throw new IllegalStateException("a copy is wrong at byte " + at);
      }
      bytes.putInt(at, 0);
    }
  }

  private static double gbPerSecond(Runnable move, long bytes, double seconds) {
    long startNs = System.nanoTime();
    long moves = 0;
    do {
      move.run();
      moves++;
    } while (System.nanoTime() - startNs < seconds * 1e9);
    return (double) (moves * bytes) / (double) (System.nanoTime() - startNs);
  }
}
