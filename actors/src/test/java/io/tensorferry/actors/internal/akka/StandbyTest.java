package io.tensorferry.actors.internal.akka;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import akka.actor.testkit.typed.javadsl.TestProbe;
import akka.actor.typed.ActorRef;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Behaviors;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.internal.loop.Loop;
import io.tensorferry.actors.internal.loop.Source;
import io.tensorferry.actors.internal.loop.Threads;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** With no end to the patience, so that only the other rules can make a thread give up. */
class StandbyTest {
  private static final Duration PATIENCE = Duration.ofSeconds(60);
  private static final String LOOP_THREAD = "test-tensorferry-loop-0";

  private final ActorTestKit kit =
      ActorTestKit.create(
          ConfigFactory.parseString(
              "one-thread.fork-join-executor { parallelism-min = 1, parallelism-max = 1 }"));
  private final Props oneThread = Props.empty().withDispatcherFromConfig("one-thread");
  private final Threads threads = new Threads("test");
  private final Loop loop = threads.createLoops(1, Duration.ofHours(1)).get(0);
  private final Standby standby = new Standby(loop, Duration.ofHours(1).toNanos());
  private final PingPong pingPong = new PingPong();

  @BeforeEach
  void start() {
    LoopDispatcher.register(kit.system().classicSystem().dispatchers(), loop, (to, late) -> false);
    threads.start();
  }

  @AfterEach
  void stop() throws InterruptedException {
    kit.shutdownTestKit();
    threads.stop(PATIENCE);
  }

  @Test
  void eventsFromSeveralThreadsComeOnceAndInOrder() {
    int count = 50_000;
    TestProbe<Integer> done = kit.createTestProbe();
    IntStream.range(0, 3)
        .parallel()
        .forEach(
            sender -> {
              AtomicInteger inOrder = new AtomicInteger();
              ActorRef<Integer> actor =
                  spawn(
                      Props.empty(),
                      number -> {
                        inOrder.compareAndSet(number, number + 1);
                        if (number == count - 1) {
                          done.ref().tell(inOrder.get());
                        }
                      });
              IntStream.range(0, count).forEach(number -> standby.tell(actor, number));
            });
    assertThat(done.receiveSeveralMessages(3, PATIENCE)).containsOnly(count);
  }

  @Test
  void aQuickActorsThreadPollsTheLoopAndTheActorStaysOnItsDispatcher() throws Exception {
    pingPong.start();
    assertThat(pingPong.actorThreads).isNotEmpty().allMatch(name -> name.contains("one-thread"));
  }

  @Test
  void theThreadGivesWayToOtherActorsOfItsDispatcher() throws Exception {
    pingPong.start();
    assertThat(threadOfNewActor(oneThread)).contains("one-thread");
  }

  @Test
  void actorsOnTheLoopStayOnItsOwnThread() throws Exception {
    pingPong.start();
    assertThat(threadOfNewActor(LoopDispatcher.props(loop))).isEqualTo(LOOP_THREAD);
  }

  @Test
  void theLoopGoesOnWhileTheActorBlocks() throws Exception {
    CompletableFuture<String> ranOn = new CompletableFuture<>();
    pingPong.onceStandingIn =
        () -> {
          loop.execute(() -> ranOn.complete(Thread.currentThread().getName()));
          ranOn.join();
        };
    pingPong.start();
    assertThat(ranOn.get(PATIENCE.toSeconds(), SECONDS)).isEqualTo(LOOP_THREAD);
  }

  @Test
  void theThreadLeavesOnceTheLoopHasStopped() throws Exception {
    TestProbe<ForkJoinPool> ran = kit.createTestProbe();
    ActorRef<String> actor = spawn(oneThread, message -> ran.ref().tell(ForkJoinTask.getPool()));
    threads.stop(PATIENCE);
    // Any one of them would otherwise be followed by an hour's wait for the next.
    for (int i = 0; i < 10; i++) {
      standby.tell(actor, "run");
      ForkJoinPool pool = ran.receiveMessage(PATIENCE);
      assertThat(pool.awaitQuiescence(PATIENCE.toSeconds(), SECONDS)).isTrue();
    }
  }

  private String threadOfNewActor(Props props) throws Exception {
    CompletableFuture<String> thread = new CompletableFuture<>();
    spawn(props, message -> thread.complete(Thread.currentThread().getName())).tell("run");
    return thread.get(PATIENCE.toSeconds(), SECONDS);
  }

  private <T> ActorRef<T> spawn(Props props, Consumer<T> action) {
    return kit.spawn(
        Behaviors.receiveMessage(
            message -> {
              action.accept(message);
              return Behaviors.same();
            }),
        props);
  }

  /** Tells an actor the thread that polls, each time that the actor has taken the last one. */
  private final class PingPong extends Source {
    final Set<String> actorThreads = ConcurrentHashMap.newKeySet();
    Runnable onceStandingIn = () -> {};

    private final CompletableFuture<Void> standsIn = new CompletableFuture<>();
    private final ActorRef<Thread> actor = spawn(oneThread, this::onPolledBy);
    private volatile boolean due = true;

    /** Returns once the actor's own thread has polled. */
    void start() throws Exception {
      loop.execute(() -> loop.activate(this));
      standsIn.get(PATIENCE.toSeconds(), SECONDS);
    }

    private void onPolledBy(Thread poller) {
      actorThreads.add(Thread.currentThread().getName());
      if (poller == Thread.currentThread() && standsIn.complete(null)) {
        onceStandingIn.run();
      }
      due = true;
    }

    @Override
    public int poll() {
      if (!due) {
        return 0;
      }
      due = false;
      standby.tell(actor, Thread.currentThread());
      loop.onDelivery(0);
      return 1;
    }

    @Override
    public int flush() {
      return 0;
    }

    @Override
    public boolean expectsWork() {
      return true;
    }

    @Override
    public void arm() {}
  }
}
