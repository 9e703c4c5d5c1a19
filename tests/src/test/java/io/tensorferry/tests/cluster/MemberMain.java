package io.tensorferry.tests.cluster;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import akka.actor.Address;
import akka.actor.AddressFromURIString;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Behavior;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Behaviors;
import akka.cluster.typed.Cluster;
import akka.cluster.typed.Down;
import akka.cluster.typed.Join;
import com.typesafe.config.ConfigFactory;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.TensorferryMetrics;
import io.tensorferry.actors.testkit.LeakCheck;
import io.tensorferry.cluster.Broadcast;
import io.tensorferry.cluster.TensorCluster;
import io.tensorferry.cluster.TensorClusterException;
import io.tensorferry.cluster.TensorLease;
import io.tensorferry.cluster.TensorRef;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.LongBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.function.Function;
import java.util.stream.Stream;

/** A cluster member that obeys the lines on its input, and ends with them. */
final class MemberMain {
  private static final Duration PATIENCE = Duration.ofMinutes(3);
  private static final int MIB = 1 << 20;

  // No timeout can pass, so that only a kill makes a failure.
  private static final String SETTINGS =
      """
      akka {
        loglevel = off
        stdout-loglevel = off
        logger-startup-timeout = 3m
        actor.provider = cluster
        remote.artery.canonical { hostname = "%s", port = 0 }
        cluster {
          roles = [test]
          jmx.enabled = off
          retry-unsuccessful-join-after = 1s
          gossip-interval = 200ms
          leader-actions-interval = 200ms
          failure-detector.acceptable-heartbeat-pause = 3m
        }
      }
      tensorferry {
        channel { handshake-timeout = 3m, probe-timeout = 2m, peer-timeout = 3m }
        channel.insecure = on
        cluster.connect-timeout = 3m
      }
      """;

  private final ActorSystem<Void> system;
  private final Tensorferry ferry;
  private final TensorCluster cluster;
  private final Semaphore resumed = new Semaphore(0);
  private final MeterRegistry meters = new SimpleMeterRegistry();
  private TensorLease lease;

  private MemberMain(String host) {
    system =
        ActorSystem.create(
            Behaviors.empty(),
            "test",
            ConfigFactory.load(ConfigFactory.parseString(SETTINGS.formatted(host))));
    ferry = Tensorferry.get(system);
    LeakCheck.start(system); // Else the collector would free a leak while we wait for that.
    cluster = TensorCluster.get(system);
    new TensorferryMetrics(system).bindTo(meters);
    subscribe("test", message -> "received " + describe(message));
    subscribe(
        "shared",
        message -> {
          String file = fileOf(message);
          return "mapped " + describe(message) + " from " + file;
        });
  }

  public static void main(String[] arguments) {
    try {
      MemberMain member = new MemberMain(arguments[0]);
      say(member.system.address());
      new BufferedReader(new InputStreamReader(System.in, UTF_8))
          .lines()
          .forEach(line -> member.obey(line.split(" ")));
    } catch (RuntimeException e) {
      e.printStackTrace();
    }
    Runtime.getRuntime().halt(0);
  }

  private void obey(String[] words) {
    switch (words[0]) {
      case "join" -> Cluster.get(system).manager().tell(Join.create(address(words[1])));
      case "down" -> Cluster.get(system).manager().tell(new Down(address(words[1])));
      case "await-members" -> {
        await(() -> cluster.members("test").size() == Integer.parseInt(words[1]));
        say(cluster.members("test").size());
      }
      case "lease" -> {
        lease = cluster.lease(message(Integer.parseInt(words[1])), PATIENCE);
        say(lease.ref());
      }
      case "release" -> lease.close();
      case "fetch" ->
          cluster
              .fetch(TensorRef.parse(words[1]), PATIENCE)
              .handle(
                  (copy, failure) ->
                      failure == null ? describe(copy) : ((TensorClusterException) failure).kind())
              .thenAccept(MemberMain::say);
      case "broadcast" -> broadcast("test", message(Integer.parseInt(words[1])), words);
      case "share" -> {
        TensorMessage sealed = message(Integer.parseInt(words[1])).seal();
        say(fileOf(sealed));
        broadcast("shared", sealed, words);
      }
      case "halt" -> halt();
      case "halt-midway" -> haltMidway((long) Integer.parseInt(words[1]) * MIB);
      case "resume" -> resumed.release();
      case "bytes-in-use" -> {
        await(() -> ferry.pool().bytesInUse() == 0);
        say(ferry.pool().bytesInUse());
      }
      default -> throw new IllegalArgumentException(words[0]);
    }
  }

  private void subscribe(String topic, Function<TensorMessage, String> describer) {
    Behavior<Broadcast.Received> subscriber =
        Behaviors.receiveMessage(
            received -> {
              say(describer.apply(received.message()));
              return Behaviors.same();
            });
    cluster.subscribe(topic, system.systemActorOf(subscriber, topic, Props.empty()));
  }

  private void broadcast(String topic, TensorMessage message, String[] words) {
    List<Address> members = Arrays.stream(words).skip(2).map(MemberMain::address).toList();
    try (message) {
      Broadcast.Report report =
          cluster.broadcast(topic, message, members, PATIENCE).toCompletableFuture().join();
      say(report.failed().keySet().stream().map(Address::toString).collect(joining(" ")));
      say(report.bytesSent());
    }
  }

  /** Blocks the event loop. */
  private void halt() {
    Behavior<Void> halting =
        Behaviors.setup(
            context -> {
              say("halted");
              resumed.acquire();
              return Behaviors.stopped();
            });
    system.systemActorOf(halting, "halt", ferry.loopProps());
  }

  /**
   * Blocks the event loop once a third of a message has arrived. It looks on the loop, so the
   * transfer cannot finish unseen. The meter counts a broadcast's pieces. A fetch is one message,
   * so it shows only as resident memory, and must be the first that this member receives.
   */
  private void haltMidway(long bytes) {
    long pooled = ferry.pool().bytesInUse();
    long resident = residentBytes();
    long received = receivedBytes();
    Behavior<String> watching =
        Behaviors.receive(
            (context, look) -> {
              long arrived = Math.max(residentBytes() - resident, receivedBytes() - received);
              if (ferry.pool().bytesInUse() - pooled < bytes || arrived < bytes / 3) {
                context.getSelf().tell(look);
                return Behaviors.same();
              }
              say("midway");
              resumed.acquire();
              return Behaviors.stopped();
            });
    system.systemActorOf(watching, "watch-" + bytes, ferry.loopProps()).tell("look");
    say("ok");
  }

  private TensorMessage message(int mebibytes) {
    Tensor tensor = ferry.allocate(DType.I64, (long) mebibytes * MIB / Long.BYTES);
    for (LongBuffer values = tensor.longs(); values.hasRemaining(); ) {
      values.put(valueAt(values.position(), mebibytes));
    }
    return TensorMessage.of("w", tensor);
  }

  /** Closes the message. */
  private static String describe(TensorMessage message) {
    try (message) {
      int mebibytes = (int) (message.byteSize() / MIB);
      for (LongBuffer values = message.tensor("w").longs(); values.hasRemaining(); ) {
        if (valueAt(values.position(), mebibytes) != values.get()) {
          return "a wrong value before " + values.position();
        }
      }
      return mebibytes + " MiB intact";
    }
  }

  private static long valueAt(int index, int seed) {
    return 0x9e3779b97f4a7c15L * index + seed;
  }

  private long receivedBytes() {
    return meters.get("tensorferry.bytes").tag("direction", "receive").functionCounters().stream()
        .mapToLong(counter -> (long) counter.count())
        .sum();
  }

  /** The device and inode that the kernel says are behind a message. */
  private static String fileOf(TensorMessage message) {
    long address = message.tensor("w").address();
    try (Stream<String> lines = Files.lines(Path.of("/proc/self/maps"))) {
      // START-END PERMISSIONS OFFSET DEVICE INODE, in ascending order.
      return lines
          .map(line -> line.split(" +"))
          .filter(words -> address < Long.parseUnsignedLong(words[0].split("-")[1], 16))
          .findFirst()
          .filter(words -> !words[4].equals("0"))
          .map(words -> words[3] + " " + words[4])
          .orElse("the private memory of " + ProcessHandle.current().pid());
    } catch (IOException e) {
      throw new IllegalStateException(e);
    }
  }

  private static long residentBytes() {
    try {
      String status = Files.readString(Path.of("/proc/self/status"));
      return 1024 * Long.parseLong(status.split("VmRSS:")[1].strip().split(" ")[0]);
    } catch (IOException e) {
      throw new IllegalStateException(e);
    }
  }

  private static void await(BooleanSupplier condition) {
    long startNs = System.nanoTime();
    while (!condition.getAsBoolean() && System.nanoTime() - startNs < PATIENCE.toNanos()) {
      LockSupport.parkNanos(10_000_000);
    }
  }

  private static Address address(String text) {
    return AddressFromURIString.parse(text);
  }

  private static void say(Object line) {
    System.out.println(line);
  }
}
