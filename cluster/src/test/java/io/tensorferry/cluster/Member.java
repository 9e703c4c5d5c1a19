package io.tensorferry.cluster;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertThrows;

import akka.actor.Address;
import akka.actor.testkit.typed.javadsl.TestProbe;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.javadsl.Behaviors;
import akka.cluster.typed.Cluster;
import akka.cluster.typed.Down;
import akka.cluster.typed.Join;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Random;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ExecutionException;
import java.util.function.BooleanSupplier;

/** A cluster member inside the test's JVM. */
public final class Member implements AutoCloseable {
  public static final Duration PATIENCE = Duration.ofSeconds(90);

  private static final String SETTINGS =
      """
      akka {
        loglevel = error
        log-dead-letters = off
        logger-startup-timeout = 90s
        actor.provider = cluster
        actor.testkit.typed.single-expect-default = 90s
        remote.artery.canonical { hostname = "127.0.0.1", port = 0 }
        coordinated-shutdown.run-by-actor-system-terminate = off
        coordinated-shutdown.terminate-actor-system = off
        cluster {
          roles = [test]
          jmx.enabled = off
          retry-unsuccessful-join-after = 1s
          gossip-interval = 100ms
          leader-actions-interval = 100ms
          periodic-tasks-initial-delay = 100ms
          failure-detector.acceptable-heartbeat-pause = 90s
        }
      }
      tensorferry.channel { handshake-timeout = 90s, probe-timeout = 60s, peer-timeout = 90s }
      tensorferry.cluster.connect-timeout = 60s
      tensorferry.cluster.broadcast { piece-size = 64KiB, budget-timeout = 90s }
      """;

  public final ActorSystem<Void> system;
  public final Address address;

  Member(String overrides) {
    system =
        ActorSystem.create(
            Behaviors.empty(),
            "test",
            ConfigFactory.load(
                ConfigFactory.parseString(overrides)
                    .withFallback(ConfigFactory.parseString(SETTINGS))));
    address = system.address();
  }

  public static <T> T await(CompletionStage<T> stage) throws Exception {
    return stage.toCompletableFuture().get(PATIENCE.toSeconds(), SECONDS);
  }

  static void assertFails(CompletionStage<?> stage, TensorClusterException.Kind kind, String text) {
    assertThat(assertThrows(ExecutionException.class, () -> await(stage)).getCause())
        .hasMessageContaining(text)
        .isInstanceOfSatisfying(
            TensorClusterException.class, failure -> assertThat(failure.kind()).isEqualTo(kind));
  }

  public static ByteBuffer pattern(long seed, int bytes) {
    byte[] values = new byte[bytes];
    new Random(seed).nextBytes(values);
    return ByteBuffer.wrap(values);
  }

  Member join(Member seed) {
    Cluster.get(system).manager().tell(Join.create(seed.address));
    return this;
  }

  void down(Member other) {
    Cluster.get(system).manager().tell(new Down(other.address));
  }

  void awaitUp(Member other) {
    awaitTrue(() -> cluster().members("test").contains(other.address));
  }

  public void awaitTrue(BooleanSupplier condition) {
    probe()
        .awaitAssert(
            PATIENCE, Duration.ofMillis(10), () -> assertThat(condition.getAsBoolean()).isTrue());
  }

  public void awaitEmptyPool() {
    awaitTrue(() -> pool().bytesInUse() == 0);
  }

  public TensorCluster cluster() {
    return TensorCluster.get(system);
  }

  public TensorPool pool() {
    return Tensorferry.get(system).pool();
  }

  public <T> TestProbe<T> probe() {
    return TestProbe.create(system);
  }

  Tensor tensor(long seed, DType dtype, long... shape) {
    Tensor tensor = pool().allocate(dtype, shape);
    tensor.bytes().put(pattern(seed, (int) tensor.byteSize()));
    return tensor;
  }

  /** One vector of bytes, named {@code w}. */
  public TensorMessage message(long seed, int bytes) {
    return TensorMessage.of("w", tensor(seed, DType.U8, bytes));
  }

  @Override
  public void close() {
    system.terminate();
    system.getWhenTerminated().toCompletableFuture().join();
  }
}
