package io.tensorferry.actors.internal.akka;

import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import akka.actor.testkit.typed.javadsl.TestProbe;
import akka.actor.typed.ActorRef;
import akka.actor.typed.MailboxSelector;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.internal.loop.Loop;
import io.tensorferry.actors.internal.loop.Threads;
import java.time.Duration;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class LoopDispatcherTest {
  private static final Duration PATIENCE = Duration.ofSeconds(30);

  private final ActorTestKit kit = ActorTestKit.create();
  private final Threads threads = new Threads("test");
  private final Loop loop = threads.createLoops(1, Duration.ZERO).get(0);

  @AfterEach
  void stop() throws InterruptedException {
    kit.shutdownTestKit();
    threads.stop(PATIENCE);
  }

  // Else a close could be answered as a success before an earlier send has been counted as lost.
  @Test
  void aLateCommandDoesNotOvertakeThoseLeftInTheMailbox() {
    TestProbe<Object> answered = kit.createTestProbe();
    LoopDispatcher.register(
        kit.system().classicSystem().dispatchers(),
        loop,
        (actor, command) -> {
          answered.ref().tell(command);
          if (command.equals("post")) {
            actor.tell("close", actor);
          }
          return true;
        });
    threads.start();
    ActorRef<String> actor =
        kit.spawn(
            Behaviors.<String>receive(
                (context, stop) -> {
                  context.getSelf().tell("post");
                  context.getSelf().tell("send");
                  return Behaviors.stopped();
                }),
            MailboxSelector.fromConfig("tensorferry.internal.mailbox")
                .withDispatcherFromConfig(loop.dispatcherId()));
    actor.tell("stop");
    assertThat(answered.receiveSeveralMessages(3, PATIENCE))
        .containsExactly("post", "send", "close");
    actor.tell("inspect");
    answered.expectMessage(PATIENCE, "inspect");
  }
}
