package io.tensorferry.actors.internal.receive;

import io.tensorferry.actors.internal.scope.ChannelScope;
import io.tensorferry.actors.internal.scope.NumberedRing;
import io.tensorferry.actors.internal.scope.Reason;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.BiConsumer;

/**
 * The offers that a handler has yet to answer. A sender's cancel frees the window while its offer
 * may still lie in a mailbox, so these are counted apart, and further ones wait. On the loop.
 */
final class OpenOffers {
  private static final Reason UNANSWERED =
      Reason.of(
          "the receiver did not answer the offer within its tensorferry.channel.offer-timeout");

  private final ChannelScope scope;
  private final ReceiveEvents events;
  private final BiConsumer<Incoming, Reason> decline;
  private final Set<Incoming> open = new HashSet<>();
  private long openCost;

  /** Every message before this one has been offered, or never will be. */
  private long next;

  OpenOffers(ChannelScope scope, ReceiveEvents events, BiConsumer<Incoming, Reason> decline) {
    this.scope = scope;
    this.events = events;
    this.decline = decline;
  }

  void offerMore(NumberedRing<Incoming> unsettled) {
    next = Math.max(next, unsettled.first());
    // Twice the window, so that only withdrawn offers can make the others wait.
    while (next < unsettled.end() && openCost < 2 * scope.settings.windowBytes) {
      Incoming message = unsettled.get(next++);
      if (!message.isOver()) {
        open.add(message);
        openCost += message.windowCost;
        message.timer =
            scope.after(scope.settings.offerTimeout, () -> decline.accept(message, UNANSWERED));
        events.offered(message);
      }
    }
  }

  void onAnswer(Incoming message) {
    if (open.remove(message)) {
      openCost -= message.windowCost;
      message.timer.cancel();
    }
  }

  void close() {
    List.copyOf(open).forEach(this::onAnswer);
  }
}
