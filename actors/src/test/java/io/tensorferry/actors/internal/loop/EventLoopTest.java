package io.tensorferry.actors.internal.loop;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class EventLoopTest {
  private static final Duration PATIENCE = Duration.ofSeconds(60);

  private final Threads threads = new Threads("test");
  private final EventLoop loop = (EventLoop) threads.createLoops(1, Duration.ZERO).get(0);

  @BeforeEach
  void start() {
    threads.start();
  }

  @AfterEach
  void stop() throws InterruptedException {
    threads.stop(PATIENCE);
  }

  @Test
  void eachTurnHurriesOnlySoMuchWork() throws Exception {
    CompletableFuture<Integer> first = new CompletableFuture<>();
    CompletableFuture<Integer> later = new CompletableFuture<>();
    loop.execute(
        () -> {
          first.complete(hurryMilliseconds(100));
          loop.schedule(0, () -> later.complete(hurryMilliseconds(100)));
        });
    assertThat(first.get(PATIENCE.toSeconds(), SECONDS)).isBetween(1, 10);
    assertThat(later.get(PATIENCE.toSeconds(), SECONDS)).isBetween(1, 10);
  }

  @Test
  void aTurnThatIsStuckIsFoundOnItsStandInsThread() throws Exception {
    CompletableFuture<String> position = new CompletableFuture<>();
    Thread standIn = Thread.currentThread();
    loop.execute(
        new Runnable() {
          @Override
          public void run() {
            if (Thread.currentThread() == standIn) {
              position.complete(loop.position());
            } else {
              loop.execute(this);
            }
          }
        });
    while (!position.isDone()) {
      var unused = loop.standIn(task -> true);
    }
    loop.standDown();
    assertThat(position.get()).contains(EventLoopTest.class.getName());
  }

  /** Returns how many were done. */
  private int hurryMilliseconds(int count) {
    AtomicInteger done = new AtomicInteger();
    for (int i = 0; i < count; i++) {
      loop.hurry(
          () -> {
            long startNs = loop.nowNs();
            while (loop.nowNs() - startNs < 1_000_000) {
              Thread.onSpinWait();
            }
            done.incrementAndGet();
          });
    }
    return done.get();
  }
}
