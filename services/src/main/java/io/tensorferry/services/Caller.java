package io.tensorferry.services;

import static java.util.Objects.requireNonNull;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.Requests;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorMessage;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;

/** One channel of a server. A call whose reply cannot be sent on it fails, and does not hang. */
final class Caller {
  private static final int MAX_UNSENT_FAILURES = 4096;
  private static final String QUEUE_FULL =
      "the server's send queue was full: close replies sooner, make fewer calls at once, or raise its max-queued-bytes";

  /** Not the request itself, whose metadata no budget would count any more. */
  private record FailedCall(String id, Code code, String reason) {}

  final ActorRef<Channel.Command> channel;

  /** Its requests that are queued or running. */
  final AtomicInteger open = new AtomicInteger();

  // Only the server's actor touches these.
  boolean established;
  boolean hearsOfDraining;
  boolean closing;
  private final List<FailedCall> unsent = new ArrayList<>();

  Caller(ActorRef<Channel.Command> channel) {
    this.channel = channel;
  }

  /** Gives the reply away. */
  void reply(TensorMessage request, TensorMessage reply) {
    channel.tell(Channel.send(reply).withToken(idOf(request)));
  }

  /** Closes the request first, so that memory which was handed over is back for a retry. */
  void fail(TensorMessage request, Code code, String reason) {
    request.close();
    send(new FailedCall(idOf(request), code, Text.reason(reason)));
  }

  /** A send has failed. Only for the server's actor. */
  void onNotSent(Channel.Answer answer) {
    boolean full = answer.needsResume();
    if (full) {
      // Replies have no order, so a gap does no harm.
      channel.tell(Channel.resume());
    }
    if (answer.token() instanceof String id) {
      String why = full ? QUEUE_FULL : answer.reason();
      send(new FailedCall(id, Code.INTERNAL, "the reply could not be sent: " + why));
    } else if (full && answer.token() instanceof FailedCall call) {
      if (unsent.size() < MAX_UNSENT_FAILURES) {
        unsent.add(call);
      } else {
        channel.tell(Channel.abort(QUEUE_FULL));
      }
    }
  }

  /** Sends again the failures that found the queue full, if any. Only for the server's actor. */
  boolean resendFailures() {
    boolean any = !unsent.isEmpty();
    unsent.forEach(this::send);
    unsent.clear();
    return any;
  }

  static String idOf(TensorMessage request) {
    return requireNonNull(request.metadata().get(ServiceKeys.REQUEST));
  }

  private void send(FailedCall call) {
    try (TensorMessage request =
        TensorMessage.builder().metadata(ServiceKeys.REQUEST, call.id).build()) {
      channel.tell(Channel.send(Requests.fail(request, call.code, call.reason)).withToken(call));
    }
  }
}
