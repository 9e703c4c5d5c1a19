package io.tensorferry.benchmarks.services;

import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static java.util.stream.Collectors.joining;

import io.grpc.CallOptions;
import io.grpc.Context;
import io.grpc.Drainable;
import io.grpc.KnownLength;
import io.grpc.ManagedChannel;
import io.grpc.MethodDescriptor;
import io.grpc.NameResolverRegistry;
import io.grpc.Server;
import io.grpc.ServerServiceDefinition;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.netty.shaded.io.netty.channel.ChannelOption;
import io.grpc.netty.shaded.io.netty.channel.WriteBufferWaterMark;
import io.grpc.netty.shaded.io.netty.channel.epoll.EpollEventLoopGroup;
import io.grpc.netty.shaded.io.netty.channel.epoll.EpollServerSocketChannel;
import io.grpc.netty.shaded.io.netty.channel.epoll.EpollSocketChannel;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.ServerCalls;
import io.grpc.stub.StreamObserver;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;

/** grpc-java's servers and clients of a {@link Model}: unary calls of raw bytes, on one loop. */
final class Grpc {
  private static final EpollEventLoopGroup LOOP = new EpollEventLoopGroup(1);
  private static final int WRITE_BYTES = 1 << 20;
  private static final MethodDescriptor<byte[], byte[]> PREDICT =
      MethodDescriptor.newBuilder(new RawBytes(), new RawBytes())
          .setType(MethodDescriptor.MethodType.UNARY)
          .setFullMethodName("Model/Predict")
          .build();

  /** It tries another replica at once after UNAVAILABLE, and also after 0.2 s with no answer. */
  private static final Map<String, ?> HEDGING =
      Map.of(
          "name",
          List.of(Map.of("service", "Model")),
          "hedgingPolicy",
          Map.of(
              "maxAttempts",
              5.0,
              "hedgingDelay",
              "0.2s",
              "nonFatalStatusCodes",
              List.of("UNAVAILABLE")));

  static {
    NameResolverRegistry.getDefaultRegistry().register(new LoopbackPorts());
  }

  private Grpc() {}

  static void serve(Kind kind, Model model, int port) throws IOException {
    Executor runner =
        kind == Kind.GRPC_DIRECT ? Runnable::run : Executors.newSingleThreadExecutor();
    // The reply needs a little time for its way back.
    long neededNs = kind == Kind.GRPC_TUNED ? model.cost().plusMillis(2).toNanos() : 0;
    ServerCalls.UnaryMethod<byte[], byte[]> method =
        (request, reply) -> {
          Context call = Context.current();
          runner.execute(
              () -> {
                if (call.isCancelled()
                    || call.getDeadline().timeRemaining(NANOSECONDS) < neededNs) {
                  reply.onError(Status.DEADLINE_EXCEEDED.asRuntimeException());
                } else {
                  reply.onNext(bytes(model.predict(words(request))));
                  reply.onCompleted();
                }
              });
        };
    Server server =
        NettyServerBuilder.forAddress(LoopbackPorts.address(port))
            .bossEventLoopGroup(LOOP)
            .workerEventLoopGroup(LOOP)
            .channelType(EpollServerSocketChannel.class)
            .directExecutor()
            .addService(
                ServerServiceDefinition.builder("Model")
                    .addMethod(PREDICT, ServerCalls.asyncUnaryCall(method))
                    .build())
            .build()
            .start();
    Runtime.getRuntime().addShutdownHook(new Thread(() -> drain(server)));
  }

  /** Round robin. It always retries what did not reach a server's code. */
  static ManagedChannel channel(List<Integer> ports, boolean idempotent) {
    String list = ports.stream().map(String::valueOf).collect(joining(","));
    return NettyChannelBuilder.forTarget(LoopbackPorts.SCHEME + ":///" + list)
        .eventLoopGroup(LOOP)
        .channelType(EpollSocketChannel.class)
        .directExecutor()
        .usePlaintext()
        .withOption(
            ChannelOption.WRITE_BUFFER_WATER_MARK,
            new WriteBufferWaterMark(WRITE_BYTES / 2, WRITE_BYTES))
        .defaultLoadBalancingPolicy(ports.size() > 1 ? "round_robin" : "pick_first")
        .defaultServiceConfig(idempotent ? Map.of("methodConfig", List.of(HEDGING)) : Map.of())
        .build();
  }

  static Caller calling(ManagedChannel channel) {
    return (row, timeout) -> {
      Reply reply = new Reply();
      ClientCalls.asyncUnaryCall(channel.newCall(PREDICT, options(timeout)), bytes(row), reply);
      return reply.bytes.thenApply(Grpc::words);
    };
  }

  static Caller callingAndWaiting(ManagedChannel channel) {
    return (row, timeout) ->
        CompletableFuture.completedFuture(words(callAndWait(channel, bytes(row), timeout)));
  }

  static byte[] callAndWait(ManagedChannel channel, byte[] request, Duration timeout) {
    return ClientCalls.blockingUnaryCall(channel, PREDICT, options(timeout), request);
  }

  private static CallOptions options(Duration timeout) {
    return CallOptions.DEFAULT.withWaitForReady().withDeadlineAfter(timeout.toNanos(), NANOSECONDS);
  }

  private static void drain(Server server) {
    try {
      server.shutdown().awaitTermination(30, SECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  private static byte[] bytes(long[] words) {
    ByteBuffer bytes = ByteBuffer.allocate(words.length * Long.BYTES);
    bytes.asLongBuffer().put(words);
    return bytes.array();
  }

  private static long[] words(byte[] bytes) {
    long[] words = new long[bytes.length / Long.BYTES];
    ByteBuffer.wrap(bytes).asLongBuffer().get(words);
    return words;
  }

  private static final class Reply implements StreamObserver<byte[]> {
    final CompletableFuture<byte[]> bytes = new CompletableFuture<>();

    @Override
    public void onNext(byte[] value) {
      bytes.complete(value);
    }

    @Override
    public void onError(Throwable failure) {
      bytes.completeExceptionally(failure);
    }

    @Override
    public void onCompleted() {}
  }

  private static final class RawBytes implements MethodDescriptor.Marshaller<byte[]> {
    @Override
    public InputStream stream(byte[] value) {
      return new Outgoing(value);
    }

    @Override
    public byte[] parse(InputStream source) {
      try {
        return source.readNBytes(source.available());
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
  }

  /** Lets gRPC copy from the array straight into its network buffers. */
  private static final class Outgoing extends ByteArrayInputStream
      implements Drainable, KnownLength {
    Outgoing(byte[] data) {
      super(data);
    }

    @Override
    public int drainTo(OutputStream target) throws IOException {
      int length = count - pos;
      target.write(buf, pos, length);
      pos = count;
      return length;
    }
  }
}
