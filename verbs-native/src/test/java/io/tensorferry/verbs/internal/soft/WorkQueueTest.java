package io.tensorferry.verbs.internal.soft;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.verbs.internal.FabricContext;
import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.WorkStatus;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class WorkQueueTest {
  private static final ScatterList NOTHING = new ScatterList(0);

  // Nothing here arms the queue, so the context is never used.
  private final PendingCompletions completions =
      new PendingCompletions(new FabricContext(null, null, null));
  private final List<Long> reported = new ArrayList<>();

  @ParameterizedTest
  @CsvSource({"true, 4, true", "true, 3, false", "false, 8, false"})
  void streamsOnlyALongBacklogOfAllocatedMemory(boolean allocated, int mebibytes, boolean streams) {
    WorkQueue queue = new WorkQueue(completions, 10);
    for (int i = 0; i < mebibytes; i++) {
      queue.offer(i, new ScatterList(1).add(4096, 1 << 20, 0).setAllocated(allocated), 0);
    }
    assertThat(queue.mayStream()).isFalse();
    queue.allowStreaming();
    assertThat(queue.mayStream()).isEqualTo(streams);
  }

  @ParameterizedTest
  @ValueSource(longs = {1, 2, 3, 4, 5})
  void keepsRequestsAndCursorWhileItWrapsAndGrows(long seed) {
    Random random = new Random(seed);
    WorkQueue queue = new WorkQueue(completions, 10_000);
    Deque<Long> addresses = new ArrayDeque<>();
    Deque<Integer> sizes = new ArrayDeque<>();
    long posted = 0;

    for (int step = 0; step < 5000 || !queue.isEmpty(); step++) {
      if (step < 5000 && random.nextInt(4) == 0) {
        ScatterList list = new ScatterList(8);
        for (int entries = random.nextInt(9); entries > 0; entries--) {
          long address = random.nextLong();
          int length = 1 + random.nextInt(3);
          list.add(address, length, 0);
          LongStream.range(0, length).forEach(i -> addresses.add(address + i));
        }
        assertThat(queue.offer(posted++, list, -step)).isTrue();
        assertThat(queue.immediate(queue.size() - 1)).isEqualTo(-step);
        sizes.add((int) list.totalBytes());
      } else if (!queue.isEmpty() && queue.remainingBytes() == 0) {
        assertThat(queue.doneBytes()).isEqualTo(sizes.remove());
        queue.complete(0);
      } else if (!queue.isEmpty()) {
        assertThat(queue.address()).isEqualTo(addresses.peek());
        int bytes = 1 + random.nextInt(queue.remainingBytes());
        queue.advance(bytes);
        IntStream.range(0, bytes).forEach(i -> addresses.remove());
      }
      if (random.nextInt(100) == 0) {
        drain();
      }
    }

    drain();
    assertThat(reported).isEqualTo(LongStream.range(0, posted).boxed().toList());
  }

  @Test
  void onlyReportingFreesASlot() {
    WorkQueue queue = new WorkQueue(completions, 1);
    queue.offer(1, NOTHING, 0);
    queue.complete(0);

    assertThat(queue.offer(2, NOTHING, 0)).isFalse();
    drain();
    assertThat(queue.offer(2, NOTHING, 0)).isTrue();
  }

  @Test
  void whatAHandlerCompletesWaitsForTheNextDrain() {
    WorkQueue queue = new WorkQueue(completions, 100);
    queue.offer(0, NOTHING, 0);
    queue.offer(1, NOTHING, 0);
    queue.flush(WorkStatus.FLUSHED);

    int count =
        completions.drain(
            (id, status, bytes, immediate) -> {
              reported.add(id);
              LongStream.range(0, 20).forEach(i -> queue.offer(2 + 20 * id + i, NOTHING, 0));
              queue.flush(WorkStatus.FLUSHED);
            });

    assertThat(count).isEqualTo(2);
    drain();
    assertThat(reported).isEqualTo(LongStream.range(0, 42).boxed().toList());
  }

  private void drain() {
    completions.drain((id, status, bytes, immediate) -> reported.add(id));
  }
}
