package io.tensorferry.tests.verbs;

import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.typed.ActorSystem;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.verbs.internal.memory.Memory;
import org.junit.platform.console.ConsoleLauncher;

/**
 * Loads what the tests will, so that {@code tests/rdma-suite} can archive those classes on the host
 * and spare the emulated guest from loading them. Its arguments are the JUnit console's.
 */
public final class GuestWarmUp {
  private GuestWarmUp() {}

  public static void main(String[] arguments) {
    assertThat(Memory.allocate(1).isWritable()).isTrue();
    ActorSystem<Void> system = ActorSystem.create(Behaviors.empty(), "warm-up");
    system.terminate();
    system.getWhenTerminated().toCompletableFuture().join();
    ConsoleLauncher.main(arguments);
  }
}
