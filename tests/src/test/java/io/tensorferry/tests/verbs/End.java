package io.tensorferry.tests.verbs;

import io.tensorferry.verbs.internal.Bootstrap;
import io.tensorferry.verbs.internal.CompletionQueue;
import io.tensorferry.verbs.internal.Device;
import io.tensorferry.verbs.internal.DeviceLimits;
import io.tensorferry.verbs.internal.Fabric;
import io.tensorferry.verbs.internal.FabricContext;
import io.tensorferry.verbs.internal.Provider;
import io.tensorferry.verbs.internal.QueuePair;
import io.tensorferry.verbs.internal.QueuePairSpec;
import io.tensorferry.verbs.internal.QueuePairState;
import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.WorkStatus;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;

/**
 * One end of a channel, driving its fabric as a channel does: it polls until nothing is left, arms,
 * polls once more and then waits to be woken. So a lost wake-up hangs whichever test meets it.
 */
public final class End implements AutoCloseable {
  private static final int COMPLETION_DEPTH = 1024;

  private final TestLoop loop;
  private final Bootstrap bootstrap;
  private final Fabric fabric;
  private final List<TestBuffer> buffers = new ArrayList<>();
  private final List<Completion> completions = new ArrayList<>();
  private final List<CompletionQueue> queues = new ArrayList<>();
  private final AtomicInteger wakes = new AtomicInteger();
  private volatile Consumer<Completion> observer = completion -> {};
  private int pumpsQueued;
  private boolean polling;
  private boolean closed;

  public End(TestLoop loop, Provider provider, Bootstrap bootstrap) {
    this.loop = loop;
    this.bootstrap = bootstrap;
    loop.run(() -> bootstrap.receiveWith(new Deaf()));
    fabric = provider.open(new FabricContext(loop, bootstrap, this::wake));
    for (Device device : fabric.devices()) {
      queues.add(device.createCompletionQueue(COMPLETION_DEPTH));
    }
  }

  public TestLoop loop() {
    return loop;
  }

  public List<Device> devices() {
    return fabric.devices();
  }

  public DeviceLimits limits() {
    return devices().get(0).limits();
  }

  public int wakes() {
    return wakes.get();
  }

  /**
   * Waits until this end has armed and stopped polling, and returns {@link #wakes} as it was then.
   */
  public int awaitAsleep() {
    int seen;
    do {
      seen = loop.call(() -> pumpsQueued == 0 ? wakes.get() : -1);
    } while (seen < 0);
    return seen;
  }

  /** Has {@code observer} called from inside the completion handler. */
  public void observe(Consumer<Completion> observer) {
    this.observer = observer;
  }

  /** A queue pair in RESET, on the one completion queue of its device. */
  public QueuePair createPair(int nic, QueuePairSpec spec) {
    pause();
    return devices().get(nic).createQueuePair(queues.get(nic), spec);
  }

  /** Zeroed memory, registered with one device until this end closes. */
  public TestBuffer buffer(int nic, int bytes) {
    Memory memory = Memory.allocate(bytes);
    RawMemory.fill(memory.address(), bytes, (byte) 0);
    TestBuffer buffer = new TestBuffer(memory, devices().get(nic).register(memory));
    buffers.add(buffer);
    return buffer;
  }

  public TestBuffer buffer(int bytes) {
    return buffer(0, bytes);
  }

  public TestBuffer bufferOf(byte[] bytes) {
    return buffer(bytes.length).write(bytes);
  }

  /** Stops polling until the next {@link #onLoop}, so that this thread may call the fabric. */
  public void pause() {
    loop.run(() -> polling = false);
  }

  /** Runs {@code action} on the loop, and polls from then on. */
  public void onLoop(Runnable action) {
    loop.run(
        () -> {
          action.run();
          polling = true;
          pump();
        });
  }

  public QueuePairState state(QueuePair pair) {
    return loop.call(pair::state);
  }

  public void send(QueuePair pair, long workId, ScatterList source, int immediate) {
    onLoop(
        () -> {
          pair.postSend(workId, source, immediate);
          pair.submit();
        });
  }

  public void receive(QueuePair pair, long workId, ScatterList target) {
    onLoop(
        () -> {
          pair.postReceive(workId, target);
          pair.submit();
        });
  }

  /** Polls every completion queue once, without arming it. On the loop. */
  public int pollOnce() {
    int work = 0;
    for (CompletionQueue queue : queues) {
      work += queue.poll(this::record);
    }
    return work;
  }

  /** Every completion so far, in the order of its report. */
  public synchronized List<Completion> completions() {
    return List.copyOf(completions);
  }

  public synchronized Optional<Completion> completion(long workId) {
    return completions.stream().filter(each -> each.workId() == workId).findFirst();
  }

  public synchronized Completion await(long workId) {
    waitUntil("work request " + workId, () -> completion(workId).isPresent());
    return completion(workId).orElseThrow();
  }

  /** Waits until there have been {@code count} completions in all, and returns them. */
  public synchronized List<Completion> awaitCount(int count) {
    waitUntil(count + " completions", () -> completions.size() >= count);
    return completions();
  }

  /** Closes the fabric and the connection, as a process that exits would. Idempotent. */
  public void leave() {
    pause();
    fabric.close();
    loop.run(bootstrap::close);
  }

  @Override
  public void close() {
    if (!closed) {
      closed = true;
      leave();
      buffers.forEach(buffer -> buffer.region().close());
      buffers.forEach(buffer -> buffer.memory().release());
    }
  }

  private void waitUntil(String what, BooleanSupplier done) {
    long deadlineNs = System.nanoTime() + TestLoop.PATIENCE.toNanos();
    while (!done.getAsBoolean()) {
      loop.checkHealthy();
      if (System.nanoTime() - deadlineNs > 0) {
        throw new AssertionError("waited in vain for " + what + ", and got " + completions);
      }
      try {
        wait(1000);
      } catch (InterruptedException e) {
        throw new AssertionError(e);
      }
    }
  }

  private void record(long workId, WorkStatus status, int bytes, int immediate) {
    loop.checkOnLoop();
    Completion completion = new Completion(workId, status, bytes, immediate);
    synchronized (this) {
      completions.add(completion);
      notifyAll();
    }
    observer.accept(completion);
  }

  private void wake() {
    loop.checkOnLoop();
    wakes.incrementAndGet();
    pumpLater();
  }

  private void pumpLater() {
    pumpsQueued++;
    loop.execute(
        () -> {
          pumpsQueued--;
          pump();
        });
  }

  private void pump() {
    if (!polling) {
      return;
    }
    if (pollOnce() == 0) {
      queues.forEach(CompletionQueue::arm);
      if (pollOnce() == 0) {
        return;
      }
    }
    pumpLater();
  }

  private static final class Deaf implements Bootstrap.Receiver {
    @Override
    public void onMessage(byte[] message) {}

    @Override
    public void onEnd(String cause, boolean malformed) {}
  }
}
