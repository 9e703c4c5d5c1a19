package io.tensorferry.cluster;

import akka.actor.Address;
import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.Outcome;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorMessage;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The downstream half of one member's part in a broadcast: passes the bytes to the next member,
 * goes round one that fails, and collects the outcomes of all that follow. In the broadcasts'
 * actor.
 *
 * <p>It lasts until every later member has an outcome, even when the next one has all the bytes:
 * that one may die before it has passed them on.
 */
final class Feed {
  private static final int PIECES_IN_FLIGHT = 4;

  /** One attempt at feeding one member. */
  private static final class Leg {
    @Nullable ActorRef<Channel.Command> channel;

    /** Where the next piece starts, or -1 until the member has said. */
    long offset = -1;

    int pieces;
  }

  final Waybill waybill;
  final Map<Address, String> outcomes = new HashMap<>();

  private final Broadcasts hub;
  private final Cargo cargo;
  private final Set<Address> followers;
  private final Consumer<Map<Address, String>> onNews;

  private @Nullable Leg leg;
  private int place;
  private int reopenings = Node.REOPENINGS;
  private long availableBytes;
  private long sentBytes;
  private int unansweredPieces;
  private boolean paused = true;
  private boolean gaveWay;
  private boolean stopped;

  /** {@code onNews} gets new outcomes, and none when this gives way or is done with a piece. */
  Feed(Broadcasts hub, Waybill waybill, Cargo cargo, Consumer<Map<Address, String>> onNews) {
    this.hub = hub;
    this.waybill = waybill;
    this.cargo = cargo;
    this.onNews = onNews;
    followers = new HashSet<>(waybill.route());
    hub.add(this);
  }

  boolean isSettled() {
    return outcomes.size() == followers.size();
  }

  boolean isFeeding() {
    return leg != null;
  }

  boolean hasGivenWay() {
    return gaveWay;
  }

  boolean usesMemory() {
    return unansweredPieces > 0;
  }

  long sentBytes() {
    return sentBytes;
  }

  /** The first {@code bytes} of the cargo can be passed on. */
  void provide(long bytes) {
    availableBytes = bytes;
    sendPieces();
  }

  /**
   * Starts no new leg. A member that is cut off from upstream may never get the rest, so it must
   * not take a later member away from one that will.
   */
  void pause() {
    paused = true;
  }

  void resume() {
    paused = false;
    gaveWay = false;
    startLeg();
  }

  /** Sends nothing more, so the cargo can be released. */
  void stop() {
    stopped = true;
    leg = null;
    hub.remove(this);
  }

  void onStep(ActorRef<Channel.Command> channel, Step step, Fields fields) {
    if (leg == null || !channel.equals(leg.channel)) {
      return;
    }
    switch (step) {
      case READY -> {
        leg.offset = Math.max(0, fields.number("offset"));
        reopenings = Node.REOPENINGS;
        sendPieces();
      }
      case OUTCOMES -> note(readOutcomes(fields));
      case REFUSED -> goRound(Text.reason(fields.text("reason")));
      case SUPERSEDED -> giveWay();
      default -> throw new IllegalArgumentException(step + " does not go upstream");
    }
  }

  void onClosed(ActorRef<Channel.Command> channel, CloseReason reason) {
    if (leg == null || !channel.equals(leg.channel)) {
      return;
    }
    if (reason.isFailure()) {
      goRound(reason.message());
    } else {
      reopen(reason.message());
    }
  }

  private void startLeg() {
    if (stopped || paused || leg != null || isSettled()) {
      return;
    }
    // One that has the message still passes it on. One that has failed does not.
    while (!outcomes.getOrDefault(member(), Step.DELIVERED).equals(Step.DELIVERED)) {
      place++;
    }
    Leg started = new Leg();
    leg = started;
    var unused =
        hub.channelTo(member())
            .whenCompleteAsync(
                (channel, failure) -> {
                  if (!started.equals(leg)) {
                    return;
                  }
                  if (paused) {
                    leg = null;
                  } else if (failure == null) {
                    open(started, channel);
                  } else {
                    goRound(String.valueOf(Node.cause(failure).getMessage()));
                  }
                },
                hub);
  }

  private void open(Leg opening, ActorRef<Channel.Command> channel) {
    opening.channel = channel;
    TensorMessage open;
    try {
      open = waybill.openFor(place, hub.node.ferry.pool());
    } catch (IllegalStateException e) {
      goRound("at " + hub.node.self + ", " + e.getMessage());
      return;
    }
    hub.send(
        channel,
        open,
        waybill,
        answer -> {
          if (opening.equals(leg) && !answer.succeeded() && answer.outcome() != Outcome.UNKNOWN) {
            reopen(answer.reason());
          }
        });
  }

  private void sendPieces() {
    Leg current = leg;
    while (current != null
        && current.channel != null
        && current.offset >= 0
        && current.offset < availableBytes
        && current.pieces < PIECES_IN_FLIGHT) {
      TensorMessage piece =
          cargo.cut(
              current.offset,
              Math.min(hub.node.settings.pieceBytes, availableBytes - current.offset),
              Step.PIECE.metadata(
                  waybill.id(), waybill.rank(), Map.of("offset", Long.toString(current.offset))));
      current.offset += piece.byteSize();
      current.pieces++;
      unansweredPieces++;
      sentBytes += piece.byteSize();
      hub.send(current.channel, piece, waybill, answer -> onPieceAnswered(current, answer));
    }
  }

  // Any failure but a refusal is followed by the channel's Closed or the deadline, which say more.
  private void onPieceAnswered(Leg sentOn, Channel.Answer answer) {
    unansweredPieces--;
    if (stopped) {
      onNews.accept(Map.of());
    } else if (sentOn.equals(leg) && answer.succeeded()) {
      sentOn.pieces--;
      sendPieces();
    } else if (sentOn.equals(leg) && answer.outcome() == Outcome.DECLINED) {
      if (answer.reason().contains(Step.SUPERSEDED.name())) {
        giveWay();
      } else {
        goRound(answer.reason());
      }
    }
  }

  /** A member further up feeds the next one now, so it has gone round this one. */
  private void giveWay() {
    leg = null;
    gaveWay = true;
    pause();
    onNews.accept(Map.of());
  }

  private void reopen(String reason) {
    if (reopenings-- == 0) {
      goRound(reason);
    } else {
      leg = null;
      hub.after(Node.REOPENING_DELAY, this::startLeg);
    }
  }

  private void goRound(String reason) {
    Address failed = member();
    leg = null;
    place++;
    reopenings = Node.REOPENINGS;
    note(Map.of(failed, reason));
    startLeg();
  }

  private void note(Map<Address, String> reported) {
    Map<Address, String> news = new HashMap<>();
    reported.forEach(
        (member, outcome) -> {
          String known = outcomes.get(member);
          boolean better = known == null || (outcome.equals(Step.DELIVERED) && !known.isEmpty());
          if (better && followers.contains(member)) {
            news.put(member, outcome);
          }
        });
    outcomes.putAll(news);
    onNews.accept(news);
  }

  private Address member() {
    return waybill.route().get(place);
  }

  private static Map<Address, String> readOutcomes(Fields fields) {
    Map<Address, String> read = new HashMap<>();
    fields
        .values()
        .forEach(
            (key, outcome) -> {
              if (key.startsWith(Step.OUTCOME_OF)) {
                read.put(
                    Fields.parseAddress(key.substring(Step.OUTCOME_OF.length())),
                    Text.reason(outcome));
              }
            });
    return read;
  }
}
