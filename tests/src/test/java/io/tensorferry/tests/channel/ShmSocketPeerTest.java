package io.tensorferry.tests.channel;

import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel.Established;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.BootstrapMessage.Abort;
import io.tensorferry.protocol.internal.BootstrapMessage.HandshakeConnected;
import io.tensorferry.protocol.internal.BootstrapMessage.HandshakeReady;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.DescriptorCodec;
import io.tensorferry.protocol.internal.NicRuns;
import io.tensorferry.protocol.internal.Places;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.RawMemory;
import io.tensorferry.verbs.internal.memory.SharedFile;
import io.tensorferry.verbs.internal.shm.ShmProvider;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.function.Executable;

/** A listener with default settings, and a {@link SocketPeer} that fails in each way it can. */
@EnabledOnOs(OS.LINUX)
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
@Timeout(90)
class ShmSocketPeerTest {
  private static final int BYTES = 20_000;

  @AutoClose
  private final Rig rig = new Rig("auto", "tensorferry { shm.nics = 2, pool-idle-time = 20m }");

  private End server;
  private SocketPeer peer;

  @AfterEach
  void nothingLeaks() throws IOException {
    peer.close();
    rig.finishTest();
  }

  @Test
  void aDiallerThatIsRefusedGetsTcpAndItsReasonIsKept() throws IOException {
    dial("");
    peer.write(new HandshakeConnected(List.of(), "it is on another host"));
    peer.write(new HandshakeReady(List.of(), "it is on another host"));

    expectTcp("at the peer, it is on another host");
  }

  @Test
  void aCallerThatNeverComesCostsOnlyTheProbe() throws IOException {
    dial("probe-timeout = 50ms");
    peer.write(new HandshakeConnected(SocketPeer.CELL, ""));
    assertThat(peer.await(HandshakeReady.class).pairs()).isEmpty();
    peer.write(new HandshakeReady(List.of(), ""));
    // Its probes on tcp must not race so short a timeout.
    peer.exchangeAddresses("tcp");

    ChannelInfo info = server.inspect();
    assertThat(info.provider()).isEqualTo("tcp");
    assertThat(info.skippedProviders().get("shm")).contains("probe-timeout");
  }

  @Test
  void whatTheSocketHoldsIsDeliveredWhenTheBootstrapEndsFirst() throws Throwable {
    establish();
    whileTheLoopIsBusy(
        () -> {
          peer.write(new Abort(Abort.FAILED, "the model crashed"));
          peer.bootstrap.shutdownOutput();
          push();
        });

    expectMessage();
    assertThat(server.expectClosed(Kind.PEER_LOST).reason().message()).contains("model crashed");
  }

  @Test
  void whatTheSocketHoldsIsDeliveredWhenItEndsFirstAndAnAbortExplainsIt() throws Throwable {
    establish();
    whileTheLoopIsBusy(
        () -> {
          push();
          peer.lane.close();
          peer.write(new Abort(Abort.FAILED, "the model crashed"));
        });

    expectMessage();
    assertThat(server.expectClosed(Kind.PEER_LOST).reason().message()).contains("model crashed");
  }

  @Test
  void theEndOfTheSocketAloneEndsTheChannel() throws IOException {
    establish();
    peer.lane.close();

    server.expectClosed(Kind.PEER_LOST);
    assertThat(peer.await(Abort.class).reason()).contains("shm0");
  }

  @Test
  void lentMemoryIsNotDeliveredOnceItsSenderHasShutTheSocketDown() throws Throwable {
    Memory block = new ShmProvider(1, 4096, true).allocate(8 * 4096);
    try {
      RawMemory.fill(block.address(), BYTES, (byte) 7);
      establish();
      lend(block.sharedFile());
      expectMessage();
      whileTheLoopIsBusy(
          () -> {
            lend(block.sharedFile());
            // No receive awaits this, so the end of the stream stays unread during the copy.
            peer.sendChunk(ByteBuffer.allocate(1));
            peer.lane.shutdownOutput();
          });
      Rig.awaitTrue(
          () -> "nothing was copied",
          () -> server.inspect().pairs().get(0).bytesReceived() == 2 * BYTES);
      peer.bootstrap.close();

      server.expectClosed(Kind.PEER_LOST);
      assertThat(server.all(Received.class)).hasSize(1);
    } finally {
      block.release();
    }
  }

  private void dial(String overrides) throws IOException {
    server = rig.end();
    peer = new SocketPeer(rig.listen(server.ref(), overrides));
    peer.exchangeAddresses("shm");
  }

  private void establish() throws IOException {
    // A message that must wait for a new slab is not delivered after the end, on any provider.
    rig.buffers(BYTES).close();
    dial("");
    peer.call();
    peer.establish();
    ChannelInfo info = server.first(Established.class).info();
    assertThat(info.provider()).isEqualTo("shm");
    assertThat(info.handOverProblem()).isEmpty();
  }

  private void expectTcp(String reason) throws IOException {
    peer.exchangeAddresses("tcp");
    peer.establish();
    ChannelInfo info = server.first(Established.class).info();
    assertThat(info.provider()).isEqualTo("tcp");
    assertThat(info.skippedProviders()).containsEntry("shm", reason);
    push();
    expectMessage();
  }

  private void push() throws IOException {
    peer.sendFrame(
        frame -> {
          frame.descriptorPart(descriptor(), 0);
          frame.push();
        });
    peer.sendChunk(ByteBuffer.allocate(BYTES).put(BYTES - 1, (byte) 7));
  }

  private void lend(SharedFile file) throws IOException {
    Places places = new Places();
    places.add(file.id(), file.descriptor(), 0, BYTES, Places.Kind.LENT, 0);
    peer.sendFrame(
        frame -> {
          frame.descriptorPart(descriptor(), 0);
          frame.places(places, 0);
          frame.announce(1 << 20, NicRuns.NONE, true);
        });
  }

  private void expectMessage() {
    try (TensorMessage message = server.take(Received.class).message()) {
      assertThat(RawMemory.getByte(message.tensor("t").address() + BYTES - 1)).isEqualTo((byte) 7);
    }
  }

  /** So that the channel finds all of it at once. */
  private void whileTheLoopIsBusy(Executable action) throws Throwable {
    CompletableFuture<Void> busy = new CompletableFuture<>();
    CompletableFuture<Void> done = new CompletableFuture<>();
    rig.spawn(
        Behaviors.setup(
            context -> {
              busy.complete(null);
              Rig.await(done);
              return Behaviors.stopped();
            }),
        server.first(Established.class).loopProps());
    Rig.await(busy);
    try {
      action.execute();
    } finally {
      done.complete(null);
    }
  }

  private static byte[] descriptor() {
    TensorSpec[] specs = {TensorSpec.of(DType.U8, BYTES)};
    return DescriptorCodec.encode(new Descriptor(new String[] {"t"}, specs, Map.of()));
  }
}
