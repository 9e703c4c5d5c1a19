package io.tensorferry.cli.bench;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.PostStop;
import akka.actor.typed.javadsl.AbstractBehavior;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import akka.actor.typed.javadsl.Receive;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Doctor;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.cli.support.Devices;
import io.tensorferry.cli.support.Failure;
import io.tensorferry.cli.support.Terminal;
import io.tensorferry.tensors.TensorDevice;

/** The answering end of one benchmark line. */
final class BenchServer extends AbstractBehavior<Channel.Event> {
  private final BenchBuffers buffers;
  private final int messagesPerReply;

  private BenchServer(ActorContext<Channel.Event> context, BenchCell cell, BenchBuffers buffers) {
    super(context);
    this.buffers = buffers;
    messagesPerReply = cell.messagesPerReply();
  }

  /** Starts a server for each client, as its hello asks. */
  static Behavior<ConnectionRequest> gatekeeper(Tensorferry ferry, TensorDevice device) {
    return Behaviors.receive(
        (context, request) -> {
          try {
            if (Doctor.answer(request)) {
              return Behaviors.same();
            }
            BenchCell cell = BenchCell.fromMetadata(request.peer().metadata());
            BenchBuffers buffers =
                new BenchBuffers(
                    ferry.pool(), device, cell.window(), cell.replyBytes(), cell.bytes());
            buffers.meet(request.peer());
            Behavior<Channel.Event> server =
                Behaviors.setup(own -> new BenchServer(own, cell, buffers));
            buffers.postAll(request.accept(context.spawnAnonymous(server, cell.props(ferry))));
          } catch (IllegalArgumentException e) {
            request.reject("this port takes only `tensorferry bench --to`");
          } catch (IllegalStateException e) {
            request.reject(Failure.describe(e));
          }
          return Behaviors.same();
        });
  }

  @Override
  public Receive<Channel.Event> createReceive() {
    return newReceiveBuilder()
        .onMessage(Channel.Received.class, this::onReceived)
        .onMessage(Channel.Closed.class, closed -> Behaviors.stopped())
        .onSignal(
            PostStop.class,
            stop -> {
              buffers.close();
              return this;
            })
        .build();
  }

  private Behavior<Channel.Event> onReceived(Channel.Received received) {
    buffers.receive(received);
    if ((buffers.received() & (messagesPerReply - 1)) == 0) {
      buffers.send(received.channel(), 1);
      if (buffers.sent() == 1 && !buffers.device().isHost()) {
        showPath(received.channel());
      }
    }
    return this;
  }

  private void showPath(ActorRef<Channel.Command> channel) {
    var unused =
        Devices.paths(getContext().getSystem(), channel)
            .thenAccept(
                paths ->
                    paths.stream()
                        .filter(path -> !path.isSending())
                        .forEach(path -> Terminal.result("path: " + Devices.describe(path))));
  }
}
