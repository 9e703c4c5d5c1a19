package io.tensorferry.services;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import akka.actor.typed.ActorSystem;
import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.actors.testkit.LeakCheck;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;

/** Servers and plain channels to them, in one actor system. Closing it fails on a leak. */
final class ServerRig implements AutoCloseable {
  static final Duration LONG = Duration.ofSeconds(60);
  static final Endpoint ANY = Endpoint.of("127.0.0.1", 0);

  final ActorSystem<?> system;
  final TensorPool pool;
  final MeterRegistry meters = new SimpleMeterRegistry();

  /** The calls of {@link #held}, which the test answers. */
  private final BlockingQueue<Held> calls = new LinkedBlockingQueue<>();

  private final LeakCheck leaks;
  private final List<AsyncChannel> channels = new ArrayList<>();
  private final List<ServiceServer> servers = new ArrayList<>();

  record Held(TensorMessage request, CompletableFuture<TensorMessage> answer) {
    int[] values() {
      return request.tensor("x").toIntArray();
    }

    void echo() {
      answer.complete(request);
    }
  }

  ServerRig(ActorSystem<?> system) {
    this.system = system;
    pool = Tensorferry.get(system).pool();
    leaks = LeakCheck.start(system);
  }

  ServiceMethod held() {
    return ServiceMethod.async(
        request -> {
          Held call = new Held(request, new CompletableFuture<>());
          calls.add(call);
          return call.answer;
        });
  }

  Held next() throws InterruptedException {
    return requireNonNull(calls.poll(60, SECONDS), "no call came");
  }

  ServiceServer.Builder with(ServiceMethod method) {
    return ServiceServer.builder(system).method(method);
  }

  ServiceServer start(ServiceServer.Builder builder) {
    ServiceServer server = builder.listen(ANY).join();
    new ServerMetrics(server).bindTo(meters);
    servers.add(server);
    return server;
  }

  AsyncChannel connect(ServiceServer server) {
    return connect(server, Tensorferry.get(system).settings());
  }

  AsyncChannel connect(ServiceServer server, ChannelSettings settings) {
    AsyncChannel channel =
        AsyncChannel.connect(system, server.endpoint(), settings).toCompletableFuture().join();
    channels.add(channel);
    return channel;
  }

  TensorMessage message(int... values) {
    return TensorMessage.of("x", pool.copyOf(values));
  }

  CompletableFuture<TensorMessage> ask(AsyncChannel channel, int... values) {
    return channel.ask(message(values), LONG);
  }

  /** Returns once the server has seen all that was asked on the channel. */
  void flush(AsyncChannel channel) {
    TensorMessage request = TensorMessage.builder().metadata(ServiceKeys.METHOD, "none").build();
    failure(channel.ask(request, LONG), Code.INVALID);
  }

  double count(String outcome) {
    return meters
        .get("tensorferry.server.requests")
        .tag("outcome", outcome)
        .functionCounters()
        .stream()
        .mapToDouble(FunctionCounter::count)
        .sum();
  }

  static int[] values(CompletableFuture<TensorMessage> reply) {
    try (TensorMessage message = reply.join()) {
      return message.tensor("x").toIntArray();
    }
  }

  static RequestFailedException failure(CompletableFuture<TensorMessage> reply, Code code) {
    Throwable thrown = catchThrowable(reply::join);
    assertThat(thrown).hasCauseInstanceOf(RequestFailedException.class);
    RequestFailedException failure = (RequestFailedException) thrown.getCause();
    assertThat(failure.code()).as(failure.getMessage()).isEqualTo(code);
    return failure;
  }

  @Override
  public void close() {
    channels.forEach(AsyncChannel::close);
    servers.forEach(server -> server.drain(Duration.ZERO).join());
    leaks.close();
  }
}
