package io.tensorferry.tests.verbs;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertAll;

import io.tensorferry.verbs.internal.Bootstrap;
import io.tensorferry.verbs.internal.Provider;
import io.tensorferry.verbs.internal.QueuePair;
import io.tensorferry.verbs.internal.QueuePairAddress;
import io.tensorferry.verbs.internal.QueuePairSpec;
import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.WorkStatus;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import org.junit.jupiter.api.AfterEach;

/** Joins two fabrics of one kind, each on its own loop, and closes them after each test. */
public abstract class ProviderFixture {
  protected static final int DEPTH = 16;
  protected static final int SCATTER = 4;
  protected static final ScatterList NOTHING = new ScatterList(0);

  private final Deque<AutoCloseable> resources = new ArrayDeque<>();

  /** The end that dialled. */
  protected End near;

  /** The end that listened. */
  protected End far;

  /** What the two ends each have one of. */
  public record Both<T>(T near, T far) {}

  /** A new provider whose fabrics have {@code nics} devices. The fixture closes it. */
  protected abstract Provider provider(int nics, boolean dialler) throws Exception;

  /** The two ends of a new connection. Called after {@link #provider}, off both loops. */
  protected Both<Bootstrap> bootstraps(Both<Provider> providers, Both<TestLoop> loops)
      throws Exception {
    return new Both<>(new InertBootstrap(true), new InertBootstrap(false));
  }

  /** Closes {@code resource} after the test, before everything that was handed over earlier. */
  protected final <T extends AutoCloseable> T closeAfterTest(T resource) {
    resources.push(resource);
    return resource;
  }

  protected final void open(int nearNics, int farNics) throws Exception {
    var loops =
        new Both<>(closeAfterTest(new TestLoop("near")), closeAfterTest(new TestLoop("far")));
    var providers =
        new Both<>(
            closeAfterTest(provider(nearNics, true)), closeAfterTest(provider(farNics, false)));
    Both<Bootstrap> bootstraps = bootstraps(providers, loops);
    near = closeAfterTest(new End(loops.near(), providers.near(), bootstraps.near()));
    far = closeAfterTest(new End(loops.far(), providers.far(), bootstraps.far()));
  }

  /** Opens one NIC at each end, and connects a bulk pair between them. */
  protected final Both<QueuePair> openPair() throws Exception {
    open(1, 1);
    return connect(create(0, 0, false));
  }

  /** Creates the two ends of a pair, in RESET. Polling stops until {@link #resume}. */
  protected final Both<QueuePair> create(int nearNic, int farNic, boolean control) {
    return new Both<>(
        near.createPair(nearNic, new QueuePairSpec(farNic, control, DEPTH, DEPTH, SCATTER)),
        far.createPair(farNic, new QueuePairSpec(nearNic, control, DEPTH, DEPTH, SCATTER)));
  }

  protected final Both<QueuePair> connect(Both<QueuePair> pair) {
    connectAll(List.of(pair));
    return pair;
  }

  /** Takes the pairs to RTS in the handshake's order, one end wholly before the other. */
  protected final void connectAll(List<Both<QueuePair>> pairs) {
    near.pause();
    far.pause();
    pairs.forEach(pair -> pair.near().toInit());
    pairs.forEach(pair -> pair.far().toInit());
    pairs.forEach(pair -> start(pair.near(), pair.far().address()));
    pairs.forEach(pair -> start(pair.far(), pair.near().address()));
    resume();
  }

  protected static void start(QueuePair pair, QueuePairAddress peer) {
    pair.toReadyToReceive(peer);
    pair.toReadyToSend();
  }

  protected final void resume() {
    near.onLoop(() -> {});
    far.onLoop(() -> {});
  }

  /** Sends an empty message from near to far, as {@code workId} at both, and sees it arrive. */
  protected final void probe(Both<QueuePair> pair, int workId) {
    far.receive(pair.far(), workId, NOTHING);
    near.send(pair.near(), workId, NOTHING, workId);
    assertThat(far.await(workId)).isEqualTo(Completion.received(workId, 0, workId));
    assertThat(near.await(workId).status()).isEqualTo(WorkStatus.SUCCESS);
  }

  @AfterEach
  final void closeEverything() {
    assertAll(resources.stream().map(each -> each::close));
  }
}
