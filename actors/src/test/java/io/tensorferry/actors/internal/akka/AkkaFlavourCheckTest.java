package io.tensorferry.actors.internal.akka;

import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import akka.actor.typed.ActorSystem;
import akka.actor.typed.javadsl.Behaviors;
import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import org.junit.jupiter.api.Test;

class AkkaFlavourCheckTest {
  @Test
  void aJarForAnotherLibraryStopsTheSystemFromStarting() {
    Config mixed = ConfigFactory.parseString("tensorferry-jars.other.streams = on");
    assertThatIllegalStateException()
        .isThrownBy(() -> ActorSystem.create(Behaviors.empty(), "mixed", mixed))
        .withMessageContainingAll("[actors] for akka", "[streams] for other", "keep only");
  }
}
