package io.tensorferry.benchmarks.services;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Asker;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.direct.BlockingChannel;
import io.tensorferry.actors.direct.BlockingListener;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.services.Replicas;
import io.tensorferry.services.ServiceClient;
import io.tensorferry.services.ServiceMethod;
import io.tensorferry.services.ServiceServer;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/** Tensorferry's servers and clients of a {@link Model}, all with default settings. */
final class Ours {
  static final BlockingTensorferry FERRY = BlockingTensorferry.create();

  private static final int BATCH_ROWS = 32;
  private static final Duration BATCH_DELAY = Duration.ofMillis(2);

  private Ours() {}

  static void serve(Kind kind, Model model, int port) throws IOException {
    ServiceMethod blocking = ServiceMethod.blocking(request -> predict(model, request));
    switch (kind) {
      case OURS -> serve(blocking, port);
      case OURS_BATCHED -> serve(blocking.batched(BATCH_ROWS, BATCH_DELAY), port);
      case OURS_ASYNC ->
          serve(ServiceMethod.async(request -> completedFuture(predict(model, request))), port);
      case PLAIN_ACTOR -> serveFromActor(model, port);
      case PLAIN_BLOCKING -> serveFromThread(model, FERRY.listen(endpoint(port)));
      default -> throw new IllegalArgumentException(kind + " is not ours");
    }
  }

  static ServiceClient client(List<Integer> ports) {
    return ServiceClient.create(
        FERRY.system(), Replicas.of(ports.stream().map(Ours::endpoint).toList()));
  }

  static Caller calling(ServiceClient client) {
    return (row, timeout) -> client.call(message(row), timeout).thenApply(Ours::words);
  }

  static Caller callingAndWaiting(ServiceClient client) {
    return (row, timeout) -> waitFor(() -> client.callAndWait(message(row), timeout));
  }

  static Caller asking(int port) {
    Asker asker = Asker.create(FERRY.system(), spawn("asker", event -> {}));
    var channel = Tensorferry.get(FERRY.system()).connect(endpoint(port), asker.handler());
    return (row, timeout) -> asker.ask(channel, message(row), timeout).thenApply(Ours::words);
  }

  static Caller askingAndWaiting(int port) throws IOException, InterruptedException {
    BlockingChannel channel = FERRY.connect(endpoint(port));
    return (row, timeout) -> waitFor(() -> channel.ask(message(row), timeout));
  }

  private static void serve(ServiceMethod method, int port) {
    ServiceServer server =
        ServiceServer.builder(FERRY.system()).method(method).listen(endpoint(port)).join();
    Runtime.getRuntime().addShutdownHook(new Thread(server::close));
  }

  private static void serveFromActor(Model model, int port) {
    ActorRef<Channel.Event> handler =
        spawn(
            "model",
            event -> {
              if (event instanceof Channel.Received received) {
                event.channel().tell(Channel.send(answer(model, received.message())));
              }
            });
    Tensorferry.get(FERRY.system()).listen(endpoint(port), handler).toCompletableFuture().join();
  }

  private static void serveFromThread(Model model, BlockingListener listener) {
    Runnable serve =
        () -> {
          try (BlockingChannel channel = listener.accept()) {
            for (var next = channel.receive(); next.isPresent(); next = channel.receive()) {
              // The quickest way: it does not wait for the outcome.
              var unused = channel.async().send(answer(model, next.get()));
            }
          } catch (IOException | InterruptedException e) {
            throw new IllegalStateException(e);
          }
        };
    new Thread(serve).start();
  }

  private static TensorMessage answer(Model model, TensorMessage request) {
    try (request) {
      return Requests.reply(request, predict(model, request));
    }
  }

  private static TensorMessage predict(Model model, TensorMessage request) {
    return message(model.predict(request.tensor("x").toLongArray()));
  }

  private static TensorMessage message(long[] rows) {
    Tensor tensor = FERRY.pool().copyOf(rows, rows.length / Model.WORDS, Model.WORDS);
    return TensorMessage.of("x", tensor);
  }

  private static long[] words(TensorMessage reply) {
    try (reply) {
      return reply.tensor("x").toLongArray();
    }
  }

  private static CompletableFuture<long[]> waitFor(Callable<TensorMessage> call) {
    try {
      return completedFuture(words(call.call()));
    } catch (Exception e) {
      return failedFuture(e);
    }
  }

  private static ActorRef<Channel.Event> spawn(String name, Consumer<Channel.Event> handler) {
    return FERRY
        .system()
        .systemActorOf(
            Behaviors.receiveMessage(
                event -> {
                  handler.accept(event);
                  return Behaviors.same();
                }),
            name,
            Props.empty());
  }

  private static Endpoint endpoint(int port) {
    return Endpoint.of("127.0.0.1", port);
  }
}
