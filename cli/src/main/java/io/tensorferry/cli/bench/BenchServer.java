package io.tensorferry.cli.bench;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.PostStop;
import akka.actor.typed.javadsl.AbstractBehavior;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import akka.actor.typed.javadsl.Receive;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Doctor;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.cli.support.Devices;
import io.tensorferry.cli.support.Failure;
import io.tensorferry.cli.support.Terminal;
import io.tensorferry.tensors.TensorDevice;
import java.util.HashMap;
import java.util.Map;

/** The answering end of one benchmark line. */
final class BenchServer extends AbstractBehavior<Channel.Event> {
  private final BenchTraffic traffic;
  private final int messagesPerReply;

  private BenchServer(ActorContext<Channel.Event> context, BenchCell cell, BenchTraffic traffic) {
    super(context);
    this.traffic = traffic;
    messagesPerReply = cell.messagesPerReply();
  }

  /** Starts a server for each client, as its hello asks. */
  static Behavior<ConnectionRequest> gatekeeper(
      Tensorferry ferry, ChannelSettings settings, TensorDevice device) {
    return Behaviors.receive(
        (context, request) -> {
          try {
            if (Doctor.answer(request)) {
              return Behaviors.same();
            }
            BenchCell cell = BenchCell.fromMetadata(request.peer().metadata());
            if (cell.work() != BenchCell.Work.POSTED && !device.isHost()) {
              request.reject("the listening end has a --device, which takes only --work posted");
              return Behaviors.same();
            }
            BenchTraffic traffic =
                BenchTraffic.create(ferry.pool(), device, cell, cell.replyBytes(), cell.bytes());
            traffic.meet(request.peer());
            Behavior<Channel.Event> server =
                Behaviors.setup(own -> new BenchServer(own, cell, traffic));
            traffic.prepare(
                request.accept(
                    context.spawnAnonymous(server, cell.props(ferry)),
                    settingsFor(cell, settings)));
          } catch (IllegalArgumentException e) {
            request.reject("this port takes only `tensorferry bench --to`");
          } catch (IllegalStateException e) {
            request.reject(Failure.describe(e));
          }
          return Behaviors.same();
        });
  }

  private static ChannelSettings settingsFor(BenchCell cell, ChannelSettings listening) {
    Map<String, String> welcome = new HashMap<>(listening.metadata());
    welcome.put(BenchCell.WORK, cell.work().name());
    return listening.withMetadata(welcome).withReceiveMode(cell.work().receiveMode());
  }

  @Override
  public Receive<Channel.Event> createReceive() {
    return newReceiveBuilder()
        .onMessage(Channel.Received.class, this::onReceived)
        .onMessage(Channel.Closed.class, closed -> Behaviors.stopped())
        .onSignal(
            PostStop.class,
            stop -> {
              traffic.close();
              return this;
            })
        .build();
  }

  private Behavior<Channel.Event> onReceived(Channel.Received received) {
    traffic.receive(received);
    if ((traffic.received() & (messagesPerReply - 1)) == 0) {
      traffic.send(received.channel(), 1);
      if (traffic.sent() == 1 && !traffic.device().isHost()) {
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
