package io.tensorferry.services;

import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.tensors.TensorMessage;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * What a caller is told of a handler that gave no reply.
 *
 * @param unexpected the exception, if it belongs in the server's log
 */
record Failure(Code code, String reason, @Nullable Throwable unexpected) {
  // What Requests.fail writes.
  private static final String ERROR = "tensorferry.error";
  private static final String CODE = "tensorferry.code";

  /** Null for a proper reply. */
  static @Nullable Failure of(@Nullable TensorMessage result, @Nullable Throwable thrown) {
    if (thrown != null) {
      return of(thrown);
    }
    if (result == null) {
      return of(new NullPointerException("the handler answered null, not a reply"));
    }
    String reason = result.metadata().get(ERROR);
    if (reason == null) {
      return null;
    }
    String name = result.metadata().get(CODE);
    Code code =
        Stream.of(Code.values())
            .filter(each -> each.name().equalsIgnoreCase(name))
            .findAny()
            .orElse(Code.INTERNAL);
    return new Failure(code, reason, null);
  }

  private static Failure of(Throwable thrown) {
    boolean wraps = thrown instanceof CompletionException || thrown instanceof ExecutionException;
    Throwable cause = wraps && thrown.getCause() != null ? thrown.getCause() : thrown;
    if (cause instanceof RequestFailedException failed) {
      boolean passes = failed.code() == Code.INVALID || failed.code() == Code.DEADLINE;
      return passes
          ? new Failure(failed.code(), failed.reason(), null)
          : new Failure(Code.INTERNAL, failed.reason(), failed);
    }
    return new Failure(Code.INTERNAL, cause.toString(), cause);
  }
}
