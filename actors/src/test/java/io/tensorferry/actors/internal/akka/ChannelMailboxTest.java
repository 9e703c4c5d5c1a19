package io.tensorferry.actors.internal.akka;

import static org.assertj.core.api.Assertions.assertThat;

import akka.dispatch.Envelope;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class ChannelMailboxTest {
  private final ChannelMailbox.Messages mailbox = new ChannelMailbox.Messages();
  private final List<Object> handled = new ArrayList<>();
  private final ChannelMailbox.Shortcut numbers =
      new ChannelMailbox.Shortcut() {
        @Override
        protected boolean take(Object message) {
          return message instanceof Integer && handled.add(message);
        }
      };

  @Test
  void aShortcutKeepsTheOrder() {
    List.of(1, numbers, 2, 3, "close", 4).forEach(this::tell);
    List<Object> viaBehavior = new ArrayList<>();
    for (Envelope next = mailbox.dequeue(); next != null; next = mailbox.dequeue()) {
      viaBehavior.add(next.message());
      handled.add(next.message());
    }
    assertThat(handled).containsExactly(1, 2, 3, "close", 4);
    assertThat(viaBehavior).containsExactly(1, "close");
  }

  @Test
  void aMessageFromTheLoopIsHandledAtOnceUnlessOneIsAheadOfIt() {
    tell(numbers);
    assertThat(mailbox.dequeue()).isNull();
    assertThat(tellFromLoop(1)).isFalse();
    assertThat(tellFromLoop("close")).isTrue();
    assertThat(tellFromLoop(2)).isTrue();
    assertThat(handled).containsExactly(1);

    List<Object> late = new ArrayList<>();
    mailbox.stop(envelope -> late.add(envelope.message()));
    tellFromLoop(3);
    assertThat(late).containsExactly("close", 2, 3);
  }

  @Test
  void aFloodLetsOtherMailboxesRun() {
    tell(numbers);
    IntStream.range(0, 1000).forEach(this::tell);
    assertThat(mailbox.dequeue()).isNull();
    assertThat(handled).hasSizeBetween(1, 100);
    assertThat(mailbox.hasMessages()).isTrue();
  }

  @Test
  void whatIsLeftOrLateIsAnswered() {
    tell(1);
    mailbox.stop(envelope -> handled.add(envelope.message()));
    tell(2);
    assertThat(handled).containsExactly(1, 2);
    assertThat(mailbox.hasMessages()).isFalse();
  }

  @Test
  void aFilterKeepsMessagesOutOfTheQueue() {
    ChannelMailbox.Filter even =
        new ChannelMailbox.Filter() {
          @Override
          public boolean admits(Object message) {
            return (Integer) message % 2 == 0;
          }
        };
    List.of(even, 1, 2, 3).forEach(this::tell);
    assertThat(mailbox.dequeue().message()).isEqualTo(2);
    assertThat(mailbox.hasMessages()).isFalse();
  }

  private boolean tellFromLoop(Object message) {
    return mailbox.offerFromLoop(new Envelope(message, null));
  }

  private void tell(Object message) {
    mailbox.enqueue(null, new Envelope(message, null));
  }
}
