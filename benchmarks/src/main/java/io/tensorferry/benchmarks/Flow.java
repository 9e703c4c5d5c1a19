package io.tensorferry.benchmarks;

import static java.util.Objects.requireNonNull;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Endpoint;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.HdrHistogram.Histogram;
import org.jspecify.annotations.Nullable;

/** A client's channel, and the actor on the loop that sends its load in runs, one at a time. */
final class Flow implements AutoCloseable {
  private final Load load;
  private final Messages out;
  private final Messages in;
  private final ActorRef<Channel.Event> actor;
  private final ActorRef<Channel.Command> channel;
  private final CompletableFuture<Long> establishedNs = new CompletableFuture<>();
  private final CompletableFuture<Channel.Closed> closed = new CompletableFuture<>();
  private final long setUpNs;

  // The actor's own.
  private @Nullable Start running;
  private long startNs;
  private long lastNs;
  private long sent;
  private long answered;

  /** The gaps between answers are round trips if the window is 1. */
  record Run(long messages, long elapsedNs, Histogram gapsNs) {
    double percentileUs(double percentile) {
      return gapsNs.getValueAtPercentile(percentile) / 1e3;
    }
  }

  private record Start(
      ActorRef<Channel.Command> channel,
      long maxMessages,
      long maxNs,
      Histogram gapsNs,
      CompletableFuture<Run> result)
      implements Channel.Event {}

  /** Waits until the channel is established. */
  Flow(Node node, Endpoint server, Load load) {
    this.load = load;
    out = new Messages(node.ferry.pool(), load, true);
    in = new Messages(node.ferry.pool(), load.answers(), false);
    actor = node.spawnUser(Behaviors.receiveMessage(this::onEvent));
    long beforeNs = System.nanoTime();
    channel = node.connect(server, actor, load);
    setUpNs = establishedNs.join() - beforeNs;
    in.postAll(channel);
  }

  long setUpNs() {
    return setUpNs;
  }

  /** Sends until either limit is reached, and completes once nothing is in flight. */
  CompletableFuture<Run> start(long maxMessages, double maxSeconds) {
    CompletableFuture<Run> result = new CompletableFuture<>();
    actor.tell(
        new Start(
            channel,
            maxMessages,
            (long) (maxSeconds * 1e9),
            new Histogram(maxMessages == 1 ? 0 : 3),
            result));
    return result.orTimeout(10, TimeUnit.MINUTES);
  }

  Run runFor(double seconds) {
    return start(Long.MAX_VALUE, seconds).join();
  }

  Run send(long messages) {
    return start(messages, Double.POSITIVE_INFINITY).join();
  }

  double gbPerSecond(double seconds) {
    Run run = runFor(seconds);
    return (double) run.messages * load.bytes() / run.elapsedNs;
  }

  @Override
  public void close() {
    channel.tell(Channel.close());
    closed.join();
    in.close();
    out.close();
  }

  private Behavior<Channel.Event> onEvent(Channel.Event event) {
    try {
      if (event instanceof Channel.Received received) {
        in.receive(received);
        onAnswer(requireNonNull(running));
      } else if (event instanceof Start start) {
        running = start;
        sent = 0;
        answered = 0;
        startNs = System.nanoTime();
        lastNs = startNs;
        while (sent < Math.min(load.window(), start.maxMessages)) {
          sendOne(start);
        }
      } else if (event instanceof Channel.Established) {
        establishedNs.complete(System.nanoTime());
      } else if (event instanceof Channel.Answer) {
        fail(new IllegalStateException("a send failed: " + event));
      } else if (event instanceof Channel.Returned returned) {
        returned.memory().close();
      } else if (event instanceof Channel.Closed end) {
        fail(new IllegalStateException("the channel ended: " + end));
        closed.complete(end);
        return Behaviors.stopped();
      }
    } catch (RuntimeException e) {
      fail(e);
    }
    return Behaviors.same();
  }

  private void onAnswer(Start run) {
    long nowNs = System.nanoTime();
    run.gapsNs.recordValue(nowNs - lastNs);
    lastNs = nowNs;
    answered++;
    if (sent < run.maxMessages && nowNs - startNs < run.maxNs) {
      sendOne(run);
    } else if (answered == sent) {
      running = null;
      run.result.complete(new Run(sent, nowNs - startNs, run.gapsNs));
    }
  }

  private void sendOne(Start run) {
    sent++;
    run.channel.tell(Channel.send(out.nextToSend()));
  }

  private void fail(RuntimeException cause) {
    establishedNs.completeExceptionally(cause);
    if (running != null) {
      running.result.completeExceptionally(cause);
    }
  }
}
