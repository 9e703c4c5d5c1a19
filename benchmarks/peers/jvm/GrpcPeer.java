import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.Drainable;
import io.grpc.KnownLength;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.ServerCall;
import io.grpc.ServerServiceDefinition;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.netty.shaded.io.netty.channel.AdaptiveRecvByteBufAllocator;
import io.grpc.netty.shaded.io.netty.channel.ChannelOption;
import io.grpc.netty.shaded.io.netty.channel.WriteBufferWaterMark;
import io.grpc.netty.shaded.io.netty.channel.epoll.EpollEventLoopGroup;
import io.grpc.netty.shaded.io.netty.channel.epoll.EpollServerSocketChannel;
import io.grpc.netty.shaded.io.netty.channel.epoll.EpollSocketChannel;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;

/**
 * grpc-java: one bidirectional stream of raw bytes, run entirely on one epoll thread per process.
 */
public final class GrpcPeer {
  private static final int FLOW_WINDOW = 64 << 20;
  private static final int READ_BYTES = 1 << 20;
  private static final int WRITE_BYTES = 1 << 20;

  private static Workload work;

  /** Lets gRPC copy from the application's array straight into its network buffers. */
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

  private static final class RawBytes implements MethodDescriptor.Marshaller<ByteBuffer> {
    private long arrived;

    @Override
    public InputStream stream(ByteBuffer data) {
      return new Outgoing(data.array());
    }

    @Override
    public ByteBuffer parse(InputStream source) {
      ByteBuffer into = work.inbox(arrived++);
      try {
        source.readNBytes(into.array(), 0, into.capacity());
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
      return into;
    }
  }

  public static void main(String[] args) throws Exception {
    work = new Workload(args, false, true);
    var method =
        MethodDescriptor.newBuilder(new RawBytes(), new RawBytes())
            .setType(MethodDescriptor.MethodType.BIDI_STREAMING)
            .setFullMethodName("Peer/Exchange")
            .build();
    var loop = new EpollEventLoopGroup(1);
    var reads = new AdaptiveRecvByteBufAllocator(64, 2048, READ_BYTES);
    var writes = new WriteBufferWaterMark(WRITE_BYTES / 2, WRITE_BYTES);
    if (work.client) {
      var channel =
          NettyChannelBuilder.forAddress(
                  new InetSocketAddress("127.0.0.1", Integer.parseInt(work.address)))
              .eventLoopGroup(loop)
              .channelType(EpollSocketChannel.class)
              .directExecutor()
              .usePlaintext()
              .proxyDetector(address -> null)
              .disableRetry()
              .withOption(ChannelOption.RCVBUF_ALLOCATOR, reads)
              .withOption(ChannelOption.WRITE_BUFFER_WATER_MARK, writes)
              .flowControlWindow(FLOW_WINDOW)
              .maxInboundMessageSize(Integer.MAX_VALUE)
              .build();
      call(channel.newCall(method, CallOptions.DEFAULT), loop);
    } else {
      var server =
          NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", 0))
              .bossEventLoopGroup(loop)
              .workerEventLoopGroup(loop)
              .channelType(EpollServerSocketChannel.class)
              .directExecutor()
              .withChildOption(ChannelOption.RCVBUF_ALLOCATOR, reads)
              .withChildOption(ChannelOption.WRITE_BUFFER_WATER_MARK, writes)
              .flowControlWindow(FLOW_WINDOW)
              .maxInboundMessageSize(Integer.MAX_VALUE)
              .addService(
                  ServerServiceDefinition.builder("Peer")
                      .addMethod(method, GrpcPeer::serve)
                      .build())
              .build()
              .start();
      System.out.println(server.getPort());
    }
    Thread.currentThread().join();
  }

  private static void call(ClientCall<ByteBuffer, ByteBuffer> call, EpollEventLoopGroup loop) {
    call.start(
        new ClientCall.Listener<>() {
          @Override
          public void onHeaders(Metadata headers) {
            loop.execute(() -> work.start(call::sendMessage));
          }

          @Override
          public void onMessage(ByteBuffer data) {
            work.received();
          }

          @Override
          public void onClose(Status status, Metadata trailers) {
            Workload.fail(status);
          }
        },
        new Metadata());
    call.request(Integer.MAX_VALUE);
  }

  private static ServerCall.Listener<ByteBuffer> serve(
      ServerCall<ByteBuffer, ByteBuffer> call, Metadata headers) {
    work.start(call::sendMessage);
    call.sendHeaders(new Metadata());
    call.request(Integer.MAX_VALUE);
    return new ServerCall.Listener<>() {
      @Override
      public void onMessage(ByteBuffer data) {
        work.received();
      }
    };
  }
}
