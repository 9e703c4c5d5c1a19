import akka.actor.ActorRef;
import akka.actor.ActorSystem;
import akka.actor.Props;
import akka.actor.UntypedAbstractActor;
import akka.serialization.ByteBufferSerializer;
import akka.serialization.SerializerWithStringManifest;
import com.typesafe.config.ConfigFactory;
import java.nio.ByteBuffer;
import java.time.Duration;

/** Akka Artery over TCP: one actor in each process, one actor message per tensor. */
public final class ArteryPeer {
  private static final int ORDINARY_FRAME = 256 << 10;
  private static final int HEADER_ROOM = 4 << 10;

  private static final String CONFIG =
      """
      akka {
        loglevel = OFF
        stdout-loglevel = OFF
        actor {
          provider = remote
          serializers.tensor = "ArteryPeer$TensorSerializer"
          serialization-bindings { "ArteryPeer$Tensor" = tensor }
          internal-dispatcher = akka.actor.default-dispatcher
          default-dispatcher {
            throughput = 64
            fork-join-executor { parallelism-min = 1, parallelism-max = 1 }
          }
        }
        io.tcp { direct-buffer-size = 1 MiB, direct-buffer-pool-limit = 16 }
        stream.materializer.io.tcp.write-buffer-size = 256 KiB
        remote.use-unsafe-remote-features-outside-cluster = on
        remote.artery {
          transport = tcp
          canonical { hostname = "127.0.0.1", port = 0 }
          large-message-destinations = [%s]
          advanced {
            use-dispatcher = akka.actor.default-dispatcher
            inbound-lanes = 1
            outbound-lanes = 1
            maximum-large-frame-size = %d
          }
        }
      }
      """;

  private static Workload work;

  public record Tensor(ByteBuffer data) {}

  /** Copies straight between the application's buffers and Artery's frame. */
  public static final class TensorSerializer extends SerializerWithStringManifest
      implements ByteBufferSerializer {
    private long arrived;

    @Override
    public int identifier() {
      return 7001;
    }

    @Override
    public String manifest(Object message) {
      return "";
    }

    @Override
    public byte[] toBinary(Object message) {
      throw new UnsupportedOperationException();
    }

    @Override
    public Object fromBinary(byte[] bytes, String manifest) {
      throw new UnsupportedOperationException();
    }

    @Override
    public void toBinary(Object message, ByteBuffer frame) {
      frame.put(((Tensor) message).data().duplicate().clear());
    }

    @Override
    public Object fromBinary(ByteBuffer frame, String manifest) {
      return new Tensor(work.inbox(arrived++).clear().put(frame));
    }
  }

  /** Starts when it is told the other process's actor. */
  public static final class End extends UntypedAbstractActor {
    @Override
    public void onReceive(Object message) {
      if (message instanceof Tensor) {
        work.received();
      } else if (message instanceof ActorRef other) {
        if (work.client) {
          other.tell(getSelf(), ActorRef.noSender());
        }
        work.start(data -> other.tell(new Tensor(data), ActorRef.noSender()));
      }
    }
  }

  public static void main(String[] args) throws Exception {
    work = new Workload(args, true, false);
    int frame = Math.max(work.bytes + HEADER_ROOM, ORDINARY_FRAME);
    String config = CONFIG.formatted(frame > ORDINARY_FRAME ? "\"/user/end\"" : "", frame);
    ActorSystem system =
        ActorSystem.create("peer", ConfigFactory.load(ConfigFactory.parseString(config)));
    ActorRef end = system.actorOf(Props.create(End.class), "end");
    if (work.client) {
      var other = system.actorSelection(work.address).resolveOne(Duration.ofSeconds(30));
      end.tell(other.toCompletableFuture().get(), ActorRef.noSender());
    } else {
      System.out.println(
          ((akka.actor.ExtendedActorSystem) system).provider().getDefaultAddress() + "/user/end");
    }
  }
}
