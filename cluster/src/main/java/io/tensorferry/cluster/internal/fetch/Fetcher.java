package io.tensorferry.cluster.internal.fetch;

import akka.actor.Address;
import akka.actor.Cancellable;
import io.tensorferry.actors.Asker;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.internal.akka.Timeouts;
import io.tensorferry.cluster.internal.members.ClusterSettings;
import io.tensorferry.cluster.internal.members.FailureKind;
import io.tensorferry.cluster.internal.members.LocalMember;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeoutException;
import org.jspecify.annotations.Nullable;

/** Fetches by asking. One channel with each member carries both ends' requests and replies. */
public final class Fetcher {
  static final String CHANNEL = "tensorferry:fetch";

  private final LocalMember local;
  private final Asker asker;

  public Fetcher(LocalMember local, Leases leases) {
    this.local = local;
    asker =
        Asker.create(
            local.system,
            local.spawn(
                ReplyQueue.forEachChannel(leases, local.settings.heapShareBytes),
                "tensorferry-leases"));
    local.serve(CHANNEL, asker.handler(), ClusterSettings.forFetches(local.ferry.settings()));
  }

  public CompletableFuture<TensorMessage> fetch(
      Address owner, String id, @Nullable Rows rows, Duration timeout) {
    Fetch fetch = new Fetch(owner, new FetchRequest(id, rows, Timeouts.check(timeout)));
    fetch.request.toMessage().close(); // So that a bad name fails in the caller's thread.
    Cancellable timer = local.after(timeout, fetch::timeOut);
    var unused = fetch.result.whenComplete((message, failure) -> timer.cancel());
    fetch.attempt(LocalMember.REOPENINGS);
    return fetch.result;
  }

  private final class Fetch {
    final CompletableFuture<TensorMessage> result = local.newResult();
    final Address owner;
    final FetchRequest request;

    Fetch(Address owner, FetchRequest request) {
      this.owner = owner;
      this.request = request;
    }

    void attempt(int reopenings) {
      if (result.isDone()) {
        return;
      }
      var unused =
          local
              .open(CHANNEL, owner)
              .thenCompose(channel -> asker.ask(channel, request.toMessage(), request.timeout()))
              .whenCompleteAsync(
                  (message, failure) -> {
                    if (failure != null) {
                      onFailure(LocalMember.cause(failure), reopenings);
                    } else if (!result.complete(message.keep())) {
                      message.close();
                    }
                  },
                  local.executor);
    }

    void timeOut() {
      fail(
          FailureKind.TIMED_OUT,
          "it took over " + request.timeout().toMillis() + " ms: allow longer");
    }

    private void onFailure(Throwable failure, int reopenings) {
      if (failure instanceof TimeoutException) {
        timeOut();
      } else if (!(failure instanceof RequestFailedException failed)) {
        result.completeExceptionally(failure);
      } else if (failed.kind() == RequestFailedException.Kind.FAILED_BY_PEER) {
        Refusal refusal = Refusal.decode(failed.reason());
        fail(refusal.kind(), refusal.text());
      } else if (reopenings > 0
          && !failed.closeReason().map(CloseReason::isFailure).orElse(false)) {
        local.after(LocalMember.REOPENING_DELAY, () -> attempt(reopenings - 1));
      } else {
        fail(FailureKind.UNREACHABLE, failed.reason());
      }
    }

    private void fail(FailureKind kind, String reason) {
      result.completeExceptionally(
          local.exceptions.create(kind, "cannot fetch a TensorRef from " + owner + ": " + reason));
    }
  }
}
