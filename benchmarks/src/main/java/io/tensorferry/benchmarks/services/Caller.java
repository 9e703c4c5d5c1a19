package io.tensorferry.benchmarks.services;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/** Either library's client of a {@link Model}. A blocking one returns when the call has ended. */
interface Caller {
  CompletableFuture<long[]> call(long[] row, Duration timeout);
}
