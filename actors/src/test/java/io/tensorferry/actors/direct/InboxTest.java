package io.tensorferry.actors.direct;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class InboxTest {
  private final List<Integer> discarded = new ArrayList<>();

  @Test
  void takersThatRaceTheirCancellationLoseNothingAndKeepTheOrder() {
    Inbox<Integer> inbox = new Inbox<>(Integer.MAX_VALUE, discarded::add);
    int count = 100_000;
    new Thread(() -> IntStream.range(0, count).forEach(inbox::add)).start();
    for (int next = 0; next < count; ) {
      CompletableFuture<Optional<Integer>> taker = inbox.take();
      if (!taker.cancel(false)) {
        assertThat(taker.join()).contains(next++);
      }
    }
    assertThat(discarded).isEmpty();
  }

  @Test
  void discardsTheOldestPastItsCapacityAndAllAfterItsClose() {
    Inbox<Integer> inbox = new Inbox<>(2, discarded::add);
    List.of(1, 2, 3).forEach(inbox::add);
    assertThat(inbox.take().join()).contains(2);
    inbox.close();
    inbox.add(4);
    assertThat(discarded).containsExactly(1, 3, 4);
    assertThat(inbox.take().join()).isEmpty();
  }
}
