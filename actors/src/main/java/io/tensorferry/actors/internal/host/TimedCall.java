package io.tensorferry.actors.internal.host;

import java.time.Duration;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/**
 * A call into a resolver or a driver, which may never return and cannot be interrupted. It has a
 * thread of its own, so that one that hangs holds up neither other work nor a shutdown.
 */
public final class TimedCall<T> {
  private final FutureTask<T> task;
  private final Duration patience;
  private final long startNs = System.nanoTime();

  /** The call threw, or is still under way. The message says which. */
  public static final class Failed extends Exception {
    final boolean timedOut;

    private Failed(String message, Throwable cause) {
      super(message, cause);
      timedOut = cause instanceof TimeoutException;
    }

    public String reason() {
      return String.valueOf(getMessage());
    }
  }

  private TimedCall(Callable<T> call, Duration patience) {
    task = new FutureTask<>(call);
    this.patience = patience;
  }

  public static <T> TimedCall<T> start(Callable<T> call, Duration patience) {
    TimedCall<T> timed = new TimedCall<>(call, patience);
    Thread thread = new Thread(timed.task, "tensorferry-doctor");
    thread.setDaemon(true);
    thread.start();
    return timed;
  }

  /** Waits for what is left of the patience. */
  public T await() throws Failed, InterruptedException {
    long leftNs = TimeUnit.NANOSECONDS.convert(patience) - (System.nanoTime() - startNs);
    try {
      return task.get(leftNs, TimeUnit.NANOSECONDS);
    } catch (TimeoutException e) {
      throw new Failed("no answer within " + patience.toMillis() + " ms", e);
    } catch (ExecutionException e) {
      Throwable cause = e.getCause() == null ? e : e.getCause();
      throw new Failed(cause.getMessage() == null ? cause.toString() : cause.getMessage(), cause);
    }
  }
}
