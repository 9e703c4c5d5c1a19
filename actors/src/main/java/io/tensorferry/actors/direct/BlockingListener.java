package io.tensorferry.actors.direct;

import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Doctor;
import io.tensorferry.actors.Endpoint;
import java.io.IOException;
import java.nio.channels.ClosedChannelException;
import java.time.Duration;
import java.util.concurrent.TimeoutException;
import java.util.function.Function;

/**
 * A bound port whose methods wait. Whoever binds it closes it, and owns each channel that it
 * accepts. Any threads may use it at once, but not an actor's, nor a callback of a stage.
 *
 * <p>A peer's {@code connect} waits for the {@code accept}, for at most the {@code
 * handshake-timeout} setting. A {@link ChannelClosedException} from an {@code accept} concerns that
 * peer alone. A call that waits for a peer throws {@link ClosedChannelException} once the listener
 * is closed.
 */
public final class BlockingListener implements AutoCloseable {
  private final AsyncListener listener;
  private final Function<AsyncChannel, BlockingChannel> adopt;

  BlockingListener(AsyncListener listener, Function<AsyncChannel, BlockingChannel> adopt) {
    this.listener = listener;
    this.adopt = adopt;
  }

  /** The bound address, with the real port if 0 was asked for. */
  public Endpoint endpoint() {
    return listener.endpoint();
  }

  /** Waits for the next peer, whoever it is, and accepts it. A {@link Doctor} does not count. */
  public BlockingChannel accept() throws IOException, InterruptedException {
    ConnectionRequest request = nextRequest();
    while (Doctor.answer(request)) {
      request = nextRequest();
    }
    return accept(request);
  }

  /** Accepts a peer with the listener's settings, and waits for the handshake. */
  public BlockingChannel accept(ConnectionRequest request)
      throws IOException, InterruptedException {
    return adopt.apply(Waiting.await(listener.accept(request)));
  }

  /** Accepts a peer with settings for this channel, and waits for the handshake. */
  public BlockingChannel accept(ConnectionRequest request, ChannelSettings settings)
      throws IOException, InterruptedException {
    return adopt.apply(Waiting.await(listener.accept(request, settings)));
  }

  /** Waits for the next peer. Give it to {@code accept}, or {@link ConnectionRequest#reject} it. */
  public ConnectionRequest nextRequest() throws IOException, InterruptedException {
    return Waiting.await(listener.nextRequest()).orElseThrow(ClosedChannelException::new);
  }

  /** Like {@link #nextRequest()}. A timeout loses no request. */
  public ConnectionRequest nextRequest(Duration timeout)
      throws IOException, InterruptedException, TimeoutException {
    requireNonNull(timeout, "timeout");
    return Waiting.await(listener.nextRequest(), timeout, "peer")
        .orElseThrow(ClosedChannelException::new);
  }

  /** Frees the port and rejects the peers that wait. Open channels go on. */
  @Override
  public void close() {
    listener.close();
    listener.whenClosed().toCompletableFuture().join();
  }

  @Override
  public String toString() {
    return "BlockingListener(" + endpoint() + ")";
  }
}
