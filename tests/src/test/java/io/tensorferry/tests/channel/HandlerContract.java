package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DECLINED;
import static io.tensorferry.actors.Outcome.DELIVERED;
import static io.tensorferry.tests.channel.Rig.LARGE;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.Props;
import akka.actor.typed.SupervisorStrategy;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Answer;
import io.tensorferry.actors.Channel.Closed;
import io.tensorferry.actors.Channel.Established;
import io.tensorferry.actors.Channel.Event;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.tensors.TensorMessage;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Whatever a handler does, and wherever it runs, nothing leaks for good. */
interface HandlerContract extends OnRig {
  int QUEUED = 6;

  @ParameterizedTest
  @CsvSource({"false, pool", "true, pool", "false, posted", "true, posted"})
  default void aHandlerThatStopsLeaksNothingAndAbortsItsChannel(boolean adapted, String mode) {
    CompletableFuture<Void> mailboxFilled = new CompletableFuture<>();
    ActorRef<Event> handler =
        spawn(
            adapted,
            Behaviors.receiveMessage(
                event -> {
                  if (event instanceof Established established && mode.equals("posted")) {
                    for (int i = 0; i < 2 * QUEUED; i++) {
                      established.channel().tell(Channel.post(rig().buffers(LARGE)));
                    }
                  } else if (event instanceof Received received) {
                    received.message().close();
                    Rig.await(mailboxFilled);
                    return Behaviors.stopped();
                  }
                  return Behaviors.same();
                }));
    End client = fillMailbox(handler, "receive-mode = " + mode);
    mailboxFilled.complete(null);
    assertThat(client.expectClosed(Kind.PEER_LOST).reason().message()).contains("handler crashed");
    rig().awaitEmptyPool();
  }

  @ParameterizedTest
  @CsvSource({"close, PEER_CLOSED", "abort, PEER_LOST", "crash, PEER_LOST"})
  default void whatAHandlerSentArrivesAndThenThePeerLearnsHowItEnded(String ending, Kind seen) {
    Behavior<Object> sender =
        Behaviors.receiveMessage(
            event -> {
              if (!(event instanceof Established up)) {
                return Behaviors.same();
              }
              up.channel().tell(Channel.send(rig().message(0, LARGE)));
              if (ending.equals("crash")) {
                throw new IllegalStateException("the test's own failure");
              }
              up.channel()
                  .tell(ending.equals("close") ? Channel.close() : Channel.abort("no disk"));
              return Behaviors.stopped();
            });
    var quiet =
        Behaviors.supervise(sender).onFailure(SupervisorStrategy.stop().withLoggingEnabled(false));
    End client = rig().dial(rig().listen(spawn(false, quiet), ""), "");
    client.receive(0, LARGE);
    assertThat(client.expectClosed(seen).reason().message().contains("no disk"))
        .isEqualTo(ending.equals("abort"));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  default void aHandlerThatRestartsLosesOnlyTheMessageThatItDropped(boolean adapted) {
    CompletableFuture<Void> mailboxFilled = new CompletableFuture<>();
    AtomicInteger seen = new AtomicInteger();
    Behavior<Object> throwingOnce =
        Behaviors.receiveMessage(
            event -> {
              if (event instanceof Received received) {
                if (seen.incrementAndGet() == 1) {
                  Rig.await(mailboxFilled);
                  throw new IllegalStateException("the test's own failure");
                }
                received.message().close();
              }
              return Behaviors.same();
            });
    End client =
        fillMailbox(
            spawn(
                adapted,
                Behaviors.supervise(throwingOnce)
                    .onFailure(SupervisorStrategy.restart().withLoggingEnabled(false))),
            "");
    mailboxFilled.complete(null);
    client.send(QUEUED, LARGE);
    client.expectAnswer(QUEUED, DELIVERED);
    Rig.awaitTrue(() -> "the handler saw only " + seen, () -> seen.get() == QUEUED + 1);
    expectOneCollectedMessage();
  }

  @Test
  default void aDroppedMessageIsReportedAndItsBudgetReturns() {
    ActorRef<Event> dropping =
        spawn(
            false,
            Behaviors.receiveMessage(
                event -> {
                  if (event instanceof Received received
                      && received.message().byteSize() == SMALL) {
                    received.message().close();
                  }
                  return Behaviors.same();
                }));
    End client = rig().dial(rig().listen(dropping, "budget = 1"), "");
    client.send(0, LARGE);
    client.expectAnswer(0, DELIVERED);
    client.send(1, SMALL);
    expectOneCollectedMessage();
    client.expectAnswer(1, DELIVERED);
  }

  @ParameterizedTest
  @CsvSource({"false, pool", "true, pool", "false, offers"})
  default void whatAHandlerLeavesUnhandledIsFreedAtOnce(boolean adapted, String mode) {
    ActorRef<Event> handler =
        spawn(adapted, Behaviors.receiveMessage(event -> Behaviors.unhandled()));
    End client = rig().dial(rig().listen(handler, "budget = 1, receive-mode = " + mode), "");
    client.send(0, LARGE);
    client.send(1, SMALL);
    assertThat(client.outcomes(2).values())
        .containsOnly(mode.equals("pool") ? DELIVERED : DECLINED);
    rig().awaitEmptyPool();
  }

  @Test
  default void aUsersActorRunsOnItsChannelsLoop() {
    Link link = rig().open();
    List<String> threads = new ArrayList<>();
    for (End end : List.of(link.client(), link.server())) {
      CompletableFuture<String> thread = new CompletableFuture<>();
      ActorRef<Answer> onLoop =
          rig()
              .spawn(
                  Behaviors.receiveMessage(
                      answer -> {
                        thread.complete(Thread.currentThread().getName());
                        return Behaviors.stopped();
                      }),
                  end.first(Established.class).loopProps());
      end.tell(Channel.send(rig().message(0, LARGE)).answerTo(onLoop, 0));
      threads.add(Rig.await(thread));
    }
    assertThat(threads).doesNotHaveDuplicates().allMatch(name -> name.contains("tensorferry-loop"));
  }

  @Test
  default void aHandlerOnTheLoopEchoes() {
    End client =
        rig().dial(rig().listen(rig().spawn(PeerMain.echo(), rig().ferry.loopProps()), ""), "");
    for (int i = 0; i < rig().scaled(200, 10); i++) {
      client.send(i, i % 5 == 0 ? LARGE : SMALL);
      client.receive(i, i % 5 == 0 ? LARGE : SMALL);
    }
  }

  @Test
  default void aTerminatedActorSystemEndsItsChannelsAndLeavesNoThread() {
    End server = rig().end();
    Endpoint endpoint = rig().listen(server.ref(), "");
    Set<Thread> before = Thread.getAllStackTraces().keySet();
    Rig guest = new Rig(rig().provider, Rig.nics(rig().provider, 1));
    TensorMessage survivor;
    try (guest.log) {
      End client = guest.dial(endpoint, "");
      server.send(0, LARGE);
      survivor = client.hold(0, LARGE).message();
      server.expectAnswer(0, DELIVERED);
      assertThat(libraryThreadsSince(before)).isNotEmpty();
    } finally {
      guest.terminate();
    }
    assertThat(libraryThreadsSince(before)).isEmpty();
    assertThat(server.first(Closed.class).reason().kind()).isIn(Kind.PEER_CLOSED, Kind.PEER_LOST);
    try (survivor) {
      Patterns.check(survivor, 0);
    }
  }

  /** Leaves out those of the shared actor system, which may start some at any time. */
  private List<String> libraryThreadsSince(Set<Thread> before) {
    return Thread.getAllStackTraces().keySet().stream()
        .filter(thread -> !before.contains(thread))
        .map(Thread::getName)
        .filter(name -> name.contains("tensorferry") && !name.startsWith(rig().system.name() + "-"))
        .toList();
  }

  private ActorRef<Event> spawn(boolean adapted, Behavior<Object> behavior) {
    CompletableFuture<ActorRef<Event>> handler = new CompletableFuture<>();
    rig()
        .spawn(
            Behaviors.<Object>setup(
                context -> {
                  handler.complete(
                      adapted
                          ? context.messageAdapter(Event.class, event -> event)
                          : context.getSelf().narrow());
                  return behavior;
                }),
            Props.empty());
    return Rig.await(handler);
  }

  private End fillMailbox(ActorRef<Event> handler, String overrides) {
    End client = rig().dial(rig().listen(handler, overrides), "");
    for (int i = 0; i < QUEUED; i++) {
      client.send(i, LARGE);
    }
    assertThat(client.outcomes(QUEUED).values()).containsOnly(DELIVERED);
    return client;
  }

  private void expectOneCollectedMessage() {
    AtomicInteger polls = new AtomicInteger();
    Rig.awaitTrue(
        () -> "no leak was reported",
        () -> {
          if (polls.getAndIncrement() % 250 == 0) {
            System.gc();
          }
          return rig().log.text().contains(Rig.LEAK_REPORT);
        });
    assertThat(rig().log.text()).contains("1 received messages and 0 allocated tensors");
    rig().log.clear();
    rig().awaitEmptyPool();
  }
}
