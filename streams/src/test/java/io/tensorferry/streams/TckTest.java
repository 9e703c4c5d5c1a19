package io.tensorferry.streams;

import static io.tensorferry.streams.StreamRig.SMALL;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import akka.stream.javadsl.AsPublisher;
import akka.stream.javadsl.Flow;
import akka.stream.javadsl.Sink;
import akka.stream.javadsl.Source;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.tensors.TensorMessage;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ForkJoinPool;
import java.util.function.LongFunction;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.TestInstance;
import org.reactivestreams.Processor;
import org.reactivestreams.Publisher;
import org.reactivestreams.Subscriber;
import org.reactivestreams.tck.IdentityProcessorVerification;
import org.reactivestreams.tck.PublisherVerification;
import org.reactivestreams.tck.SubscriberBlackboxVerification;
import org.reactivestreams.tck.TestEnvironment;

/**
 * The Reactive Streams TCK, over real channels. Its TestNG methods run as dynamic tests, where one
 * that skips itself fails. The TCK closes no element, so it is shown the messages' numbers.
 */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class TckTest {
  /**
   * Rules that the TCK does not test, and those for several subscribers: a message has one owner.
   */
  private static final Pattern LEFT_OUT =
      Pattern.compile(
          "^untested_|spec111|OnErrorOnAllItsSubscribers|ElementsThatHaveBeenRequestedLongAgo");

  /** The tests of these rules sleep once and then look, so a busy machine needs a longer sleep. */
  private static final Pattern SLEEPING = Pattern.compile("spec309|spec313");

  private static final long FIRST_SLEEP_MS = 30;
  private static final long PATIENCE_MS = 30_000;

  private final StreamRig rig = new StreamRig();
  private final ChannelSettings settings = rig.ferry.settings().withBudget(16 << 10);
  private final Endpoint rejecting = rig.serve(settings, peer -> peer.reject("no"));
  private final Endpoint counting = rig.serve(settings, this::sendAsManyAsAsked);
  private final Endpoint consuming =
      rig.serve(settings, peer -> peer.source().runForeach(TensorMessage::close, rig.system));
  private final Endpoint echoing =
      rig.serve(settings, peer -> peer.flow().join(Flow.create()).run(rig.system));

  @AfterAll
  void stop() {
    rig.close();
  }

  @TestFactory
  Stream<DynamicTest> theSourceIsAPublisher() {
    return testsOf(
        sleepMs ->
            new PublisherVerification<Integer>(environment(sleepMs), sleepMs) {
              @Override
              public Publisher<Integer> createPublisher(long count) {
                return publisher(counting, settings.withMetadata(Map.of("count", "" + count)));
              }

              @Override
              public Publisher<Integer> createFailedPublisher() {
                return publisher(rejecting, settings);
              }
            });
  }

  @TestFactory
  Stream<DynamicTest> theSinkIsASubscriber() {
    return testsOf(
        sleepMs ->
            new SubscriberBlackboxVerification<Integer>(environment(sleepMs)) {
              @Override
              public ExecutorService publisherExecutorService() {
                return ForkJoinPool.commonPool();
              }

              @Override
              public Subscriber<Integer> createSubscriber() {
                return Source.<Integer>asSubscriber()
                    .map(number -> rig.message(SMALL, number))
                    .to(TensorStreams.connect(rig.system, consuming, settings).sink())
                    .run(rig.system);
              }

              @Override
              public Integer createElement(int number) {
                return number;
              }
            });
  }

  @TestFactory
  Stream<DynamicTest> theFlowToAnEchoIsAnIdentityProcessor() {
    return testsOf(
        sleepMs ->
            new IdentityProcessorVerification<Integer>(environment(sleepMs), sleepMs) {
              @Override
              public Processor<Integer, Integer> createIdentityProcessor(int bufferSize) {
                return Flow.of(Integer.class)
                    .map(number -> rig.message(SMALL, number))
                    .via(TensorStreams.connect(rig.system, echoing, settings).flow())
                    .map(StreamRig::consume)
                    .toProcessor()
                    .run(rig.system);
              }

              @Override
              public Publisher<Integer> createFailedPublisher() {
                return publisher(rejecting, settings);
              }

              @Override
              public ExecutorService publisherExecutorService() {
                return ForkJoinPool.commonPool();
              }

              @Override
              public Integer createElement(int number) {
                return number;
              }
            });
  }

  private void sendAsManyAsAsked(TensorStreams.Incoming peer) {
    Source.range(0, Integer.MAX_VALUE)
        .take(Long.parseLong(peer.peer().metadata().get("count")))
        .map(number -> rig.message(SMALL, number))
        .runWith(peer.sink(), rig.system);
  }

  private Publisher<Integer> publisher(Endpoint endpoint, ChannelSettings channelSettings) {
    return TensorStreams.connect(rig.system, endpoint, channelSettings)
        .source()
        .map(StreamRig::consume)
        .runWith(Sink.asPublisher(AsPublisher.WITHOUT_FANOUT), rig.system);
  }

  /** Patient for what must come, and brief for what must not. */
  private static TestEnvironment environment(long sleepMs) {
    return new TestEnvironment(PATIENCE_MS, FIRST_SLEEP_MS, sleepMs);
  }

  private static Stream<DynamicTest> testsOf(LongFunction<Object> verification) {
    List<Method> tests =
        Arrays.stream(verification.apply(FIRST_SLEEP_MS).getClass().getMethods())
            .filter(method -> method.isAnnotationPresent(org.testng.annotations.Test.class))
            .filter(method -> !LEFT_OUT.matcher(method.getName()).find())
            .sorted(Comparator.comparing(Method::getName))
            .toList();
    assertThat(tests).isNotEmpty();
    return tests.stream()
        .map(test -> dynamicTest(test.getName(), () -> run(test, verification, FIRST_SLEEP_MS)));
  }

  private static void run(Method test, LongFunction<Object> verification, long sleepMs)
      throws ReflectiveOperationException {
    Object fresh = verification.apply(sleepMs);
    try {
      fresh.getClass().getMethod("setUp").invoke(fresh);
      test.invoke(fresh);
    } catch (InvocationTargetException e) {
      if (!SLEEPING.matcher(test.getName()).find() || sleepMs >= PATIENCE_MS) {
        throw new AssertionError(test.getName() + ": " + e.getCause(), e.getCause());
      }
      run(test, verification, 10 * sleepMs);
    }
  }
}
