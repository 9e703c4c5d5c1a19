package io.tensorferry.tests.channel;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Outcome;
import java.lang.ref.WeakReference;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** What stays on the heap of a channel that has closed. */
class ClosedChannelTest {
  @AutoClose private final Rig rig = new Rig("tcp", "");

  @Test
  void aStoppedHandlerThatHeldItsChannelIsCollected() {
    awaitCollected(closeUnderAHandlerThatRemembers());
  }

  @Test
  void itsReferenceHoldsNothingOfItsSessionAndStillAnswers() {
    End client = rig.end();
    WeakReference<?> heldBySession = openAndClose(client);

    awaitCollected(heldBySession);

    client.tell(Channel.send(rig.message(0, Rig.SMALL)));
    client.expectAnswer(null, Outcome.NOT_SENT);
  }

  private WeakReference<?> closeUnderAHandlerThatRemembers() {
    CompletableFuture<ActorRef<Channel.Command>> state = new CompletableFuture<>();
    ActorRef<Channel.Event> handler =
        rig.spawn(
            Behaviors.receiveMessage(
                event -> {
                  if (event instanceof Channel.Closed) {
                    state.complete(event.channel());
                    return Behaviors.stopped();
                  }
                  return Behaviors.same();
                }),
            Props.empty());
    rig.ferry
        .connect(rig.listen(rig.spawn(PeerMain.echo(), Props.empty()), ""), handler)
        .tell(Channel.close());
    return new WeakReference<>(Rig.await(state));
  }

  private WeakReference<?> openAndClose(End client) {
    String heldBySession = UUID.randomUUID().toString();
    ChannelSettings settings = rig.settings("").withMetadata(Map.of("key", heldBySession));
    rig.ferry.connect(rig.listen(rig.end().ref(), ""), client.ref(), settings);
    client.first(Channel.Established.class);
    client.tell(Channel.close());
    client.first(Channel.Closed.class);
    return new WeakReference<>(heldBySession);
  }

  private static void awaitCollected(WeakReference<?> reference) {
    Rig.awaitTrue(
        () -> reference.get() + " is still reachable",
        () -> {
          System.gc();
          return reference.refersTo(null);
        });
  }
}
