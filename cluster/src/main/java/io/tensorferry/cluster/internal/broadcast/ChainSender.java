package io.tensorferry.cluster.internal.broadcast;

import static java.util.Objects.requireNonNull;

import akka.actor.Address;
import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.Outcome;
import io.tensorferry.cluster.internal.members.Fields;
import io.tensorferry.cluster.internal.members.LocalMember;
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
 *
 * <p>A member that can map this one's memory is handed the whole message once that is here. Until
 * then it gets pieces only for the sake of members on other hosts, which would else have to wait.
 */
final class ChainSender {
  static final int PIECES_IN_FLIGHT = 4;

  /** One attempt at sending to one member. */
  private static final class Attempt {
    @Nullable ActorRef<Channel.Command> channel;

    /** Where the next piece starts, or -1 until the member has said. */
    long offset = -1;

    int pieces;

    /** Whether the member is to be handed the whole message, as far as is known. */
    boolean handsOver;

    /** Whether all after it are on its host, so that nobody gains from early pieces. */
    boolean lastHost;
  }

  final BroadcastHeader header;
  final Map<Address, String> outcomes = new HashMap<>();

  private final Broadcasts broadcasts;
  private final Set<Address> followers;
  private final Consumer<Map<Address, String>> onNews;

  private @Nullable MessageBytes memory;
  private @Nullable Attempt attempt;
  private int place;
  private int reopenings = LocalMember.REOPENINGS;
  private long availableBytes;
  private long sentBytes;
  private int unansweredPieces;
  private boolean paused = true;
  private boolean gaveWay;
  private boolean stopped;

  /** {@code onNews} gets new outcomes, and none when this gives way or is done with a piece. */
  ChainSender(
      Broadcasts broadcasts, BroadcastHeader header, Consumer<Map<Address, String>> onNews) {
    this.broadcasts = broadcasts;
    this.header = header;
    this.onNews = onNews;
    followers = new HashSet<>(header.route());
    broadcasts.add(this);
  }

  boolean isSettled() {
    return outcomes.size() == followers.size();
  }

  boolean isSending() {
    return attempt != null;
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

  /** The first {@code bytes} of the message can be passed on, from there. */
  void provide(MessageBytes from, long bytes) {
    memory = from;
    availableBytes = bytes;
    sendPieces();
  }

  /**
   * Starts no new attempt. A member that is cut off from upstream may never get the rest, so it
   * must not take a later member away from one that will.
   */
  void pause() {
    paused = true;
  }

  void resume() {
    paused = false;
    gaveWay = false;
    startAttempt();
  }

  /** Sends nothing more, so the memory can be released. */
  void stop() {
    stopped = true;
    attempt = null;
    broadcasts.remove(this);
  }

  void onStep(ActorRef<Channel.Command> channel, Step step, Fields fields) {
    if (attempt == null || !channel.equals(attempt.channel)) {
      return;
    }
    switch (step) {
      case READY -> {
        attempt.offset = Math.max(0, fields.number("offset"));
        attempt.handsOver &= fields.has(Step.TAKES_WHOLE);
        reopenings = LocalMember.REOPENINGS;
        sendPieces();
      }
      case OUTCOMES -> note(readOutcomes(fields));
      case REFUSED -> goRound(Text.reason(fields.text("reason")));
      case SUPERSEDED -> giveWay();
      default -> throw new IllegalArgumentException(step + " does not go upstream");
    }
  }

  void onClosed(ActorRef<Channel.Command> channel, CloseReason reason) {
    if (attempt == null || !channel.equals(attempt.channel)) {
      return;
    }
    if (reason.isFailure()) {
      goRound(reason.message());
    } else {
      reopen(reason.message());
    }
  }

  private void startAttempt() {
    if (stopped || paused || attempt != null || isSettled()) {
      return;
    }
    // One that has the message still passes it on. One that has failed does not.
    while (!outcomes.getOrDefault(member(), Step.DELIVERED).equals(Step.DELIVERED)) {
      place++;
    }
    Attempt started = new Attempt();
    attempt = started;
    var unused =
        broadcasts
            .hopTo(member(), header)
            .whenCompleteAsync(
                (hop, failure) -> {
                  if (!started.equals(attempt)) {
                    return;
                  }
                  if (paused) {
                    attempt = null;
                  } else if (failure == null) {
                    open(started, hop);
                  } else {
                    goRound(String.valueOf(LocalMember.cause(failure).getMessage()));
                  }
                },
                broadcasts);
  }

  private void open(Attempt opening, Broadcasts.Hop hop) {
    opening.channel = hop.channel();
    opening.handsOver = hop.sharesMemory();
    opening.lastHost =
        header.route().stream().skip(place).map(Address::getHost).distinct().count() == 1;
    TensorMessage open;
    try {
      open = header.openFor(place, broadcasts.local.ferry.pool());
    } catch (IllegalStateException e) {
      goRound("at " + broadcasts.local.self + ", " + e.getMessage());
      return;
    }
    broadcasts.send(
        hop.channel(),
        open,
        header,
        answer -> {
          if (opening.equals(attempt)
              && !answer.succeeded()
              && answer.outcome() != Outcome.UNKNOWN) {
            reopen(answer.reason());
          }
        });
  }

  private void sendPieces() {
    Attempt current = attempt;
    MessageBytes from = memory;
    if (current == null || from == null || current.offset < 0 || current.offset >= availableBytes) {
      return;
    }
    if (current.handsOver && availableBytes == from.byteSize()) {
      current.handsOver = false;
      from.sealUnshared();
      if (from.canBeHandedOver()) {
        sendWhole(current, from);
      }
    }
    while (!(current.handsOver && current.lastHost)
        && current.offset < availableBytes
        && current.pieces < PIECES_IN_FLIGHT) {
      TensorMessage piece =
          from.cut(
              current.offset,
              Math.min(broadcasts.local.settings.pieceBytes, availableBytes - current.offset),
              Step.PIECE.metadata(
                  header.id(), header.rank(), Map.of("offset", Long.toString(current.offset))));
      send(current, piece, piece.byteSize(), answer -> onPieceAnswered(current, answer));
    }
  }

  private void sendWhole(Attempt current, MessageBytes from) {
    long offset = current.offset;
    send(
        current,
        from.whole(Step.WHOLE.metadata(header.id(), header.rank(), Map.of())),
        from.byteSize() - offset,
        answer -> onWholeAnswered(current, offset, answer));
  }

  private void send(
      Attempt current, TensorMessage message, long newBytes, Consumer<Channel.Answer> onAnswer) {
    current.offset += newBytes;
    current.pieces++;
    unansweredPieces++;
    sentBytes += newBytes;
    broadcasts.send(requireNonNull(current.channel), message, header, onAnswer);
  }

  // A member with no room for the whole beside its pieces so far can still take the other pieces.
  private void onWholeAnswered(Attempt sentOn, long offset, Channel.Answer answer) {
    if (sentOn.equals(attempt)
        && answer.outcome() == Outcome.DECLINED
        && Step.ofDecline(answer.reason()) != Step.SUPERSEDED) {
      unansweredPieces--;
      sentOn.pieces--;
      sentOn.offset = offset;
      sendPieces();
    } else {
      onPieceAnswered(sentOn, answer);
    }
  }

  // Any failure but a refusal is followed by the channel's Closed or the deadline, which say more.
  private void onPieceAnswered(Attempt sentOn, Channel.Answer answer) {
    unansweredPieces--;
    if (stopped) {
      onNews.accept(Map.of());
    } else if (sentOn.equals(attempt) && answer.succeeded()) {
      sentOn.pieces--;
      sendPieces();
    } else if (sentOn.equals(attempt) && answer.outcome() == Outcome.DECLINED) {
      if (Step.ofDecline(answer.reason()) == Step.SUPERSEDED) {
        giveWay();
      } else {
        goRound(answer.reason());
      }
    }
  }

  /** A member further up sends to the next one now, so it has gone round this one. */
  private void giveWay() {
    attempt = null;
    gaveWay = true;
    pause();
    onNews.accept(Map.of());
  }

  private void reopen(String reason) {
    if (reopenings-- == 0) {
      goRound(reason);
    } else {
      attempt = null;
      broadcasts.after(LocalMember.REOPENING_DELAY, this::startAttempt);
    }
  }

  private void goRound(String reason) {
    Address failed = member();
    attempt = null;
    place++;
    reopenings = LocalMember.REOPENINGS;
    note(Map.of(failed, reason));
    startAttempt();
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
    return header.route().get(place);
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
