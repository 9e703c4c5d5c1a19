package io.tensorferry.cluster.internal.members;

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
final class MemberChannelManager {
  static final String NAME = "tensorferry-cluster";

  private static final Duration RETRY = Duration.ofMillis(250);
  private static final Duration GOSSIP_PATIENCE = Duration.ofSeconds(5);
  static final Duration CLOSE_DEADLINE = Duration.ofSeconds(1);

  record Service(String name, ActorRef<Channel.Event> handler, ChannelSettings settings)
      implements NoSerializationVerificationNeeded {}

  record Open(MemberChannelState.Key key, CompletableFuture<ActorRef<Channel.Command>> result)
      implements NoSerializationVerificationNeeded {}

  private record Retry(MemberChannelState state) implements NoSerializationVerificationNeeded {}

  private final LocalMember local;
  private final ActorContext<Object> context;
  private final Membership membership;
  private final Map<String, Service> services = new HashMap<>();
  private final Map<MemberChannelState.Key, MemberChannelState> states = new HashMap<>();

  /** Shows that a dialler was invited by this process, and not by an earlier one at its port. */
  private final String token = LocalMember.randomId();

  private MemberChannelManager(LocalMember local, ActorContext<Object> context) {
    this.local = local;
    this.context = context;
    membership = new Membership(local.self);
  }

  static Behavior<Object> create(LocalMember local) {
    return Behaviors.setup(context -> new MemberChannelManager(local, context).running());
  }

  private Behavior<Object> running() {
    local
        .cluster
        .subscriptions()
        .tell(Subscribe.create(context.getSelf().narrow(), MemberEvent.class));
    return Behaviors.receive(Object.class)
        .onMessage(Open.class, same(this::onOpen))
        .onMessage(Retry.class, same(retry -> pursue(retry.state)))
        .onMessage(Signal.class, same(this::onSignal))
        .onMessage(ConnectionRequest.class, same(this::onConnection))
        .onMessage(MemberChannelHandler.Changed.class, same(this::onChanged))
        .onMessage(MemberChannelHandler.Idle.class, same(this::onIdle))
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
      dropAll(
          key -> key.name().equals(service.name),
          FailureKind.UNREACHABLE,
          "its handler was replaced");
    }
  }

  private void onHandlerStopped(Terminated stopped) {
    Object gone = stopped.getRef();
    services.values().removeIf(service -> gone.equals(service.handler));
    dropAll(
        key -> !services.containsKey(key.name()),
        FailureKind.UNREACHABLE,
        "its handler has stopped");
  }

  private void onMember(MemberEvent event) {
    membership.onEvent(event);
    Address member = event.member().address();
    if (Membership.isDeparture(event)) {
      dropAll(
          key -> key.member().equals(member) || member.equals(local.self),
          FailureKind.UNKNOWN_MEMBER,
          departure(member));
    }
  }

  private void onOpen(Open open) {
    boolean fresh = !states.containsKey(open.key);
    MemberChannelState state = states.computeIfAbsent(open.key, MemberChannelState::new);
    state.await(open.result);
    if (fresh) {
      pursue(state);
    }
  }

  /**
   * Signals the other member again, or gives up. Once one end dials, the handshake has deadlines.
   */
  private void pursue(MemberChannelState state) {
    if (state.channel != null || !state.equals(states.get(state.key))) {
      return;
    }
    Address member = state.key.member();
    Duration waited = Duration.ofNanos(System.nanoTime() - state.openedNs);
    boolean overdue = waited.compareTo(local.settings.connectTimeout) > 0;
    String listenerProblem = listenerProblem();
    if (membership.hasLost(member) || membership.hasLost(local.self)) {
      drop(
          state,
          FailureKind.UNKNOWN_MEMBER,
          departure(membership.hasLost(member) ? member : local.self));
    } else if (!services.containsKey(state.key.name())) {
      drop(state, FailureKind.UNREACHABLE, noHandler(state.key.name()));
    } else if (listenerProblem != null) {
      drop(state, FailureKind.UNREACHABLE, listenerProblem);
    } else if (!membership.has(member) && (overdue || waited.compareTo(GOSSIP_PATIENCE) > 0)) {
      drop(
          state,
          FailureKind.UNKNOWN_MEMBER,
          "it is not a member of this cluster: take the address from TensorCluster.members or a"
              + " cluster event, and check that both have joined (akka.cluster.seed-nodes)");
    } else if (overdue) {
      drop(state, FailureKind.UNREACHABLE, state.obstacle != null ? state.obstacle : silence());
    } else {
      if (membership.has(member) && dials(member)) {
        signal(Signal.Type.CALL, state.key, "");
      } else if (membership.has(member)) {
        invite(state.key);
      }
      ActorRef<Object> self = context.getSelf();
      local.after(RETRY, () -> self.tell(new Retry(state)));
    }
  }

  private void onSignal(Signal signal) {
    MemberChannelState.Key key = new MemberChannelState.Key(signal.name(), signal.from());
    MemberChannelState state = states.get(key);
    boolean waiting = state != null && state.channel == null;
    switch (signal.type()) {
      case CALL -> {
        if (canServe(key)) {
          invite(key);
        }
      }
      case INVITATION -> {
        if ((state == null || waiting) && canServe(key)) {
          dial(key, signal.detail());
        }
      }
      case NOT_YET -> {
        if (state != null) {
          state.obstacle = Text.reason(signal.detail());
        }
      }
      case FAILED -> {
        if (state != null && waiting) {
          drop(state, FailureKind.UNREACHABLE, Text.reason(signal.detail()));
        }
      }
    }
  }

  private boolean canServe(MemberChannelState.Key key) {
    if (!membership.has(key.member()) || membership.hasLost(local.self)) {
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

  private void invite(MemberChannelState.Key key) {
    if (local.listening.isDone() && listenerProblem() == null) {
      signal(Signal.Type.INVITATION, key, token + " " + local.listening.join());
    }
  }

  private void dial(MemberChannelState.Key key, String invitation) {
    MemberChannelState state = states.computeIfAbsent(key, MemberChannelState::new);
    Service service = requireNonNull(services.get(key.name()));
    try {
      String[] parts = invitation.split(" ", 2);
      Endpoint endpoint = Endpoint.parse(parts[1]);
      Map<String, String> hello =
          Map.of("token", parts[0], "member", local.self.toString(), "name", key.name());
      state.channel =
          local.ferry.connect(
              endpoint, handlerFor(key, service), service.settings.withMetadata(hello));
    } catch (RuntimeException e) {
      failAtBothEnds(state, Text.reason(String.valueOf(e.getMessage())));
    }
  }

  private void onConnection(ConnectionRequest request) {
    MemberChannelState.Key key = invitedAs(new Fields(request.peer().metadata()));
    Service service = key == null ? null : services.get(key.name());
    if (key == null || service == null || !membership.has(key.member())) {
      request.reject("this port is for the cluster's members: use TensorCluster.channels");
      return;
    }
    Map<String, String> welcome = Map.of("member", local.self.toString(), "name", key.name());
    ActorRef<Channel.Command> channel =
        request.accept(handlerFor(key, service), service.settings.withMetadata(welcome));
    // A member's channel with itself is the end that it dialled.
    if (!key.member().equals(local.self)) {
      MemberChannelState state = states.computeIfAbsent(key, MemberChannelState::new);
      close(state); // The other member dials only when it has none, so an earlier channel is dead.
      state.channel = channel;
      state.established = false;
    }
  }

  private MemberChannelState.@Nullable Key invitedAs(Fields hello) {
    try {
      return MessageDigest.isEqual(hello.text("token").getBytes(UTF_8), token.getBytes(UTF_8))
          ? new MemberChannelState.Key(hello.text("name"), hello.address("member"))
          : null;
    } catch (IllegalArgumentException e) {
      return null;
    }
  }

  private void onChanged(MemberChannelHandler.Changed changed) {
    MemberChannelState state = stateOf(changed.key(), changed.event().channel());
    if (state == null) {
      return;
    }
    if (!(changed.event() instanceof Channel.Closed closed)) {
      state.establish();
    } else if (state.established) {
      states.remove(state.key);
    } else {
      failAtBothEnds(state, closed.reason().message());
    }
  }

  private void onIdle(MemberChannelHandler.Idle idle) {
    MemberChannelState state = stateOf(idle.key(), idle.channel());
    if (state != null && System.nanoTime() - state.askedNs > local.settings.idleTimeout.toNanos()) {
      states.remove(state.key);
      idle.channel().tell(Channel.close());
    }
  }

  private @Nullable MemberChannelState stateOf(
      MemberChannelState.Key key, ActorRef<Channel.Command> channel) {
    MemberChannelState state = states.get(key);
    return state != null && channel.equals(state.channel) ? state : null;
  }

  private void failAtBothEnds(MemberChannelState state, String reason) {
    signal(Signal.Type.FAILED, state.key, reason);
    states.remove(state.key);
    state.fail(local.exceptions, FailureKind.UNREACHABLE, reason);
  }

  private void dropAll(Predicate<MemberChannelState.Key> which, FailureKind kind, String reason) {
    for (MemberChannelState state : List.copyOf(states.values())) {
      if (which.test(state.key)) {
        drop(state, kind, reason);
      }
    }
  }

  private void drop(MemberChannelState state, FailureKind kind, String reason) {
    states.remove(state.key);
    state.fail(local.exceptions, kind, reason);
    close(state);
  }

  private static void close(MemberChannelState state) {
    if (state.channel != null) {
      state.channel.tell(Channel.close(CLOSE_DEADLINE));
    }
  }

  private ActorRef<Channel.Event> handlerFor(MemberChannelState.Key key, Service service) {
    var handler =
        new MemberChannelHandler(
            key, service.handler, context.getSelf(), local.settings.idleTimeout);
    return context.spawnAnonymous(handler.behavior(), local.ferry.loopProps()).narrow();
  }

  private boolean dials(Address member) {
    return local.self.toString().compareTo(member.toString()) <= 0;
  }

  private void signal(Signal.Type type, MemberChannelState.Key key, String detail) {
    local
        .system
        .classicSystem()
        .actorSelection(key.member() + "/system/" + NAME)
        .tell(new Signal(type, local.self, key.name(), detail), akka.actor.ActorRef.noSender());
  }

  private @Nullable String listenerProblem() {
    return local
        .listening
        .handle((endpoint, failure) -> failure == null ? null : failure.getMessage())
        .getNow(null);
  }

  private String noHandler(String name) {
    return local.self
        + " has no handler for it: call TensorCluster.channels("
        + Text.quote(name)
        + ", handler) there";
  }

  private String silence() {
    return "it did not answer within tensorferry.cluster.connect-timeout ("
        + local.settings.connectTimeout.toMillis()
        + " ms): check that it is alive, and calls TensorCluster.get at start-up";
  }

  private static String departure(Address member) {
    return member + " has left the cluster or was downed: use the members that are up now";
  }
}
