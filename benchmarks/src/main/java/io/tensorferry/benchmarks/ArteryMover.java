package io.tensorferry.benchmarks;

import akka.actor.ActorRef;
import akka.actor.ActorSystem;
import akka.actor.ExtendedActorSystem;
import akka.actor.Props;
import akka.actor.UntypedAbstractActor;
import akka.serialization.ByteBufferSerializer;
import akka.serialization.SerializerWithStringManifest;
import com.typesafe.config.ConfigFactory;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/**
 * Moves a buffer in one Artery message, on request. It has an actor system of its own, tuned like
 * peers/jvm/ArteryPeer.java, and copies straight between its buffers and Artery's frame.
 */
final class ArteryMover {
  static final int BYTES = 64 * Load.MIB;

  private static final Duration PATIENCE = Duration.ofSeconds(60);
  private static final String SETTINGS =
      """
      akka.loglevel = off
      akka.actor {
        provider = remote
        serializers.bulk = "io.tensorferry.benchmarks.ArteryMover$BulkSerializer"
        serialization-bindings { "io.tensorferry.benchmarks.ArteryMover$Bulk" = bulk }
        internal-dispatcher = akka.actor.default-dispatcher
        default-dispatcher.throughput = 64
        default-dispatcher.fork-join-executor { parallelism-min = 1, parallelism-max = 1 }
      }
      akka.io.tcp { direct-buffer-size = 1 MiB, direct-buffer-pool-limit = 16 }
      akka.stream.materializer.io.tcp.write-buffer-size = 256 KiB
      akka.remote.use-unsafe-remote-features-outside-cluster = on
      akka.remote.artery {
        canonical { hostname = "127.0.0.1", port = 0 }
        large-message-destinations = ["/user/fetcher"]
        advanced { inbound-lanes = 1, outbound-lanes = 1, maximum-large-frame-size = 65 MiB }
        advanced.use-dispatcher = akka.actor.default-dispatcher
      }
      """;

  /** What the owner sends, or where the fetcher's copy goes. */
  static final ByteBuffer BUFFER = ByteBuffer.allocateDirect(BYTES);

  enum Bulk {
    INSTANCE
  }

  private final ActorSystem system =
      ActorSystem.create("artery", ConfigFactory.load(ConfigFactory.parseString(SETTINGS)));
  private final BlockingQueue<Object> arrived = new LinkedBlockingQueue<>();

  /** Returns the owner's path. */
  String serve() {
    system.actorOf(Props.create(End.class, () -> new End(arrived)), "owner");
    return ((ExtendedActorSystem) system).provider().getDefaultAddress() + "/user/owner";
  }

  /** Each run of the result fills {@link #BUFFER} from the owner's. */
  Runnable fetcherFrom(String ownerPath) {
    ActorRef owner =
        system.actorSelection(ownerPath).resolveOne(PATIENCE).toCompletableFuture().join();
    ActorRef fetcher = system.actorOf(Props.create(End.class, () -> new End(arrived)), "fetcher");
    return () -> {
      owner.tell(fetcher, ActorRef.noSender());
      try {
        if (arrived.poll(PATIENCE.toSeconds(), TimeUnit.SECONDS) == null) {
          throw new IllegalStateException("Artery lost the message");
        }
      } catch (InterruptedException e) {
        throw new IllegalStateException(e);
      }
    };
  }

  static final class End extends UntypedAbstractActor {
    private final BlockingQueue<Object> arrived;

    End(BlockingQueue<Object> arrived) {
      this.arrived = arrived;
    }

    @Override
    public void onReceive(Object message) {
      if (message instanceof ActorRef fetcher) {
        fetcher.tell(Bulk.INSTANCE, ActorRef.noSender());
      } else {
        arrived.add(message);
      }
    }
  }

  static final class BulkSerializer extends SerializerWithStringManifest
      implements ByteBufferSerializer {
    @Override
    public int identifier() {
      return 7002;
    }

    @Override
    public String manifest(Object message) {
      return "";
    }

    @Override
    public void toBinary(Object message, ByteBuffer frame) {
      frame.put(BUFFER.duplicate());
    }

    @Override
    public byte[] toBinary(Object message) {
      throw new UnsupportedOperationException("Artery uses the buffer form");
    }

    @Override
    public Object fromBinary(ByteBuffer frame, String manifest) {
      BUFFER.duplicate().put(frame);
      return Bulk.INSTANCE;
    }

    @Override
    public Object fromBinary(byte[] bytes, String manifest) {
      throw new UnsupportedOperationException("Artery uses the buffer form");
    }
  }
}
