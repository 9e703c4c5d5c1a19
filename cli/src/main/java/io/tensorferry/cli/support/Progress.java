package io.tensorferry.cli.support;

import java.util.ArrayDeque;
import java.util.Deque;
import me.tongfei.progressbar.DelegatingProgressBarConsumer;
import me.tongfei.progressbar.ProgressBar;
import me.tongfei.progressbar.ProgressBarBuilder;
import me.tongfei.progressbar.ProgressBarStyle;
import org.jspecify.annotations.Nullable;

/** A large file's progress bar, on a terminal only. Of several at once, the oldest shows. */
public final class Progress implements AutoCloseable {
  private static final int LEAST_BYTES = 1 << 20;
  private static final int COLUMNS = 79;
  private static final int NAME_CHARS = 20;
  private static final int UPDATE_MILLIS = 200;

  /** Oldest first. Guarded by itself. */
  private static final Deque<Progress> RUNNING = new ArrayDeque<>();

  private @Nullable ProgressBar bar;

  private Progress() {}

  public static Progress start(String name, long bytes) {
    Progress progress = new Progress();
    if (bytes >= LEAST_BYTES && Terminal.isInteractive()) {
      synchronized (RUNNING) {
        RUNNING.add(progress);
      }
      int[] shown = Terminal.printable(name).codePoints().limit(NAME_CHARS).toArray();
      progress.bar =
          new ProgressBarBuilder()
              .setTaskName(new String(shown, 0, shown.length))
              .setInitialMax(bytes)
              .setUnit(" MiB", 1 << 20)
              .setStyle(ProgressBarStyle.ASCII)
              .setUpdateIntervalMillis(UPDATE_MILLIS)
              .continuousUpdate()
              // Our own consumer: the library's would start JLine, which warns on newer JDKs.
              .setConsumer(new DelegatingProgressBarConsumer(progress::show, COLUMNS))
              .build();
    }
    return progress;
  }

  public void reach(long bytes) {
    if (bar != null) {
      bar.stepTo(bytes);
    }
  }

  @Override
  public void close() {
    if (bar != null) {
      synchronized (RUNNING) {
        RUNNING.remove(this);
        Terminal.clearStatus();
      }
      bar.close();
    }
  }

  private void show(String line) {
    synchronized (RUNNING) {
      if (RUNNING.peek() == this) {
        Terminal.status(line);
      }
    }
  }
}
