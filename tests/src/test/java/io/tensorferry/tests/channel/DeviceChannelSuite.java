package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DECLINED;
import static io.tensorferry.actors.Outcome.DELIVERED;
import static io.tensorferry.actors.Outcome.NOT_SENT;
import static io.tensorferry.tests.channel.DeviceRig.expect;
import static io.tensorferry.tests.channel.DeviceRig.receive;
import static io.tensorferry.tests.channel.DeviceRig.send;
import static io.tensorferry.tests.channel.Rig.LARGE;
import static io.tensorferry.tests.channel.Rig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Answer;
import io.tensorferry.actors.Channel.Closed;
import io.tensorferry.actors.Channel.Offer;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.Channel.Returned;
import io.tensorferry.actors.ChannelInfo.NicPair;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.DevicePath;
import io.tensorferry.actors.Post;
import io.tensorferry.actors.Send;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.DeviceEvent;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tests.gpu.AnyPatterns;
import io.tensorferry.tests.gpu.HeldWork;
import java.time.Duration;
import java.util.List;
import java.util.Random;
import java.util.function.Supplier;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Device tensors on one provider's channels: the part of {@code DeviceContract} that needs a rig.
 */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
public abstract class DeviceChannelSuite {
  private static final TensorDevice HOST = TensorDevice.host();

  /** In a frame, pushed, in chunks, and in more chunks than are staged at once. */
  private static final long[] SIZES = {0, 1, SMALL, 20_000, LARGE, 9_000_001};

  private final String provider;
  private final Supplier<TensorDevice> device;
  private final Supplier<HeldWork> hold;
  private TensorDevice gpu;
  private Rig rig;
  private DeviceRig on;

  protected DeviceChannelSuite(
      String provider, Supplier<TensorDevice> device, Supplier<HeldWork> hold) {
    this.provider = provider;
    this.device = device;
    this.hold = hold;
  }

  @BeforeEach
  protected void start() {
    if (rig == null) {
      gpu = device.get();
      // One loop, so that a channel that blocked it would stop all others. No free, which would
      // wait for a held stream and hold up the driver meanwhile.
      rig =
          new Rig(
              provider,
              Rig.nics(provider, 2) + "\ntensorferry { loops = 1, pool-idle-time = 20m }");
      on = new DeviceRig(rig);
      roundTripsPass(); // A driver may make an allocation wait for a held stream too.
    }
  }

  @AfterEach
  protected void nothingLeaks() {
    if (rig != null) {
      on.finishTest(gpu);
    }
  }

  @AfterAll
  protected void terminate() {
    if (rig != null) {
      rig.close();
    }
  }

  @ParameterizedTest
  @CsvSource({"false, true, off", "true, false, off", "true, true, off", "true, true, on"})
  protected void everySizeArrivesInOrderWhereTheReceiverChose(
      boolean fromGpu, boolean toGpu, String checksums) {
    Link link = on.open("checksums = " + checksums, pick(toGpu));
    for (int i = 0; i < SIZES.length; i++) {
      send(link, i, on.message(i, pick(fromGpu), SIZES[i]));
    }
    for (int i = 0; i < SIZES.length; i++) {
      receive(link, i, pick(toGpu));
    }
    assertThat(link.client().outcomes(SIZES.length).values()).containsOnly(DELIVERED);
  }

  @ParameterizedTest
  @CsvSource({"posted, off", "offers, off", "posted, on"})
  protected void eachEndMixesDevicesInOneMessage(String mode, String checksums) {
    Link link = on.open("receive-mode = " + mode + ", checksums = " + checksums, HOST);
    Random random = new Random(7);
    for (int seed = 0; seed < 12; seed++) {
      int largest = new int[] {SMALL, 9000, LARGE, 3 << 20}[seed % 4];
      long[] sizes = random.longs(7, 0, largest).map(size -> size >> random.nextInt(6)).toArray();
      TensorMessage target = on.buffers(List.of(gpu, gpu, HOST), sizes);
      send(link, seed, AnyPatterns.fill(on.buffers(List.of(gpu, HOST), sizes), seed));
      if (mode.equals("posted")) {
        link.server().tell(Channel.post(target));
      } else {
        link.server().take(Offer.class).accept(target);
      }
      expect(link, seed, gpu, gpu, HOST);
    }
  }

  @Test
  protected void anOfferIsAcceptedIntoTheDevicesPool() {
    Link link = on.open("receive-mode = offers", gpu);
    send(link, 1, on.message(1, gpu, SMALL, LARGE));
    link.server().take(Offer.class).acceptIntoPool();
    expect(link, 1, gpu);
  }

  @ParameterizedTest
  @ValueSource(ints = {8, 5000, 200_000})
  protected void blocksGoToOtherBlocksAndTheRestIsUntouched(int blockBytes) {
    Link link = on.open("receive-mode = posted", HOST);
    try (Tensor source = on.pool(gpu).allocate(DType.U8, 6L * blockBytes);
        Tensor cache = on.pool(gpu).allocate(DType.U8, 6L * blockBytes);
        Tensor rest = AnyPatterns.fill(cache.blocks(blockBytes, 0, 2, 4), 9)) {
      link.server().tell(Channel.post(TensorMessage.of("kv", cache.blocks(blockBytes, 5, 1, 3))));
      send(
          link, 1, AnyPatterns.fill(TensorMessage.of("kv", source.blocks(blockBytes, 4, 0, 1)), 1));
      expect(link, 1, gpu);
      AnyPatterns.check(rest, 9);
    }
  }

  @Test
  protected void aDevicesPoolReceivesAreHeldBackByTheBudget() {
    Link link = on.open("budget = 1MiB", gpu);
    send(link, 0, on.message(0, gpu, 700_000));
    send(link, 1, on.message(1, gpu, 700_000));
    Received first = link.server().take(Received.class);
    roundTripsPass();
    assertThat(link.server().inspect().heldBytes()).isBetween(700_000L, 1L << 20);
    assertThat(link.server().all(Received.class)).containsExactly(first);
    first.message().close();
    AnyPatterns.check(link.server().take(Received.class).message(), 1);
  }

  @Test
  protected void eachEndSaysWhichPathItTookAndWhy() {
    Link link = on.open("", gpu);
    assertThat(link.client().inspect().devicePaths()).isEmpty();
    send(link, 1, on.message(1, gpu, LARGE));
    expect(link, 1, gpu);
    for (End end : List.of(link.client(), link.server())) {
      assertThat(end.inspect().devicePaths()).hasSize(1);
      DevicePath path = end.inspect().devicePaths().get(0);
      assertThat(path.device()).isEqualTo(gpu);
      assertThat(path.isSending()).isEqualTo(end == link.client());
      assertThat(path.isDirect()).isFalse();
      assertThat(path.stagedBytes()).isEqualTo(LARGE);
      assertThat(path.reason()).contains("ibverbs");
    }
  }

  @ParameterizedTest
  @CsvSource({"true, 100", "true, 300000", "false, 100", "false, 300000"})
  protected void aSendReadsOnlyAfterTheUsersWorkAndLaterSendsWait(boolean fromGpu, int bytes) {
    Link link = on.open("", HOST);
    try (Tensor tensor = AnyPatterns.fill(on.pool(pick(fromGpu)).allocate(DType.U8, bytes), -1);
        HeldWork work = hold.get()) {
      send(link, 1, TensorMessage.of("t0", tensor.share()).after(eventOf(work)));
      send(link, 2, rig.message(2, SMALL));
      roundTripsPass();
      assertThat(link.server().all(Received.class)).isEmpty();

      AnyPatterns.fill(tensor, 1);
      work.release();
      receive(link, 1, HOST);
      receive(link, 2, HOST);
      assertThat(link.client().outcomes(2).values()).containsOnly(DELIVERED);
    }
  }

  @ParameterizedTest
  @CsvSource({"posted, 100", "posted, 300000", "offers, 100", "offers, 300000"})
  protected void aReceiveWritesOnlyAfterTheUsersWork(String mode, int bytes) {
    Link link = on.open("receive-mode = " + mode, HOST);
    try (Tensor tensor = AnyPatterns.fill(on.pool(gpu).allocate(DType.U8, bytes), -1);
        HeldWork work = hold.get()) {
      TensorMessage target = TensorMessage.of("t0", tensor.share()).after(eventOf(work));
      send(link, 1, rig.message(1, bytes));
      if (mode.equals("posted")) {
        link.server().tell(Channel.post(target));
      } else {
        link.server().take(Offer.class).accept(target);
      }
      roundTripsPass();
      assertThat(link.server().all(Received.class)).isEmpty();
      AnyPatterns.check(tensor, -1);

      work.release();
      expect(link, 1, gpu);
    }
  }

  @Test
  protected void aWaitingSendIsCancelledAndItsMemoryIsKeptUntilTheWorkEnds() {
    Link link = on.open("", HOST);
    TensorMessage message = on.message(1, gpu, LARGE);
    try (HeldWork work = hold.get()) {
      Send waiting = send(link, 1, message.after(eventOf(work)));
      roundTripsPass();
      link.client().tell(Channel.cancel(waiting));
      link.client().expectAnswer(1, NOT_SENT);
      link.expectAlive();
      assertThat(on.pool(gpu).bytesInUse()).isGreaterThanOrEqualTo(LARGE);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {SMALL, LARGE})
  protected void aWaitingPostIsCancelledAndNeverWritten(int bytes) {
    Link link = on.open("receive-mode = posted", HOST);
    try (Tensor tensor = AnyPatterns.fill(on.pool(gpu).allocate(DType.U8, bytes), -1)) {
      try (HeldWork work = hold.get()) {
        Post post =
            link.server()
                .tell(Channel.post(TensorMessage.of("t0", tensor.share()).after(eventOf(work))));
        send(link, 1, rig.message(1, bytes));
        roundTripsPass();
        link.server().tell(Channel.cancel(post));
        link.server().take(Returned.class);
        link.client().expectAnswer(1, DECLINED);
      }
      link.server().tell(Channel.post(on.buffers(gpu, LARGE)));
      send(link, 2, rig.message(2, LARGE));
      expect(link, 2, gpu);
      AnyPatterns.check(tensor, -1);
    }
  }

  @Test
  protected void aCloseWaitsForAWaitingSend() {
    Link link = on.open("", gpu);
    TensorMessage message = on.message(1, gpu, LARGE);
    try (HeldWork work = hold.get()) {
      send(link, 1, message.after(eventOf(work)));
      link.client().tell(Channel.close());
      roundTripsPass();
      assertThat(link.client().all(Closed.class)).isEmpty();
      work.release();
      expect(link, 1, gpu);
      link.server().expectClosed(Kind.PEER_CLOSED);
    }
  }

  @Test
  protected void anAbortAnswersWhatWaitsThoughTheWorkNeverEnds() {
    Link link = on.open("receive-mode = posted", HOST);
    TensorMessage message = on.message(2, gpu, LARGE);
    TensorMessage target = on.buffers(gpu, LARGE);
    try (HeldWork work = hold.get()) {
      link.server().tell(Channel.post(target.after(eventOf(work))));
      send(link, 1, rig.message(1, LARGE));
      send(link, 2, message.after(eventOf(work)));
      roundTripsPass();
      link.client().tell(Channel.close(Duration.ZERO));

      assertThat(link.client().outcomes(2)).containsEntry(2, NOT_SENT);
      link.server().take(Returned.class);
      link.server().first(Closed.class);
      assertThat(link.server().all(Received.class)).isEmpty();
    }
  }

  @Test
  protected void memoryThatComesBackFromACancelledTransferIsNoLongerWritten() {
    int bytes = 1 << 20;
    Link link = on.open(Rig.TINY_CHUNKS + ", receive-mode = offers", HOST);
    send(link, 1, on.message(1, gpu, bytes));
    Offer offer = link.server().take(Offer.class);
    link.server().onceMoving(NicPair::bytesReceived, offer::cancel);
    offer.accept(on.buffers(gpu, bytes));

    TensorMessage returned = AnyPatterns.fill(link.server().take(Returned.class).memory(), 9);
    link.client().expectAnswer(1, DECLINED);
    send(link, 2, on.message(2, gpu, 20_000));
    link.server().take(Offer.class).acceptIntoPool();
    expect(link, 2, HOST);
    AnyPatterns.check(returned, 9);
    assertThat(link.client().all(Answer.class)).hasSize(2);
  }

  private TensorDevice pick(boolean onGpu) {
    return onGpu ? gpu : HOST;
  }

  private DeviceEvent eventOf(HeldWork work) {
    return gpu.unsafeRecordEvent(work.handle());
  }

  /** The loop and the GPU serve another channel, which gives a wrong step on this one its time. */
  private void roundTripsPass() {
    Link other = on.open("", gpu);
    for (int i = 0; i < 3; i++) {
      send(other, i, on.message(i, gpu, LARGE));
      expect(other, i, gpu);
    }
  }
}
