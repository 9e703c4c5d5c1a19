package io.tensorferry.verbs.internal.shm;

import static io.tensorferry.verbs.internal.WorkStatus.FLUSHED;
import static io.tensorferry.verbs.internal.WorkStatus.PEER_UNREACHABLE;
import static io.tensorferry.verbs.internal.WorkStatus.SUCCESS;
import static java.nio.charset.StandardCharsets.US_ASCII;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.verbs.internal.Bootstrap;
import io.tensorferry.verbs.internal.CompletionQueue;
import io.tensorferry.verbs.internal.Device;
import io.tensorferry.verbs.internal.Fabric;
import io.tensorferry.verbs.internal.FabricContext;
import io.tensorferry.verbs.internal.PeerMemory;
import io.tensorferry.verbs.internal.QueuePair;
import io.tensorferry.verbs.internal.QueuePairAddress;
import io.tensorferry.verbs.internal.QueuePairSpec;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.WorkStatus;
import io.tensorferry.verbs.internal.tcp.SteppedLoop;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Who gets the socket, and how it ends. The fixture checks that no descriptor is left. */
@Timeout(90)
class SocketFabricTest extends ShmFixture {
  private static final byte[] PREAMBLE = "TFERRY\1\1".getBytes(US_ASCII);

  private final ShmProvider provider = new ShmProvider(4, RING, true);
  private final List<End> ends = new ArrayList<>();
  private final List<SocketChannel> callers = new ArrayList<>();
  private SteppedLoop loop;
  private End listener;

  @BeforeEach
  void listen() throws IOException {
    loop = new SteppedLoop();
    afterTest(loop);
    listener = new End(false);
  }

  // Before the loop closes, which would close whatever was forgotten.
  @AfterEach
  void everySocketIsClosed() throws IOException {
    if (loop != null) {
      ends.forEach(end -> end.fabric.close());
      for (SocketChannel caller : callers) {
        caller.close();
      }
      loop.step(0);
      assertThat(newDescriptors()).isEmpty();
    }
  }

  @Test
  void anEndHasOneNicAndOneSocketThatNoChildProcessGets() throws Exception {
    End dialler = join();
    loop.step(0);

    assertThat(dialler.fabric.devices()).hasSize(1);
    assertThat(dialler.fabric.peerMemory().process()).isEqualTo(ProcessHandle.current().pid());
    assertThat(listener.fabric.peerMemory().process()).isEqualTo(ProcessHandle.current().pid());
    int getFlags = 1;
    assertThat(newDescriptors())
        .hasSize(2)
        .allMatch(open -> Libc.fcntl(Integer.parseInt(open.split(" ")[0]), getFlags, 0) == 1);
  }

  @Test
  void aGreetingMayComeInPiecesAndAdmitsOneCaller() throws Exception {
    SocketChannel caller = call();
    caller.write(ByteBuffer.wrap(PREAMBLE));
    loop.step(0);
    loop.step(0);
    caller.write(ByteBuffer.wrap(listener.pair.address().token()));
    ByteBuffer answer = ByteBuffer.allocate(PREAMBLE.length);
    stepUntil(() -> caller.read(answer) < 0 || !answer.hasRemaining());

    assertThat(answer.array()).isEqualTo(PREAMBLE);
    loop.step(0);
    assertThatThrownBy(this::call).isInstanceOf(VerbsException.class);
  }

  @Test
  void aCallerWithAWrongTokenIsClosedWithoutAByteAndThePeerStillGetsIn() throws Exception {
    SocketChannel stranger = call();
    byte[] token = listener.pair.address().token();
    token[token.length - 1] ^= 1;
    stranger.write(new ByteBuffer[] {ByteBuffer.wrap(PREAMBLE), ByteBuffer.wrap(token)});

    expectHangUp(stranger);
    assertThat(listener.fabric.peerMemory().problem()).isNotNull();
    join();
  }

  @Test
  void silentCallersAreBoundedAndDoNotKeepThePeerOut() throws Exception {
    for (int i = 0; i <= Rendezvous.MAX_SILENT_CALLERS; i++) {
      call();
    }
    expectHangUp(callers.get(0));

    join();
    for (SocketChannel caller : callers) {
      expectHangUp(caller);
    }
  }

  @Test
  void aListenerWhoseCallerNeverComesHoldsItsSendsUntilItGivesUp() throws Exception {
    listener.start(new End(true).pair.address());
    listener.send(1);
    loop.step(0);
    assertThat(listener.poll()).isEmpty();

    listener.pair.toError();
    assertThat(listener.poll()).containsExactly(FLUSHED);
  }

  @Test
  void aDiallerThatClosesBeforeItsLoopHasRunHangsUp() throws Exception {
    End dialler = new End(true);
    dialler.start(listener.pair.address());
    dialler.fabric.close();
    for (int i = 0; i < 3; i++) {
      loop.step(0);
    }
    assertThat(newDescriptors()).as("the listening socket alone").hasSize(1);
  }

  @Test
  void aDiallerThatFindsNoSocketOrABadAddressSaysWhy() throws Exception {
    QueuePairAddress address = listener.pair.address();
    listener.fabric.close();
    loop.step(0);
    End dialler = new End(true);

    assertThatThrownBy(() -> dialler.start(address))
        .hasMessageContainingAll("another host", "network namespace");
    assertThatThrownBy(
            () -> dialler.start(new QueuePairAddress(0, address.gid(), 1, 0, 0, 4096, new byte[0])))
        .hasMessageContaining("malformed");
  }

  @Test
  void aPeerThatHasClosedLendsNoMoreThoughItsLastSendsStillArrive() throws Exception {
    End dialler = join();
    PeerMemory lender = listener.fabric.peerMemory();
    listener.receive(8);
    listener.receive(8);
    dialler.send(8);
    assertThat(lender.isStillLending()).as("with a send waiting to be read").isTrue();

    dialler.fabric.close();
    assertThat(lender.isStillLending()).as("before this end has read anything").isFalse();
    stepUntil(() -> listener.poll().size() == 2);
    assertThat(listener.done).containsExactly(SUCCESS, PEER_UNREACHABLE);
    assertThat(lender.isStillLending()).isFalse();
  }

  /** Connects a dialler, and sees a send through. */
  private End join() throws Exception {
    End dialler = new End(true);
    dialler.start(listener.pair.address());
    listener.start(dialler.pair.address());
    listener.receive(1);
    dialler.send(1);
    stepUntil(() -> !dialler.poll().isEmpty() && !listener.poll().isEmpty());
    assertThat(listener.done).containsExactly(SUCCESS);
    listener.done.clear();
    return dialler;
  }

  private SocketChannel call() {
    callers.add(UnixSockets.toChannel(UnixSockets.connect(listener.pair.address().gid())));
    return callers.get(callers.size() - 1);
  }

  private void expectHangUp(SocketChannel caller) throws Exception {
    ByteBuffer answer = ByteBuffer.allocate(1);
    stepUntil(() -> caller.read(answer) != 0);
    assertThat(answer.position()).isZero();
  }

  private void stepUntil(Callable<Boolean> done) throws Exception {
    while (!done.call()) {
      assertThat(Thread.interrupted()).as("timed out").isFalse();
      loop.step(10);
    }
  }

  private record Role(boolean isDialler) implements Bootstrap {
    @Override
    public void receiveWith(Receiver receiver) {}

    @Override
    public void send(byte[] message) {}

    @Override
    public void close() {}
  }

  private final class End {
    final Fabric fabric;
    final CompletionQueue queue;
    final QueuePair pair;
    final List<WorkStatus> done = new ArrayList<>();

    End(boolean dialler) {
      fabric = provider.openWithoutRings(new FabricContext(loop, new Role(dialler), () -> {}));
      ends.add(this);
      Device device = fabric.devices().get(0);
      queue = device.createCompletionQueue(8);
      pair = device.createQueuePair(queue, new QueuePairSpec(0, true, 4, 4, 1));
      pair.toInit();
    }

    void start(QueuePairAddress peer) {
      pair.toReadyToReceive(peer);
      pair.toReadyToSend();
    }

    void send(int bytes) {
      pair.postSend(0, range(buffer(bytes), bytes), 0);
      pair.submit();
    }

    void receive(int bytes) {
      pair.postReceive(0, range(buffer(bytes), bytes));
    }

    List<WorkStatus> poll() {
      queue.poll((id, status, bytes, immediate) -> done.add(status));
      return done;
    }
  }
}
