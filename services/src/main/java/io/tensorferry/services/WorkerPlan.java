package io.tensorferry.services;

import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** What {@link PythonWorkers.Builder} has collected. */
record WorkerPlan(
    String interpreter,
    String target,
    int count,
    @Nullable Path directory,
    Map<String, String> environment,
    Duration startTimeout,
    Duration stuckAfter) {

  /** How often a worker says that it is not stuck, and how often its supervisor looks. */
  static final Duration BEAT = Duration.ofMillis(200);

  String nameOf(int index) {
    return "Python worker " + index + " of " + target;
  }
}
