package io.tensorferry.actors.direct;

import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.Send;
import io.tensorferry.actors.internal.akka.Asks;
import io.tensorferry.actors.internal.akka.ChannelAccess;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;

/**
 * A channel whose methods wait. Whoever opens it closes it. Any threads may use it at once, but not
 * an actor's, nor a callback of a stage.
 *
 * <p>A send returns when the channel is done with the message's memory, so a sender that outruns
 * its receiver waits, and no number of threads can overflow the queue. An interrupt cancels the
 * send. If that comes too late, the call ends as it would have, with the thread's interrupt flag
 * set.
 */
public final class BlockingChannel implements AutoCloseable {
  private final AsyncChannel channel;
  private final Consumer<BlockingChannel> onClose;
  private final boolean reconnects;
  private final AtomicBoolean closed = new AtomicBoolean();

  BlockingChannel(AsyncChannel channel, boolean reconnects, Consumer<BlockingChannel> onClose) {
    this.reconnects = reconnects;
    this.channel = channel;
    this.onClose = onClose;
  }

  /** The peer and the provider, as they were when the channel was established. */
  public ChannelInfo info() {
    return channel.info();
  }

  /**
   * Gives a message away: the channel closes it, whether or not it arrives.
   *
   * @throws TransferFailedException if it was declined or not sent, or may not have arrived
   * @throws InterruptedException if an interrupt cancelled it, so that it did not arrive
   */
  public Outcome send(TensorMessage message) throws IOException, InterruptedException {
    return send(message, send -> {});
  }

  /** Like {@link #send(TensorMessage)}, with options such as {@code s -> s.within(timeout)}. */
  public Outcome send(TensorMessage message, Consumer<Send> options)
      throws IOException, InterruptedException {
    return Waiting.await(
        resumed().send(message, options.andThen(ChannelAccess.get()::waitForRoom)));
  }

  /**
   * Like {@link #send(TensorMessage)}, but the caller still owns the message, and may write to it
   * again once this call has returned or thrown.
   */
  public Outcome lend(TensorMessage message) throws IOException, InterruptedException {
    return lend(message, send -> {});
  }

  /** Like {@link #lend(TensorMessage)}, with options such as {@code Send::confirmDelivery}. */
  public Outcome lend(TensorMessage message, Consumer<Send> options)
      throws IOException, InterruptedException {
    return Waiting.await(
        resumed().lend(message, options.andThen(ChannelAccess.get()::waitForRoom)));
  }

  /**
   * Gives a request away and waits for its reply, which the caller then owns. After a timeout or an
   * interrupt, a late reply is closed.
   *
   * @throws RequestFailedException if it was not sent, the peer failed it or the channel ended
   */
  public TensorMessage ask(TensorMessage request, Duration timeout)
      throws IOException, InterruptedException, TimeoutException {
    return Waiting.await(resumed().ask(request, timeout, Asks.Memory.GIVEN, true));
  }

  /**
   * Like {@link #ask}, but the caller still owns the request, and may write to it again once this
   * call has returned or thrown.
   */
  public TensorMessage askLending(TensorMessage request, Duration timeout)
      throws IOException, InterruptedException, TimeoutException {
    return Waiting.await(resumed().ask(request, timeout, Asks.Memory.LENT, true));
  }

  /**
   * Waits for the next message, which the caller then owns. Empty once this end has closed, or the
   * peer has and all its messages are received. An interrupt loses no message.
   *
   * @throws ChannelClosedException if the channel has failed, once all that arrived is received
   */
  public Optional<TensorMessage> receive() throws IOException, InterruptedException {
    return Waiting.await(channel.receive());
  }

  /** Like {@link #receive()}. A timeout loses no message either. */
  public Optional<TensorMessage> receive(Duration timeout)
      throws IOException, InterruptedException, TimeoutException {
    requireNonNull(timeout, "timeout");
    return Waiting.await(channel.receive(), timeout, "message");
  }

  /** The same channel with stages: for posts, offers, and several sends at once. */
  public AsyncChannel async() {
    return channel;
  }

  /**
   * Closes the messages that nobody has received, and waits until the peer has all that was sent,
   * for at most the {@code close-timeout} setting. An interrupt ends the channel at once, and
   * leaves the flag set. Closing again does nothing.
   *
   * @throws ChannelClosedException if a send was not {@linkplain
   *     io.tensorferry.actors.Channel.Closed#undelivered delivered}
   */
  @Override
  public void close() throws IOException {
    if (!closed.compareAndSet(false, true)) {
      return;
    }
    try {
      Waiting.await(channel.close().toCompletableFuture());
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      Waiting.join(channel.close(Duration.ZERO));
    } finally {
      onClose.accept(this);
    }
  }

  /**
   * Like {@link #close}, for work that has failed: the peer gets what was sent, and then a {@link
   * ChannelClosedException} with this reason instead of the end of the messages.
   */
  public void abort(String reason) throws IOException {
    var unused = channel.abort(reason);
    close();
  }

  // A thread has had the exception for its lost send before it makes the next, so no gap is unseen.
  private AsyncChannel resumed() {
    if (reconnects) {
      channel.resume();
    }
    return channel;
  }

  @Override
  public String toString() {
    return "BlockingChannel(" + info().peer() + ")";
  }
}
