package io.tensorferry.services;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.Send;
import io.tensorferry.tensors.TensorMessage;
import java.util.concurrent.atomic.AtomicInteger;

/** One channel of a server. */
final class Caller {
  /** Hearing of every reply would slow small calls down, and those are not apt to be declined. */
  private static final long WATCHED_REPLY_BYTES = 16 * 1024;

  final ActorRef<Channel.Command> channel;

  /** Its requests that are queued or running. */
  final AtomicInteger open = new AtomicInteger();

  // Only the server's actor touches these.
  boolean established;
  boolean hearsOfDraining;
  boolean closing;

  private final ActorRef<? super Channel.Answer> server;

  Caller(ActorRef<Channel.Command> channel, ActorRef<? super Channel.Answer> server) {
    this.channel = channel;
    this.server = server;
  }

  /** Gives the reply away. The server may get an answer, whose token is the request. */
  void reply(TensorMessage request, TensorMessage reply) {
    Send send = Channel.send(reply);
    channel.tell(reply.byteSize() < WATCHED_REPLY_BYTES ? send : send.answerTo(server, request));
  }

  /** Closes the request first, so that memory which was handed over is back for a retry. */
  void fail(TensorMessage request, Code code, String reason) {
    request.close();
    channel.tell(Channel.send(Requests.fail(request, code, reason)));
  }
}
