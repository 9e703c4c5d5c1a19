package io.tensorferry.examples.embeddings;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.Terminated;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.examples.Programs;
import java.util.Set;

/** Admits the tenants that it knows, and starts a {@link Lookups} actor for each channel. */
public final class Server {
  static final int CLIENTS = 50;
  private static final Set<String> TENANTS = Set.of("search", "ads");

  private final ActorContext<ConnectionRequest> context;
  private final Table table = new Table();
  private int served;
  private int rejected;

  private Server(ActorContext<ConnectionRequest> context) {
    this.context = context;
  }

  public static void main(String[] args) {
    Programs.run(
        Behaviors.<ConnectionRequest>setup(
            context -> new Server(context).listen(Endpoint.parse(args[0]))));
  }

  private Behavior<ConnectionRequest> listen(Endpoint at) {
    Tensorferry ferry = Tensorferry.get(context.getSystem());
    ChannelSettings settings =
        ferry
            .settings()
            .withBudget(1 << 20)
            .withOverrides(ConfigFactory.parseString("max-queued-sends = 64"));
    Programs.announce(ferry.listenForRequests(at, context.getSelf(), settings));
    return Behaviors.receive(ConnectionRequest.class)
        .onAnyMessage(this::onRequest)
        .onSignal(Terminated.class, left -> onClientLeft())
        .build();
  }

  private Behavior<ConnectionRequest> onRequest(ConnectionRequest request) {
    String tenant = request.peer().metadata().getOrDefault("tenant", "");
    if (TENANTS.contains(tenant)) {
      ActorRef<Channel.Event> lookups = context.spawnAnonymous(Lookups.create(table));
      context.watch(lookups);
      request.accept(lookups);
    } else {
      request.reject("unknown tenant");
      rejected++;
    }
    return Behaviors.same();
  }

  // A real server would run on.
  private Behavior<ConnectionRequest> onClientLeft() {
    if (++served < CLIENTS) {
      return Behaviors.same();
    }
    System.out.println("served " + served + " clients and rejected " + rejected);
    return Behaviors.stopped();
  }
}
