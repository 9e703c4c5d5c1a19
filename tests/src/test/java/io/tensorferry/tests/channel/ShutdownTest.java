package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DELIVERED;
import static io.tensorferry.actors.Outcome.NOT_SENT;
import static io.tensorferry.tests.channel.Rig.LARGE;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import akka.Done;
import akka.actor.CoordinatedShutdown;
import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Behavior;
import akka.actor.typed.SupervisorStrategy;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Established;
import io.tensorferry.actors.Channel.Event;
import io.tensorferry.actors.Channel.Offer;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.ChannelState;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Listener;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.Send;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The phases of a coordinated shutdown, and users' code that fails. */
class ShutdownTest extends SharedRig {
  private static final String OFFERS = "receive-mode = offers";

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void itUnbindsThenFinishesOpenTransfersThenCloses(boolean leaverReceives) {
    // With a close that cannot wait, only the phase before it can save the transfer.
    Rig leaver = leaver("20m", "1ms");
    End leaving = leaver.end();
    try (leaver.log) {
      CompletableFuture<Void> finishing = start(leaver, "service-requests-done");
      CompletableFuture<Void> stopping = start(leaver, "service-stop");
      Listener listener =
          Rig.await(leaver.ferry.listen(Rig.ANY_PORT, leaving.ref(), leaver.settings(OFFERS)));
      End staying = rig.dial(listener.endpoint(), OFFERS);
      End sender = leaverReceives ? staying : leaving;
      End receiver = leaverReceives ? leaving : staying;
      sender.send(0, LARGE);
      Offer offer = receiver.take(Offer.class);

      leaver.system.terminate();
      Rig.await(finishing);
      assertThat(listener.whenClosed()).isCompleted();
      rig.dial(listener.endpoint(), "").expectClosed(Kind.UNREACHABLE);
      assertThat(leaving.inspect().state()).isEqualTo(ChannelState.ESTABLISHED);
      assertThat(stopping).isNotDone();

      offer.acceptIntoPool();
      if (leaverReceives) {
        staying.expectAnswer(0, DELIVERED);
      } else {
        staying.receive(0, LARGE);
      }
      Rig.await(stopping);
      staying.first(Channel.Closed.class);
    } finally {
      leaver.terminate();
    }
    leaving.all(Received.class).forEach(received -> received.message().close());
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void itWaitsForAReplyThatIsOwed(boolean untilTheLastPhase) {
    Rig leaver = leaver(untilTheLastPhase ? "100ms" : "20m", "20m");
    try (leaver.log) {
      CompletableFuture<Void> finishing = start(leaver, "service-requests-done");
      CompletableFuture<Void> stopping = start(leaver, "service-stop");
      End server = leaver.end();
      AsyncChannel client =
          Rig.await(
              AsyncChannel.connect(rig.system, leaver.listen(server.ref(), ""), rig.settings("")));
      var reply = client.ask(rig.message(0, SMALL), Rig.PATIENCE);
      Received request = server.receive(0, SMALL);
      leaver.system.terminate();
      Rig.await(finishing);
      if (untilTheLastPhase) {
        Rig.awaitTrue(() -> "it still takes messages", () -> isDeclined(client));
      } else {
        assertThat(isDeclined(client)).isFalse();
        assertThat(stopping).isNotDone();
      }

      server.tell(Channel.send(Requests.reply(request.message(), leaver.message(1, LARGE))));
      Rig.await(reply).close();
      assertThat(Rig.await(client.whenClosed()).reason().kind()).isEqualTo(Kind.PEER_CLOSED);
    } finally {
      leaver.terminate();
    }
  }

  private static boolean isDeclined(AsyncChannel channel) {
    var sent = channel.send(TensorMessage.of(Map.of()), Send::confirmDelivery).result();
    return Rig.await(
        sent.handle(
            (outcome, failure) ->
                failure != null && failure.getMessage().contains("shutting down")));
  }

  @Test
  void aGuardianThatCrashesAsHandlerIsNoOrderlyClose() {
    End server = rig.end();
    Endpoint endpoint = rig.listen(server.ref(), "");
    Behavior<Event> crashing =
        Behaviors.setup(
            context -> {
              Tensorferry.get(context.getSystem()).connect(endpoint, context.getSelf());
              return Behaviors.receive(Event.class)
                  .onMessage(
                      Established.class,
                      up -> {
                        throw new IllegalStateException("the test's own failure");
                      })
                  .build();
            });
    Rig.await(ActorSystem.create(crashing, "crashing").getWhenTerminated());
    server.expectClosed(Kind.PEER_LOST);
  }

  @Test
  void aTransferThatCannotFinishDoesNotHoldUpTheClose() {
    Rig leaver = leaver("100ms", "20m");
    End client;
    try (leaver.log) {
      End server = leaver.end();
      client = rig.dial(leaver.listen(server.ref(), OFFERS), "");
      client.send(0, LARGE);
      server.take(Offer.class);
    } finally {
      leaver.terminate();
    }
    client.expectAnswer(0, NOT_SENT);
    client.expectClosed(Kind.PEER_CLOSED);
  }

  @Test
  void aReconnectingChannelDeliversWhatWaitsAndThenEnds() {
    Rig leaver = leaver("20m", "20m");
    try (leaver.log) {
      CompletableFuture<Void> finishing = start(leaver, "service-requests-done");
      Inbox<ConnectionRequest> gatekeeper = new Inbox<>(rig);
      End client = leaver.end();
      leaver.ferry.keepConnected(
          rig.listenForRequests(gatekeeper, ""), client.ref(), leaver.settings(""));
      client.send(0, LARGE);
      leaver.system.terminate();
      Rig.await(finishing);
      gatekeeper.take(ConnectionRequest.class).reject("not yet");
      End server = rig.end();
      gatekeeper.take(ConnectionRequest.class).accept(server.ref());
      server.receive(0, LARGE);
      server.expectClosed(Kind.PEER_CLOSED);
    } finally {
      leaver.terminate();
    }
    assertThat(leaver.ferry.pool().bytesInUse()).isZero();
  }

  @Test
  void aHandlerThatThrowsOnTheLoopEndsOnlyItsOwnChannel() {
    Link bystander = rig.open();
    ActorRef<Event> throwing =
        rig.spawn(
            Behaviors.supervise(
                    Behaviors.<Event>receiveMessage(
                        event -> {
                          if (event instanceof Received received) {
                            try (TensorMessage message = received.message()) {
                              throw new IllegalStateException("the test fails on " + message);
                            }
                          }
                          return Behaviors.same();
                        }))
                .onFailure(SupervisorStrategy.stop().withLoggingEnabled(false)),
            bystander.server().first(Established.class).loopProps());
    End client = rig.dial(rig.listen(throwing, ""), "");
    for (int i = 0; i < 10; i++) {
      client.send(i, i % 2 == 0 ? SMALL : LARGE);
    }
    client.outcomes(10);
    client.expectClosed(Kind.PEER_LOST);
    bystander.expectAlive();
  }

  @ParameterizedTest
  @ValueSource(classes = {IllegalStateException.class, AssertionError.class, IOException.class})
  void callbacksThatThrowLeaveTheirChannelWorking(Class<? extends Throwable> type)
      throws ReflectiveOperationException {
    Throwable own = type.getConstructor().newInstance();
    Runnable fail = () -> throwUnchecked(own);
    End server = rig.end();
    AsyncChannel channel =
        Rig.await(AsyncChannel.connect(rig.system, rig.listen(server.ref(), ""), rig.settings("")));
    try (TensorMessage kept = rig.message(0, LARGE)) {
      Consumer<Send> options = send -> fail.run();
      assertThatThrownBy(() -> channel.send(kept, options)).isSameAs(own);
      assertThat(kept.isOpen()).isTrue();
    }
    var afterSend = channel.send(rig.message(1, LARGE)).result().thenRun(fail);
    var afterReceive =
        channel
            .receive()
            .thenAccept(
                message -> {
                  message.orElseThrow().close();
                  fail.run();
                });
    server.receive(1, LARGE);
    server.send(2, LARGE);
    server.send(3, LARGE);
    assertThatThrownBy(() -> Rig.await(afterSend)).hasCause(own);
    assertThatThrownBy(() -> Rig.await(afterReceive)).hasCause(own);
    try (TensorMessage next = Rig.await(channel.receive()).orElseThrow()) {
      Patterns.check(next, 3);
    }
    Rig.await(channel.close());
  }

  @SuppressWarnings("unchecked")
  private static <T extends Throwable> void throwUnchecked(Throwable thrown) throws T {
    throw (T) thrown;
  }

  private static Rig leaver(String finishing, String stopping) {
    return new Rig(
        "tcp",
        """
        akka.coordinated-shutdown.phases {
          service-unbind.timeout = 20m
          service-requests-done.timeout = %s
          service-stop.timeout = %s
        }
        """
            .formatted(finishing, stopping));
  }

  /** Completes when that phase starts. */
  private static CompletableFuture<Void> start(Rig of, String phase) {
    CompletableFuture<Void> started = new CompletableFuture<>();
    CoordinatedShutdown.get(of.system)
        .addTask(
            phase,
            "test",
            () -> {
              started.complete(null);
              return CompletableFuture.completedFuture(Done.getInstance());
            });
    return started;
  }
}
