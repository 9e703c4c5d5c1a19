package io.tensorferry.actors;

import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.testkit.typed.javadsl.BehaviorTestKit;
import akka.actor.testkit.typed.javadsl.TestInbox;
import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import io.tensorferry.tensors.internal.Allocator;
import io.tensorferry.tensors.internal.TensorAccess;
import io.tensorferry.verbs.internal.ProviderKind;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/** One real channel actor, with its own loop, pool and providers, stepped by a {@link SimWorld}. */
final class SimEnd {
  private static final Config DEFAULTS =
      ConfigFactory.defaultReference().getConfig("tensorferry.channel");

  final SimLoop loop;
  final SimBootstrap bootstrap;
  final Map<ProviderKind, SimProvider> providers = new EnumMap<>(ProviderKind.class);
  final Allocator allocator = new Allocator(0, leak -> {});
  final TensorPool pool = TensorAccess.get().borrowedPool(allocator);
  final TestInbox<Channel.Event> handler = TestInbox.create();
  final List<Channel.Event> events = new ArrayList<>();
  ChannelSettings settings = new ChannelSettings(DEFAULTS, Map.of());
  Consumer<Channel.Event> onEvent = event -> {};

  Services services;
  private BehaviorTestKit<Channel.Command> actor;

  SimEnd(SimWorld world, boolean dialler, List<SimQueuePair> network) {
    loop = new SimLoop(world);
    bootstrap = new SimBootstrap(world, dialler);
    for (ProviderKind kind : ProviderKind.values()) {
      providers.put(kind, new SimProvider(world, kind, network));
    }
    world.ends.add(this);
  }

  /** The provider that is tried first. */
  SimProvider provider() {
    return providers.get(ProviderKind.SHM);
  }

  void configure(String overrides) {
    settings = settings.withOverrides(ConfigFactory.parseString(overrides));
  }

  void start() {
    services = new Services("simulated", allocator, 1L << 30, List.copyOf(providers.values()), 1);
    PeerLink link = new PeerLink(Endpoint.of("simulated", 1), bootstrap.isDialler());
    services.channels.add(
        link,
        () -> {
          actor =
              BehaviorTestKit.create(
                  ChannelActor.create(
                      loop,
                      services,
                      settings,
                      link,
                      handler.getRef(),
                      context -> link.attach(bootstrap)));
          return actor.getRef();
        });
  }

  boolean step() {
    if (handler.hasMessages()) {
      events.add(handler.receiveMessage());
      onEvent.accept(events.get(events.size() - 1));
      return true;
    }
    if (actor.isAlive() && actor.selfInbox().hasMessages()) {
      actor.runOne();
      return true;
    }
    return loop.step();
  }

  void tell(Channel.Command command) {
    actor.getRef().tell(command);
  }

  /** Gives a message away, and asks for the answer with that token. */
  Send send(TensorMessage message, Object token) {
    Send send = Channel.send(message).answerTo(handler.getRef(), token).confirmDelivery();
    tell(send);
    return send;
  }

  ChannelInfo info() {
    TestInbox<ChannelInfo> reply = TestInbox.create();
    actor.run(Channel.inspect(reply.getRef()));
    return reply.receiveMessage();
  }

  <E> List<E> events(Class<E> type) {
    return events.stream().filter(type::isInstance).map(type::cast).toList();
  }

  List<ChannelState> states() {
    return events(Channel.StateChanged.class).stream().map(Channel.StateChanged::state).toList();
  }

  ChannelState state() {
    return states().isEmpty() ? null : states().get(states().size() - 1);
  }

  List<Outcome> outcomes() {
    return events(Channel.Answer.class).stream().map(Channel.Answer::outcome).toList();
  }

  boolean isStopped() {
    return !actor.isAlive() && !handler.hasMessages();
  }

  Channel.Closed closed() {
    assertThat(events(Channel.Closed.class)).hasSize(1);
    return events(Channel.Closed.class).get(0);
  }

  /** Closes what was received, and checks that nothing else is held. */
  void assertNothingIsHeld() {
    events(Channel.Received.class).forEach(received -> received.message().close());
    events(Channel.Returned.class).forEach(returned -> returned.memory().close());
    assertThat(pool.bytesInUse()).isZero();
    assertThat(services.channels.whenEnded()).isDone();
    assertThat(bootstrap.closed).isTrue();
    // Throws unless the whole allowance is free again.
    services.descriptorHeap.adjust(Runtime.getRuntime().maxMemory() / 2);
    services.close();
    assertThat(providers.values())
        .allMatch(provider -> provider.openFabrics == 0 && provider.openRegions == 0);
  }

  @Override
  public String toString() {
    return events.subList(Math.max(0, events.size() - 4), events.size()).toString();
  }
}
