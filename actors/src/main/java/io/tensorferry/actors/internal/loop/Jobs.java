package io.tensorferry.actors.internal.loop;

import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * A channel's work off the loop. Each result comes back on the loop, even if the channel is ending.
 */
public final class Jobs {
  private final Loop loop;
  private final Consumer<Throwable> onCrash;
  private int running;
  private @Nullable Runnable onIdle;

  public Jobs(Loop loop, Consumer<Throwable> onCrash) {
    this.loop = loop;
    this.onCrash = onCrash;
  }

  /** Runs {@code then} whatever happens, after reporting a failure of {@code work} as a crash. */
  public void run(Runnable work, Runnable then) {
    attempt(
        work,
        failure -> {
          if (failure != null) {
            onCrash.accept(failure);
          }
          then.run();
        });
  }

  /** Gives {@code then} the failure of {@code work}, or null. */
  public void attempt(Runnable work, Consumer<@Nullable RuntimeException> then) {
    call(
        () -> {
          work.run();
          return true;
        },
        done -> then.accept(null),
        then);
  }

  public <T> void call(
      Supplier<T> work, Consumer<T> onResult, Consumer<RuntimeException> onFailure) {
    begin();
    loop.offLoop(
        () -> {
          Runnable next;
          try {
            T result = work.get();
            next = () -> onResult.accept(result);
          } catch (RuntimeException e) {
            next = () -> onFailure.accept(e);
          } catch (LinkageError | VirtualMachineError e) {
            next = () -> onFailure.accept(new IllegalStateException(e.toString(), e));
          }
          Runnable completion = next;
          loop.execute(() -> complete(completion));
        });
  }

  /** Runs {@code action} once no job is running, which may be now. */
  public void whenIdle(Runnable action) {
    if (running == 0) {
      action.run();
    } else {
      onIdle = action;
    }
  }

  /** Counts work that runs elsewhere, until its {@link #complete}. */
  public void begin() {
    running++;
  }

  public void complete(Runnable completion) {
    try {
      completion.run();
    } catch (RuntimeException | VirtualMachineError | LinkageError e) {
      onCrash.accept(e);
    }
    Runnable action = onIdle;
    if (--running == 0 && action != null) {
      onIdle = null;
      action.run();
    }
  }
}
