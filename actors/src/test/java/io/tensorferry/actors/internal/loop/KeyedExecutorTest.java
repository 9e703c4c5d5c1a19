package io.tensorferry.actors.internal.loop;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

class KeyedExecutorTest {
  private final List<Runnable> threads = new ArrayList<>();
  private final List<String> ran = new ArrayList<>();
  private final KeyedExecutor executor = new KeyedExecutor(threads::add, 1, 2);

  @Test
  void aKeyThatHangsTakesOneThreadAndHoldsUpNoOther() {
    executor.execute("hung", task("first"));
    executor.execute("hung", task("second"));
    executor.execute("other", task("other"));
    assertThat(threads).hasSize(2);
    threads.get(1).run();
    assertThat(ran).containsExactly("other");
    threads.get(0).run();
    executor.execute("hung", task("later"));
    threads.get(2).run();
    assertThat(ran).containsExactly("other", "first", "second", "later");
  }

  @Test
  void theOldestAndTheCancelledDoNotRun() {
    Runnable cancelled = task("cancelled");
    List.of(task("running"), task("oldest"), cancelled, task("newest"))
        .forEach(executor.forKey("key")::execute);
    executor.cancel("key", cancelled);
    threads.get(0).run();
    assertThat(ran).containsExactly("running", "newest");
  }

  private Runnable task(String name) {
    return () -> ran.add(name);
  }
}
