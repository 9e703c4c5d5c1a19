package io.tensorferry.actors;

import static java.util.Objects.requireNonNullElse;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.ExtensibleBehavior;
import akka.actor.typed.PostStop;
import akka.actor.typed.Signal;
import akka.actor.typed.TypedActorContext;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.internal.akka.ChannelMailbox;
import io.tensorferry.actors.internal.akka.LoopDispatcher;
import io.tensorferry.actors.internal.bootstrap.PeerLink;
import io.tensorferry.actors.internal.loop.Logs;
import io.tensorferry.actors.internal.loop.Loop;
import io.tensorferry.actors.internal.receive.Inbound;
import io.tensorferry.actors.internal.scope.ChannelScope;
import io.tensorferry.actors.internal.send.Undelivered;
import io.tensorferry.actors.internal.session.Session;
import io.tensorferry.protocol.internal.BootstrapMessage;
import io.tensorferry.protocol.internal.BootstrapMessage.ControlPair;
import io.tensorferry.protocol.internal.BootstrapMessage.HandshakeConnected;
import io.tensorferry.protocol.internal.BootstrapMessage.HandshakeNumNics;
import io.tensorferry.protocol.internal.BootstrapMessage.HandshakeReady;
import io.tensorferry.protocol.internal.BootstrapMessage.HandshakeSetupInfo;
import io.tensorferry.protocol.internal.BootstrapMessage.Hello;
import io.tensorferry.protocol.internal.BootstrapMessage.PairNews;
import io.tensorferry.protocol.internal.BootstrapMessage.Welcome;
import io.tensorferry.protocol.internal.ProtocolException;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * A channel's states: one behavior each, ended by one message from the peer. Both ends run the
 * same.
 *
 * <p>The actor runs only in its loop's turns. So the loop's polls and timers call the session
 * directly, and only what changes the state goes through the mailbox.
 */
final class ChannelActor implements PeerLink.Listener, Session.Listener {

  private record FromPeer(BootstrapMessage message) implements Channel.Command {}

  private record HandlerStopped() implements Channel.Command {}

  private record EndRequested() implements Channel.Command {}

  private record TornDown() implements Channel.Command {}

  final Session session;
  final EventPublisher events;

  private final ActorRef<Channel.Command> self;
  private final ChannelSpawner.Shared shared;
  private final ChannelScope scope;
  private final PeerLink link;
  private final List<ActorRef<? super Channel.Closed>> closers = new ArrayList<>(1);
  private Loop.Timer deadline = Loop.Timer.NONE;
  private @Nullable ClosedChannel ended;

  private ChannelActor(
      Loop loop,
      ChannelSpawner.Shared shared,
      ChannelSettings settings,
      PeerLink link,
      EventPublisher events,
      Undelivered undelivered) {
    this.shared = shared;
    this.link = link;
    this.events = events;
    self = events.channel();
    scope = new ChannelScope(loop, settings.values, () -> self.tell(new EndRequested()));
    session =
        new Session(
            self.path().name(),
            scope,
            link,
            settings.credentials,
            shared.services(),
            undelivered,
            this,
            events,
            events);
  }

  /** {@code connect} runs on the loop as the actor starts, to bring up a dialler's link. */
  static Behavior<Channel.Command> create(
      Loop loop,
      ChannelSpawner.Shared shared,
      ChannelSettings settings,
      PeerLink link,
      ActorRef<Channel.Event> handler,
      Undelivered undelivered,
      Consumer<ChannelScope> connect) {
    return Behaviors.setup(
        actor -> {
          EventPublisher events =
              new EventPublisher(actor.getSelf(), handler, shared.standbys().get(loop));
          ChannelActor channel =
              new ChannelActor(loop, shared, settings, link, events, undelivered);
          actor.watchWith(handler, new HandlerStopped());
          Behavior<Channel.Command> first = channel.initializing();
          channel.scope.guarded(() -> connect.accept(channel.scope)).run();
          return first;
        });
  }

  private Behavior<Channel.Command> initializing() {
    Behavior<Channel.Command> state =
        link.dialler
            ? handshakeState(ChannelState.INITIALIZING, Welcome.class, this::onWelcome)
            : handshakeState(ChannelState.INITIALIZING, Hello.class, this::onHello);
    link.listen(this);
    if (link.dialler) {
      link.send(session.negotiation.hello());
    }
    link.next();
    return state;
  }

  private Behavior<Channel.Command> onHello(Hello hello) {
    Welcome welcome = session.negotiation.onHello(hello);
    if (welcome == null) {
      return Behaviors.same();
    }
    link.send(welcome);
    return waitingForHandshakeNumNics();
  }

  private Behavior<Channel.Command> onWelcome(Welcome welcome) {
    session.negotiation.onWelcome(welcome);
    return waitingForHandshakeNumNics();
  }

  private Behavior<Channel.Command> waitingForHandshakeNumNics() {
    if (!session.tryNextProvider()) {
      return Behaviors.same();
    }
    return handshakeState(
        ChannelState.WAITING_FOR_HANDSHAKE_NUM_NICS,
        HandshakeNumNics.class,
        peer ->
            session.handshake().build(peer)
                ? waitingForHandshakeSetupInfo()
                : waitingForHandshakeNumNics());
  }

  private Behavior<Channel.Command> waitingForHandshakeSetupInfo() {
    return handshakeState(
        ChannelState.WAITING_FOR_HANDSHAKE_SETUP_INFO,
        HandshakeSetupInfo.class,
        peer -> {
          session.handshake().connect(peer);
          return waitingForPeerConnected();
        });
  }

  private Behavior<Channel.Command> waitingForPeerConnected() {
    return handshakeState(
        ChannelState.WAITING_FOR_PEER_CONNECTED,
        HandshakeConnected.class,
        peer -> {
          session.handshake().probe(peer);
          return waitingForPeerReady();
        });
  }

  private Behavior<Channel.Command> waitingForPeerReady() {
    return handshakeState(
        ChannelState.WAITING_FOR_PEER_READY,
        HandshakeReady.class,
        peer -> session.handshake().finish(peer) ? established() : waitingForHandshakeNumNics());
  }

  private Behavior<Channel.Command> established() {
    // The last state's deadline runs on, until the peer has named its control pair.
    session.establish();
    self.tell(new SendsAppliedInMailbox());
    session.enter(ChannelState.ESTABLISHED);
    return session.isCloseRequested() ? flushing() : new State<>(PairNews.class, this::onPairNews);
  }

  /** CLOSING after a close: the data path runs on until the peer has everything. */
  private Behavior<Channel.Command> flushing() {
    session.enter(ChannelState.CLOSING);
    return closing();
  }

  private Behavior<Channel.Command> closing() {
    return new State<>(PairNews.class, this::onPairNews);
  }

  private Behavior<Channel.Command> onPairNews(PairNews news) {
    if (news instanceof ControlPair) {
      deadline.cancel();
    }
    session.dataPath().failOver.onPeer(news);
    link.next();
    return Behaviors.same();
  }

  private <M extends BootstrapMessage> Behavior<Channel.Command> handshakeState(
      ChannelState state, Class<M> awaited, Function<M, Behavior<Channel.Command>> onAwaited) {
    session.enter(state);
    deadline.cancel();
    deadline =
        scope.after(
            scope.settings.handshakeTimeout,
            () -> {
              String within =
                  " within tensorferry.channel.handshake-timeout ("
                      + scope.settings.handshakeTimeout.toMillis()
                      + " ms)";
              if (link.isConnected()) {
                scope.end(
                    Kind.TIMED_OUT, "the peer did not finish its step of the handshake" + within);
              } else {
                scope.end(
                    Kind.UNREACHABLE,
                    "no connection was made" + within + ": check the address and any firewall");
              }
            });
    return new State<>(awaited, onAwaited);
  }

  @Override
  public void onMessage(BootstrapMessage message) {
    self.tell(new FromPeer(message));
  }

  @Override
  public void onEnd(Kind kind, String cause) {
    session.onLinkEnd(kind, cause);
  }

  @Override
  public void onState() {
    ChannelInfo info = new ChannelInfo(session);
    events
        .handler()
        .tell(
            info.state() == ChannelState.ESTABLISHED
                ? new Channel.Established(self, info, LoopDispatcher.props(scope.loop))
                : new Channel.StateChanged(self, info));
  }

  @Override
  public void onStalled(boolean sending, long heldBytes) {
    events.handler().tell(new Channel.Stalled(self, sending, heldBytes));
  }

  // Until the teardown is over, this is all that is known for a command that comes too late.
  @Override
  public void onEnding() {
    deadline.cancel();
    shared.stopped().put(self, events.handler(), ClosedChannel.of(session));
  }

  @Override
  public void onEnded() {
    ended = ClosedChannel.of(session);
    Channel.Closed closed = ended.closed(self);
    session.statistics.onClosed(closed.reason().kind(), closed.toString());
    shared.stopped().put(self, events.handler(), ended);
    shared.live().uncount(link);
    events.handler().tell(closed);
    closers.forEach(closer -> closer.tell(closed));
    shared.live().remove(link);
    self.tell(new TornDown());
  }

  void close(Operations.Close close) {
    session.close(requireNonNullElse(close.deadline, scope.settings.closeTimeout), close.failure);
    if (close.replyTo != null && ended != null) {
      close.replyTo.tell(ended.closed(self));
    } else if (close.replyTo != null) {
      closers.add(close.replyTo);
    }
  }

  /** Sends and posts never change the state, so they need no behavior. */
  private final class SendsAppliedInMailbox extends ChannelMailbox.Shortcut
      implements Channel.Command {
    @Override
    protected boolean take(Object message) {
      if (!(message instanceof Send || message instanceof Post)) {
        return false;
      }
      try {
        ((Operation) message).applyTo(ChannelActor.this);
      } catch (RuntimeException | VirtualMachineError | LinkageError e) {
        scope.crash(e);
      }
      return true;
    }
  }

  /** Takes users' commands and endings alike in every state, and the one message that it awaits. */
  private final class State<M extends BootstrapMessage>
      extends ExtensibleBehavior<Channel.Command> {
    private final Class<M> awaited;
    private final Function<M, Behavior<Channel.Command>> onAwaited;

    State(Class<M> awaited, Function<M, Behavior<Channel.Command>> onAwaited) {
      this.awaited = awaited;
      this.onAwaited = onAwaited;
    }

    @Override
    public Behavior<Channel.Command> receive(
        TypedActorContext<Channel.Command> actor, Channel.Command command) {
      try {
        return handle(command);
      } catch (RuntimeException | VirtualMachineError | LinkageError e) {
        scope.crash(e);
        return Behaviors.same();
      }
    }

    @Override
    public Behavior<Channel.Command> receiveSignal(
        TypedActorContext<Channel.Command> actor, Signal signal) {
      if (signal instanceof PostStop) {
        // Stopped from outside, with no time to drain: the loop sees the teardown through.
        Kind kind = session.outbound.isDrained() ? Kind.CLOSED : Kind.LOCAL_FAILURE;
        scope.end(kind, "the actor system terminated");
        session.tearDown();
      }
      return Behaviors.same();
    }

    private Behavior<Channel.Command> handle(Channel.Command command) {
      if (command instanceof Operation operation) {
        operation.applyTo(ChannelActor.this);
      } else if (command instanceof FromPeer peer) {
        return scope.ending() == null ? onPeer(peer.message) : Behaviors.same();
      } else if (command instanceof EndRequested) {
        session.tearDown();
        return closing();
      } else if (command instanceof TornDown) {
        return Behaviors.stopped();
      } else if (command instanceof HandlerStopped) {
        session.inbound.refuseAll(Inbound.HANDLER_STOPPED);
        session.close(
            scope.settings.closeTimeout,
            session.isCloseRequested() ? null : Operations.HANDLER_STOPPED);
      } else {
        Logs.CHANNEL.warn(
            "A channel ignores {}: only Channel's own methods make commands",
            command.getClass().getName());
      }
      return session.isCloseRequested() && session.state() == ChannelState.ESTABLISHED
          ? flushing()
          : Behaviors.same();
    }

    private Behavior<Channel.Command> onPeer(BootstrapMessage message) {
      if (!awaited.isInstance(message)) {
        throw new ProtocolException(
            "it sent " + message.getClass().getSimpleName() + " in state " + session.state());
      }
      return onAwaited.apply(awaited.cast(message));
    }
  }
}
