package io.tensorferry.cluster;

import akka.actor.Cancellable;
import io.tensorferry.actors.Asker;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.internal.Timeouts;
import io.tensorferry.cluster.TensorClusterException.Kind;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeoutException;
import org.jspecify.annotations.Nullable;

/** Fetches by asking. One channel with each member carries both ends' requests and replies. */
final class Fetcher {
  private static final String CHANNEL = "tensorferry:fetch";

  private final Node node;
  private final Asker asker;

  Fetcher(Node node, Leases leases) {
    this.node = node;
    asker = Asker.create(node.system, node.spawn(leases.answering(), "tensorferry-leases"));
    node.serve(CHANNEL, asker.handler(), ClusterSettings.forFetches(node.ferry.settings()));
  }

  CompletableFuture<TensorMessage> fetch(TensorRef ref, @Nullable Rows rows, Duration timeout) {
    Fetch fetch = new Fetch(ref, new FetchRequest(ref.id, rows, Timeouts.check(timeout)));
    fetch.request.toMessage().close(); // So that a bad name fails in the caller's thread.
    Cancellable timer = node.after(timeout, fetch::timeOut);
    var unused = fetch.result.whenComplete((message, failure) -> timer.cancel());
    fetch.attempt(Node.REOPENINGS);
    return fetch.result;
  }

  private final class Fetch {
    final CompletableFuture<TensorMessage> result = node.newResult();
    final TensorRef ref;
    final FetchRequest request;

    Fetch(TensorRef ref, FetchRequest request) {
      this.ref = ref;
      this.request = request;
    }

    void attempt(int reopenings) {
      if (result.isDone()) {
        return;
      }
      var unused =
          node.open(CHANNEL, ref.owner())
              .thenCompose(channel -> asker.ask(channel, request.toMessage(), request.timeout()))
              .whenCompleteAsync(
                  (message, failure) -> {
                    if (failure != null) {
                      onFailure(Node.cause(failure), reopenings);
                    } else if (!result.complete(message.keep())) {
                      message.close();
                    }
                  },
                  node.executor);
    }

    void timeOut() {
      fail(Kind.TIMED_OUT, "it took over " + request.timeout().toMillis() + " ms: allow longer");
    }

    private void onFailure(Throwable failure, int reopenings) {
      if (failure instanceof TimeoutException) {
        timeOut();
      } else if (!(failure instanceof RequestFailedException refusal)) {
        result.completeExceptionally(failure);
      } else if (refusal.kind() == RequestFailedException.Kind.FAILED_BY_PEER) {
        onRefusal(refusal.reason());
      } else if (reopenings > 0
          && !refusal.closeReason().map(CloseReason::isFailure).orElse(false)) {
        node.after(Node.REOPENING_DELAY, () -> attempt(reopenings - 1));
      } else {
        fail(Kind.UNREACHABLE, refusal.reason());
      }
    }

    private void onRefusal(String reason) {
      Kind kind =
          Arrays.stream(Kind.values())
              .filter(each -> reason.startsWith(each + ": "))
              .findAny()
              .orElse(Kind.NOT_DELIVERED);
      fail(kind, Text.reason(reason.replaceFirst("^[A-Z_]+: ", "")));
    }

    private void fail(Kind kind, String reason) {
      result.completeExceptionally(
          new TensorClusterException(
              kind, "cannot fetch a TensorRef from " + ref.owner() + ": " + reason));
    }
  }
}
