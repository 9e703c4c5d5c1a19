package io.tensorferry.tests.verbs;

import io.tensorferry.verbs.internal.CompletionHandler;
import io.tensorferry.verbs.internal.WorkStatus;

/** One call of a {@link CompletionHandler}. */
public record Completion(long workId, WorkStatus status, int bytes, int immediate) {
  public static Completion received(long workId, int bytes, int immediate) {
    return new Completion(workId, WorkStatus.SUCCESS, bytes, immediate);
  }

  public boolean failed() {
    return status != WorkStatus.SUCCESS;
  }
}
