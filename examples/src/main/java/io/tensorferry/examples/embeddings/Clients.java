package io.tensorferry.examples.embeddings;

import static io.tensorferry.examples.Programs.check;

import akka.actor.typed.Behavior;
import akka.actor.typed.ChildFailed;
import akka.actor.typed.Terminated;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.examples.Programs;
import java.util.function.Function;

/** Tries an unknown tenant, and then runs fifty clients at once. */
public final class Clients {
  private final ActorContext<Client.Report> context;
  private final Endpoint server;
  private int finished;
  private int checked;

  private Clients(ActorContext<Client.Report> context, Endpoint server) {
    this.context = context;
    this.server = server;
  }

  public static void main(String[] args) {
    Programs.run(
        Behaviors.<Client.Report>setup(
            context -> new Clients(context, Endpoint.parse(args[0])).start()));
  }

  private Behavior<Client.Report> start() {
    spawn("stranger", 0);
    return awaiting(this::onStrangerEnded);
  }

  private Behavior<Client.Report> onStrangerEnded(Client.Report report) {
    CloseReason reason = report.closed().reason();
    check(reason.kind() == CloseReason.Kind.REJECTED, "the stranger was not rejected: " + reason);
    System.out.println(reason.message());
    for (int i = 0; i < Server.CLIENTS; i++) {
      spawn(i % 2 == 0 ? "search" : "ads", i);
    }
    return awaiting(this::onClientEnded);
  }

  private Behavior<Client.Report> onClientEnded(Client.Report report) {
    check(report.closed().succeeded(), report.closed().toString());
    checked += report.checked();
    if (++finished < Server.CLIENTS) {
      return Behaviors.same();
    }
    System.out.println(finished + " clients checked " + checked + " look-ups");
    return Behaviors.stopped();
  }

  private void spawn(String tenant, int seed) {
    context.watch(context.spawnAnonymous(Client.create(server, tenant, seed, context.getSelf())));
  }

  private static Behavior<Client.Report> awaiting(
      Function<Client.Report, Behavior<Client.Report>> onReport) {
    return Behaviors.receive(Client.Report.class)
        .onAnyMessage(onReport::apply)
        .onSignal(
            Terminated.class,
            client -> {
              check(!(client instanceof ChildFailed), "a client failed");
              return Behaviors.same();
            })
        .build();
  }
}
