package io.tensorferry.streams;

import static java.util.Objects.requireNonNull;

import akka.Done;
import akka.NotUsed;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Adapter;
import akka.actor.typed.javadsl.Behaviors;
import akka.japi.Pair;
import akka.stream.ActorAttributes;
import akka.stream.Attributes;
import akka.stream.javadsl.Flow;
import akka.stream.javadsl.Keep;
import akka.stream.javadsl.Sink;
import akka.stream.javadsl.Source;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Peer;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.direct.AsyncListener;
import io.tensorferry.tensors.TensorMessage;
import java.util.Map;
import java.util.concurrent.CompletionStage;
import java.util.function.Function;

/**
 * A channel as a {@link #source}, a {@link #sink} or a {@link #flow}. The stream owns the channel.
 * The other end may be a stream too, or any other user of a channel. Safe on any thread.
 *
 * <p>A message that goes in is given away. One that comes out is the stream's user's to close, and
 * counts against the channel's budget until then, as do those that wait for demand. A full budget
 * stops the remote sender. Cancellation and failure close every message that has not come out.
 *
 * <p>Each run's materialized stage completes when its channel has ended. It fails if the stream
 * failed or the peer lacks any of its input: with the local cause, or a {@link
 * StreamFailedException}.
 *
 * <pre>{@code
 * batches.runWith(TensorStreams.connect(system, endpoint).sink(), system);
 * }</pre>
 */
public class TensorStreams {
  private final ActorSystem<?> system;
  private final ChannelStage.Opener opener;

  private TensorStreams(ActorSystem<?> system, ChannelStage.Opener opener) {
    this.system = system;
    this.opener = opener;
  }

  /** Connects with the default settings. */
  public static TensorStreams connect(ActorSystem<?> system, Endpoint endpoint) {
    return connect(system, endpoint, Tensorferry.get(system).settings());
  }

  /**
   * Streams that open a new channel to a listener each time that they are run. They set {@code
   * receive-mode} and the {@code max-queued} settings themselves.
   */
  public static TensorStreams connect(
      ActorSystem<?> system, Endpoint endpoint, ChannelSettings settings) {
    requireNonNull(endpoint, "endpoint");
    Tensorferry ferry = Tensorferry.get(system);
    ChannelSettings adapted = adapt(settings);
    return new TensorStreams(system, handler -> ferry.connect(endpoint, handler, adapted));
  }

  /** Listens with the default settings. */
  public static Source<Incoming, CompletionStage<Endpoint>> listen(
      ActorSystem<?> system, Endpoint endpoint) {
    return listen(system, endpoint, Tensorferry.get(system).settings());
  }

  /**
   * The peers that want a channel. The materialized stage has the bound address; it and the source
   * fail with an {@link java.io.IOException} if there is none. Cancelling the source frees the
   * port. Channels that are open go on, and a peer that was emitted can still be served.
   */
  public static Source<Incoming, CompletionStage<Endpoint>> listen(
      ActorSystem<?> system, Endpoint endpoint, ChannelSettings settings) {
    requireNonNull(system, "system");
    requireNonNull(endpoint, "endpoint");
    ChannelSettings adapted = adapt(settings);
    return Source.fromMaterializer(
            (materializer, attributes) ->
                requestsTo(AsyncListener.listen(system, endpoint, adapted)))
        .map(request -> new Incoming(system, request))
        .mapMaterializedValue(started -> started.thenCompose(Function.identity()));
  }

  /**
   * Runs a graph on the event loop, as {@link Tensorferry#loopProps} runs an actor: with no thread
   * hand-off, and under the same rule that no operator may block or compute for long.
   */
  public static Attributes loopAttributes(ActorSystem<?> system) {
    Props props = Tensorferry.get(system).loopProps();
    return ActorAttributes.dispatcher(Adapter.props(Behaviors::empty, props).dispatcher());
  }

  /** What the peer sends. It completes when the peer's stream does, or a plain peer closes. */
  public final Source<TensorMessage, CompletionStage<Done>> source() {
    return Source.<TensorMessage>empty().viaMat(flow(), Keep.right());
  }

  /** Sends to the peer, and closes the channel once all is delivered. It drops what comes back. */
  public final Sink<TensorMessage, CompletionStage<Done>> sink() {
    return Flow.fromGraph(new ChannelStage(system, opener, false)).to(Sink.ignore());
  }

  /**
   * Sends its input and emits what the peer sends. The two complete separately, and the channel
   * closes after both. Cancelling the output cancels the input too.
   */
  public final Flow<TensorMessage, TensorMessage, CompletionStage<Done>> flow() {
    return Flow.fromGraph(new ChannelStage(system, opener, true));
  }

  private static ChannelSettings adapt(ChannelSettings settings) {
    // The window is the bound. Beside its elements come the end mark, and a failure after that.
    Map<String, Long> queue =
        Map.of(
            "max-queued-sends",
            SendWindow.MAX_ELEMENTS + 2L,
            "max-queued-bytes",
            Long.MAX_VALUE / 2,
            "max-queued-heap",
            Long.MAX_VALUE / 2);
    return settings
        .withReceiveMode(ReceiveMode.POOL)
        .withOverrides(ConfigFactory.parseMap(queue))
        .withMetadata(EndMark.announcedIn(settings.metadata()));
  }

  private static Source<ConnectionRequest, CompletionStage<Endpoint>> requestsTo(
      CompletionStage<AsyncListener> bound) {
    return Source.unfoldAsync(
            NotUsed.getInstance(),
            none ->
                bound
                    .thenCompose(AsyncListener::nextRequest)
                    .thenApply(next -> next.map(request -> Pair.create(none, request))))
        .watchTermination(
            (none, ended) -> {
              var unused =
                  ended.whenComplete(
                      (done, failure) -> {
                        var unusedClose = bound.thenAccept(AsyncListener::close);
                      });
              return bound.thenApply(AsyncListener::endpoint);
            });
  }

  /**
   * A peer that wants a channel. Run one of its streams, once, or reject it. After the {@code
   * handshake-timeout} setting it is rejected.
   */
  public static final class Incoming extends TensorStreams {
    private final ConnectionRequest request;

    private Incoming(ActorSystem<?> system, ConnectionRequest request) {
      super(system, request::accept);
      this.request = request;
    }

    /** Who is asking, and its hello metadata. */
    public Peer peer() {
      return request.peer();
    }

    /** Refuses the peer, as {@link ConnectionRequest#reject} does. */
    public void reject(String reason) {
      request.reject(reason);
    }

    @Override
    public String toString() {
      return "Incoming(" + peer() + ")";
    }
  }
}
