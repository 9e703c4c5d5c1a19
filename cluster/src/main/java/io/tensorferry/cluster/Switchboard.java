package io.tensorferry.cluster;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import akka.actor.Address;
import akka.actor.NoSerializationVerificationNeeded;
import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.Terminated;
import akka.actor.typed.javadsl.ActorContext;
import akka.actor.typed.javadsl.Behaviors;
import akka.cluster.ClusterEvent.MemberEvent;
import akka.cluster.typed.Subscribe;
import akka.japi.function.Function;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.cluster.TensorClusterException.Kind;
import io.tensorferry.protocol.internal.Text;
import java.security.MessageDigest;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * The actor that opens, shares and closes one member's channels.
 *
 * <p>Of two members, only the one with the lower address dials, whichever of them asks. So two that
 * ask at once cannot make two channels. The other advertises its listener in an invitation, by
 * itself or when called. Whoever waits repeats its signal, which covers a lost one, a member that
 * is still starting, and gossip that is late.
 */
final class Switchboard {
  static final String NAME = "tensorferry-cluster";

  private static final Duration RETRY = Duration.ofMillis(250);
  private static final Duration GOSSIP_PATIENCE = Duration.ofSeconds(5);
  private static final Duration CLOSE_DEADLINE = Duration.ofSeconds(1);

  record Service(String name, ActorRef<Channel.Event> handler, ChannelSettings settings)
      implements NoSerializationVerificationNeeded {}

  record Open(Line.Key key, CompletableFuture<ActorRef<Channel.Command>> result)
      implements NoSerializationVerificationNeeded {}

  private record Retry(Line line) implements NoSerializationVerificationNeeded {}

  private final Node node;
  private final ActorContext<Object> context;
  private final Roster roster;
  private final Map<String, Service> services = new HashMap<>();
  private final Map<Line.Key, Line> lines = new HashMap<>();

  /** Shows that a dialler was invited by this process, and not by an earlier one at its port. */
  private final String token = Node.randomId();

  private Switchboard(Node node, ActorContext<Object> context) {
    this.node = node;
    this.context = context;
    roster = new Roster(node.self);
  }

  static Behavior<Object> create(Node node) {
    return Behaviors.setup(context -> new Switchboard(node, context).running());
  }

  private Behavior<Object> running() {
    node.cluster
        .subscriptions()
        .tell(Subscribe.create(context.getSelf().narrow(), MemberEvent.class));
    return Behaviors.receive(Object.class)
        .onMessage(Open.class, same(this::onOpen))
        .onMessage(Retry.class, same(retry -> pursue(retry.line)))
        .onMessage(Signal.class, same(this::onSignal))
        .onMessage(ConnectionRequest.class, same(this::onConnection))
        .onMessage(Link.Changed.class, same(this::onChanged))
        .onMessage(Link.Idle.class, same(this::onIdle))
        .onMessage(Service.class, same(this::onService))
        .onMessage(MemberEvent.class, same(this::onMember))
        .onSignal(Terminated.class, same(this::onHandlerStopped))
        .build();
  }

  private static <T> Function<T, Behavior<Object>> same(Consumer<T> action) {
    return message -> {
      action.accept(message);
      return Behaviors.same();
    };
  }

  private void onService(Service service) {
    Service earlier = services.put(service.name, service);
    context.watch(service.handler);
    if (earlier != null && !earlier.handler.equals(service.handler)) {
      dropAll(key -> key.name().equals(service.name), Kind.UNREACHABLE, "its handler was replaced");
    }
  }

  private void onHandlerStopped(Terminated stopped) {
    Object gone = stopped.getRef();
    services.values().removeIf(service -> gone.equals(service.handler));
    dropAll(key -> !services.containsKey(key.name()), Kind.UNREACHABLE, "its handler has stopped");
  }

  private void onMember(MemberEvent event) {
    roster.onEvent(event);
    Address member = event.member().address();
    if (Roster.isDeparture(event)) {
      dropAll(
          key -> key.member().equals(member) || member.equals(node.self),
          Kind.UNKNOWN_MEMBER,
          departure(member));
    }
  }

  private void onOpen(Open open) {
    boolean fresh = !lines.containsKey(open.key);
    Line line = lines.computeIfAbsent(open.key, Line::new);
    line.await(open.result);
    if (fresh) {
      pursue(line);
    }
  }

  /**
   * Signals the other member again, or gives up. Once one end dials, the handshake has deadlines.
   */
  private void pursue(Line line) {
    if (line.channel != null || !line.equals(lines.get(line.key))) {
      return;
    }
    Address member = line.key.member();
    Duration waited = Duration.ofNanos(System.nanoTime() - line.openedNs);
    boolean overdue = waited.compareTo(node.settings.connectTimeout) > 0;
    String listenerProblem = listenerProblem();
    if (roster.hasLost(member) || roster.hasLost(node.self)) {
      drop(line, Kind.UNKNOWN_MEMBER, departure(roster.hasLost(member) ? member : node.self));
    } else if (!services.containsKey(line.key.name())) {
      drop(line, Kind.UNREACHABLE, noHandler(line.key.name()));
    } else if (listenerProblem != null) {
      drop(line, Kind.UNREACHABLE, listenerProblem);
    } else if (!roster.has(member) && (overdue || waited.compareTo(GOSSIP_PATIENCE) > 0)) {
      drop(
          line,
          Kind.UNKNOWN_MEMBER,
          "it is not a member of this cluster: take the address from TensorCluster.members or a"
              + " cluster event, and check that both have joined (akka.cluster.seed-nodes)");
    } else if (overdue) {
      drop(line, Kind.UNREACHABLE, line.obstacle != null ? line.obstacle : silence());
    } else {
      if (roster.has(member) && dials(member)) {
        signal(Signal.Type.CALL, line.key, "");
      } else if (roster.has(member)) {
        invite(line.key);
      }
      ActorRef<Object> self = context.getSelf();
      node.after(RETRY, () -> self.tell(new Retry(line)));
    }
  }

  private void onSignal(Signal signal) {
    Line.Key key = new Line.Key(signal.name(), signal.from());
    Line line = lines.get(key);
    boolean waiting = line != null && line.channel == null;
    switch (signal.type()) {
      case CALL -> {
        if (canServe(key)) {
          invite(key);
        }
      }
      case INVITATION -> {
        if ((line == null || waiting) && canServe(key)) {
          dial(key, signal.detail());
        }
      }
      case NOT_YET -> {
        if (line != null) {
          line.obstacle = Text.reason(signal.detail());
        }
      }
      case FAILED -> {
        if (line != null && waiting) {
          drop(line, Kind.UNREACHABLE, Text.reason(signal.detail()));
        }
      }
    }
  }

  private boolean canServe(Line.Key key) {
    if (!roster.has(key.member()) || roster.hasLost(node.self)) {
      return false;
    }
    String listenerProblem = listenerProblem();
    if (listenerProblem != null) {
      signal(Signal.Type.FAILED, key, listenerProblem);
      return false;
    }
    if (!services.containsKey(key.name())) {
      signal(Signal.Type.NOT_YET, key, noHandler(key.name()));
      return false;
    }
    return true;
  }

  private void invite(Line.Key key) {
    if (node.listening.isDone() && listenerProblem() == null) {
      signal(Signal.Type.INVITATION, key, token + " " + node.listening.join());
    }
  }

  private void dial(Line.Key key, String invitation) {
    Line line = lines.computeIfAbsent(key, Line::new);
    Service service = requireNonNull(services.get(key.name()));
    try {
      String[] parts = invitation.split(" ", 2);
      Endpoint endpoint = Endpoint.parse(parts[1]);
      Map<String, String> hello =
          Map.of("token", parts[0], "member", node.self.toString(), "name", key.name());
      line.channel =
          node.ferry.connect(endpoint, link(key, service), service.settings.withMetadata(hello));
    } catch (RuntimeException e) {
      failAtBothEnds(line, Text.reason(String.valueOf(e.getMessage())));
    }
  }

  private void onConnection(ConnectionRequest request) {
    Line.Key key = invitedAs(new Fields(request.peer().metadata()));
    Service service = key == null ? null : services.get(key.name());
    if (key == null || service == null || !roster.has(key.member())) {
      request.reject("this port is for the cluster's members: use TensorCluster.channels");
      return;
    }
    Map<String, String> welcome = Map.of("member", node.self.toString(), "name", key.name());
    ActorRef<Channel.Command> channel =
        request.accept(link(key, service), service.settings.withMetadata(welcome));
    // A member's line to itself is the end that it dialled.
    if (!key.member().equals(node.self)) {
      Line line = lines.computeIfAbsent(key, Line::new);
      close(line); // The other member dials only when it has none, so an earlier channel is dead.
      line.channel = channel;
      line.established = false;
    }
  }

  private Line.@Nullable Key invitedAs(Fields hello) {
    try {
      return MessageDigest.isEqual(hello.text("token").getBytes(UTF_8), token.getBytes(UTF_8))
          ? new Line.Key(hello.text("name"), hello.address("member"))
          : null;
    } catch (IllegalArgumentException e) {
      return null;
    }
  }

  private void onChanged(Link.Changed changed) {
    Line line = lineOf(changed.key(), changed.event().channel());
    if (line == null) {
      return;
    }
    if (!(changed.event() instanceof Channel.Closed closed)) {
      line.establish();
    } else if (line.established) {
      lines.remove(line.key);
    } else {
      failAtBothEnds(line, closed.reason().message());
    }
  }

  private void onIdle(Link.Idle idle) {
    Line line = lineOf(idle.key(), idle.channel());
    if (line != null && System.nanoTime() - line.askedNs > node.settings.idleTimeout.toNanos()) {
      lines.remove(line.key);
      idle.channel().tell(Channel.close());
    }
  }

  private @Nullable Line lineOf(Line.Key key, ActorRef<Channel.Command> channel) {
    Line line = lines.get(key);
    return line != null && channel.equals(line.channel) ? line : null;
  }

  private void failAtBothEnds(Line line, String reason) {
    signal(Signal.Type.FAILED, line.key, reason);
    lines.remove(line.key);
    line.fail(Kind.UNREACHABLE, reason);
  }

  private void dropAll(Predicate<Line.Key> which, Kind kind, String reason) {
    for (Line line : List.copyOf(lines.values())) {
      if (which.test(line.key)) {
        drop(line, kind, reason);
      }
    }
  }

  private void drop(Line line, Kind kind, String reason) {
    lines.remove(line.key);
    line.fail(kind, reason);
    close(line);
  }

  private static void close(Line line) {
    if (line.channel != null) {
      line.channel.tell(Channel.close(CLOSE_DEADLINE));
    }
  }

  private ActorRef<Channel.Event> link(Line.Key key, Service service) {
    Link link = new Link(key, service.handler, context.getSelf(), node.settings.idleTimeout);
    return context.spawnAnonymous(link.behavior(), node.ferry.loopProps()).narrow();
  }

  private boolean dials(Address member) {
    return node.self.toString().compareTo(member.toString()) <= 0;
  }

  private void signal(Signal.Type type, Line.Key key, String detail) {
    node.system
        .classicSystem()
        .actorSelection(key.member() + "/system/" + NAME)
        .tell(new Signal(type, node.self, key.name(), detail), akka.actor.ActorRef.noSender());
  }

  private @Nullable String listenerProblem() {
    return node.listening
        .handle((endpoint, failure) -> failure == null ? null : failure.getMessage())
        .getNow(null);
  }

  private String noHandler(String name) {
    return node.self
        + " has no handler for it: call TensorCluster.channels("
        + Text.quote(name)
        + ", handler) there";
  }

  private String silence() {
    return "it did not answer within tensorferry.cluster.connect-timeout ("
        + node.settings.connectTimeout.toMillis()
        + " ms): check that it is alive, and calls TensorCluster.get at start-up";
  }

  private static String departure(Address member) {
    return member + " has left the cluster or was downed: use the members that are up now";
  }
}
