package io.tensorferry.tests.channel;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Answer;
import io.tensorferry.actors.Channel.Closed;
import io.tensorferry.actors.Channel.Event;
import io.tensorferry.actors.Channel.Offer;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.Channel.Returned;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.CloseReason.Kind;
import java.time.Duration;
import java.util.EnumSet;
import java.util.List;
import java.util.Optional;
import java.util.SplittableRandom;
import java.util.function.BooleanSupplier;

/** Plays a {@link Scenario} on a real channel, and checks what both ends saw against each other. */
final class ModelRun {
  /** A step that waits gives the channel time to reach a later stage. No check depends on it. */
  private static final Duration STEP_WAIT = Duration.ofMillis(1);

  private record Side(End end, ModelSender sender, ModelReceiver receiver) {}

  private final Scenario scenario;
  private final Side client;
  private final Side server;
  private final List<Side> sides;
  private boolean open = true;
  private boolean aborted;
  private int closedEnds;

  ModelRun(Rig rig, Scenario scenario) {
    this.scenario = scenario;
    Link link = rig.open(scenario.client().overrides(), scenario.server().overrides());
    ModelSender fromClient = new ModelSender(rig, link.client(), scenario.client());
    ModelSender fromServer = new ModelSender(rig, link.server(), scenario.server());
    client =
        new Side(
            link.client(),
            fromClient,
            new ModelReceiver(rig, link.client(), scenario.client(), fromServer.sends));
    server =
        new Side(
            link.server(),
            fromServer,
            new ModelReceiver(rig, link.server(), scenario.server(), fromClient.sends));
    sides = List.of(client, server);
  }

  void play() {
    for (Scenario.Step step : scenario.steps()) {
      apply(step.byClient() ? client : server, step.action(), new SplittableRandom(step.seed()));
      sides.forEach(side -> takeEvents(side, Duration.ZERO));
    }
    unblockUntil(
        "every send is answered",
        () -> sides.stream().noneMatch(side -> side.sender.awaitsAnswers()));
    if (open) {
      apply(client, Scenario.Action.CLOSE, new SplittableRandom(0));
    }
    unblockUntil("both ends have closed", () -> closedEnds == 2);
    takeEventsUntil(
        "all memory is back and every loss is reported",
        () -> {},
        () ->
            sides.stream()
                .noneMatch(
                    side ->
                        side.receiver.awaitsMemory()
                            || side.sender.awaitsReports(peerOf(side).receiver)));
    for (Side side : sides) {
      side.end.inspect();
      takeEvents(side, Duration.ZERO);
    }
    for (Side side : sides) {
      side.sender.check(peerOf(side).receiver, aborted);
      side.receiver.check();
      CloseReason reason = side.end.first(Closed.class).reason();
      assertThat(reason.kind())
          .as("%s", reason)
          .isIn(
              aborted
                  ? EnumSet.of(Kind.CLOSED, Kind.PEER_CLOSED, Kind.TIMED_OUT, Kind.PEER_LOST)
                  : EnumSet.of(Kind.CLOSED, Kind.PEER_CLOSED));
    }
  }

  private void apply(Side side, Scenario.Action action, SplittableRandom random) {
    switch (action) {
      case SEND -> side.sender.send(random);
      case CANCEL_SEND -> side.sender.cancel(random);
      case SUPPLY -> side.receiver.supply(random);
      case DECLINE -> side.receiver.decline(random);
      case CANCEL_RECEIVE -> side.receiver.cancel(random);
      case RELEASE -> side.receiver.release(random);
      case RESUME -> side.end.tell(Channel.resume());
      case WAIT -> takeEvents(side, STEP_WAIT);
      case CLOSE, ABORT -> {
        open = false;
        aborted |= action == Scenario.Action.ABORT;
        side.end.tell(
            action == Scenario.Action.ABORT ? Channel.close(Duration.ZERO) : Channel.close());
      }
    }
  }

  private void unblockUntil(String goal, BooleanSupplier reached) {
    SplittableRandom random = new SplittableRandom(0);
    takeEventsUntil(goal, () -> sides.forEach(side -> side.receiver.unblock(random)), reached);
  }

  private void takeEventsUntil(String goal, Runnable meanwhile, BooleanSupplier reached) {
    Rig.awaitTrue(
        () ->
            "waited in vain until "
                + goal
                + ": "
                + client.sender.sends
                + " and "
                + server.sender.sends,
        () -> {
          meanwhile.run();
          sides.forEach(side -> takeEvents(side, Duration.ZERO));
          return reached.getAsBoolean();
        });
  }

  private void takeEvents(Side side, Duration wait) {
    for (Optional<Event> next = side.end.poll(Event.class, wait);
        next.isPresent();
        next = side.end.poll(Event.class, Duration.ZERO)) {
      Event event = next.get();
      if (event instanceof Answer answer) {
        side.sender.onAnswer(answer, open);
      } else if (event instanceof Offer offer) {
        side.receiver.onOffer(offer);
      } else if (event instanceof Received received) {
        side.receiver.onReceived(received);
      } else if (event instanceof Returned returned) {
        side.receiver.onReturned(returned);
      } else if (event instanceof Closed) {
        closedEnds++;
      }
    }
  }

  private Side peerOf(Side side) {
    return side == client ? server : client;
  }
}
