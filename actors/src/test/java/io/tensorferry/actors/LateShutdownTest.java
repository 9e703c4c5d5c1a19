package io.tensorferry.actors;

import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.typed.ActorSystem;
import akka.actor.typed.javadsl.Behaviors;
import java.time.Duration;
import org.junit.jupiter.api.Test;

class LateShutdownTest {
  @Test
  void aPhaseThatOutlivesTheSchedulerDoesNotFail() {
    ActorSystem<Void> system = ActorSystem.create(Behaviors.empty(), "late");
    system.terminate();
    system.getWhenTerminated().toCompletableFuture().join();
    assertThat(Shutdown.after(system, Duration.ofHours(1))).isCompleted();
  }
}
