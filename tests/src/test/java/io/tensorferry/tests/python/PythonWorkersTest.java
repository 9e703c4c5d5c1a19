package io.tensorferry.tests.python;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.typesafe.config.ConfigFactory;
import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.TensorferryMetrics;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.actors.direct.ChannelClosedException;
import io.tensorferry.actors.testkit.LeakCheck;
import io.tensorferry.protocol.DType;
import io.tensorferry.services.PythonWorkers;
import io.tensorferry.services.ServiceClient;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Runs the methods of {@code python/tests/jvm_worker.py}. */
@Timeout(value = 180, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class PythonWorkersTest {
  private static final Duration LONG = Duration.ofMinutes(2);
  private static final String METHODS = "jvm_worker:METHODS";

  private static BlockingTensorferry ferry;

  private final PrintStream standardError = System.err;
  private final ByteArrayOutputStream log = new ByteArrayOutputStream();
  private LeakCheck leaks;
  @TempDir Path folder;

  @BeforeAll
  static void start() {
    System.setProperty(
        "org.slf4j.simpleLogger.log." + PythonWorkers.class.getName() + ".output", "info");
    ferry = BlockingTensorferry.create();
  }

  @AfterAll
  static void stop() throws IOException {
    ferry.close();
  }

  @BeforeEach
  void needsPythonAndProc() {
    leaks = LeakCheck.start(ferry.system());
    PythonPeer.assumeInstalled();
    assumeTrue(Files.exists(Path.of("/proc/self/stat")), "needs Linux");
    System.setErr(new PrintStream(log, true, UTF_8));
  }

  @AfterEach
  void nothingIsLeft() {
    System.setErr(standardError);
    leaks.close();
    assertThat(ProcessHandle.current().children().map(child -> child.info().toString()))
        .noneMatch(child -> child.contains("_worker"));
  }

  @Test
  void workersServeThisJvmAlone() throws Exception {
    try (PythonWorkers workers = workers(METHODS).count(2).start().join()) {
      ServiceClient client = workers.client();
      until(() -> client.availableReplicas().size() == 2);
      assertThat(List.of(call(workers, "who"), call(workers, "who")))
          .containsExactlyInAnyOrder(
              new long[] {workers.pids().get(0), 0}, new long[] {workers.pids().get(1), 1});
      assertThat(call(workers, "double")).containsExactly(42);

      assertLargeTensorsAreNotCopied(client);

      assertThatThrownBy(() -> call(workers, "fail"))
          .isInstanceOf(RequestFailedException.class)
          .hasMessageContainingAll("KeyError: 'no such layer'", "jvm_worker.py\", line", "in fail");

      assertThatThrownBy(() -> ferry.connect(client.availableReplicas().get(0)))
          .isInstanceOfSatisfying(
              ChannelClosedException.class,
              e -> assertThat(e.reason().kind()).isEqualTo(CloseReason.Kind.UNAUTHENTICATED));
    }
  }

  @Test
  void outputIsLoggedAsText() throws Exception {
    try (PythonWorkers workers = workers(METHODS).start().join()) {
      assertThat(call(workers, "talk")).containsExactly(0);
    }
    String name = "Python worker 0 of jvm_worker:METHODS: ";
    assertThat(log.toString(UTF_8))
        .contains(name + "tensorferry-worker busy 999999999\n", name + "red \\u001b[31m\n")
        .contains(name + "bad \ufffd\n", name + "x".repeat(4096) + "\n", name + "last words\n");
  }

  @Test
  void aWorkerThatExitsIsRestartedUntilItsModuleIsGone() throws Exception {
    Path module = Files.writeString(folder.resolve("mine.py"), "from jvm_worker import METHODS");
    try (PythonWorkers workers = workers("mine:METHODS").start().join()) {
      long first = workers.pids().get(0);
      assertThatThrownBy(() -> call(workers, "crash")).isInstanceOf(RequestFailedException.class);
      assertThat(call(workers, "who")[0]).isNotEqualTo(first);
      assertThat(log.toString(UTF_8)).contains("exited with status 3. It restarts in 100 ms.");
      awaitDeathOfPids();

      Files.delete(module);
      assertThatThrownBy(() -> call(workers, "crash")).isInstanceOf(RequestFailedException.class);
      workers.whenClosed().join();
      assertThat(log.toString(UTF_8))
          .contains("It restarts in 200 ms.")
          .containsOnlyOnce("there is no module mine");
    }
  }

  @Test
  void aStuckWorkerShowsItsStackAndIsReplaced() throws Exception {
    try (PythonWorkers workers =
        workers(METHODS).count(3).stuckAfter(Duration.ofSeconds(2)).start().join()) {
      List<Long> before = workers.pids();
      until(() -> workers.client().availableReplicas().size() == 3);
      for (var stuck :
          Stream.of("sleep", "hold_gil", "freeze").map(how -> start(workers, how)).toList()) {
        assertThatThrownBy(stuck::join).hasCauseInstanceOf(RequestFailedException.class);
      }
      assertThat(before).doesNotContain(call(workers, "who")[0]);
      until(() -> log.toString(UTF_8).split("was stuck for 2000 ms", -1).length > 3);
      assertThat(log.toString(UTF_8)).contains(" in sleep\n", " in hold_gil\n");
      awaitDeathOfPids();
    }
  }

  @Test
  void workersAndTheirChildrenDieWithAKilledJvmThoughTheGilIsHeld() throws Exception {
    // With no exec, so that the worker is not the JVM's own child.
    Path wrapper = folder.resolve("python");
    Files.writeString(
        wrapper, "#!/bin/sh\nprintf hello\n" + PythonPeer.interpreter() + " \"$@\"\n");
    assertThat(wrapper.toFile().setExecutable(true)).isTrue();
    Process jvm =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-XX:TieredStopAtLevel=1",
                "-cp",
                System.getProperty("java.class.path"),
                Doomed.class.getName(),
                wrapper.toString(),
                folder.toString())
            .redirectErrorStream(true)
            .redirectOutput(folder.resolve("log").toFile())
            .start();
    try {
      until(() -> Files.exists(folder.resolve("pids")) || !jvm.isAlive());
      assertThat(jvm.isAlive()).as(Files.readString(folder.resolve("log"))).isTrue();
    } finally {
      jvm.destroyForcibly().waitFor();
    }
    awaitDeathOfPids();
  }

  @Test
  void aShutdownFinishesOpenCallsAndLetsPythonExit() throws Exception {
    Files.writeString(
        folder.resolve("mine.py"),
        """
        from jvm_worker import *
        import atexit
        atexit.register(Path('exited').touch)
        def slow(request):  # It outlasts a shutdown that does not wait for it.
            reply = wait_for_file(request)
            time.sleep(0.5)
            return reply
        """);
    String patient = "akka.coordinated-shutdown.default-phase-timeout = 2m";
    try (var own = BlockingTensorferry.create(ConfigFactory.parseString(patient))) {
      PythonWorkers workers =
          workers(own, PythonPeer.interpreter(), "mine:slow", folder).start().join();
      var reply = workers.client().call(request(own), LONG);
      until(() -> Files.exists(folder.resolve("started")));
      own.system().terminate();
      Files.createFile(folder.resolve("go"));
      try (TensorMessage message = reply.join()) {
        assertThat(message.tensor("x").toLongArray()).containsExactly(42);
      }
    }
    assertThat(folder.resolve("exited")).exists();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "absent.inner:f | | there is no module absent.inner in",
        "mine:f | import absent | lacks (No module named 'absent'): install it",
        "mine:f | g = 1 | mine.py has no f",
        "mine:f | f = 1 | mine:f cannot be served",
        "mine:f | 1 / 0 | ZeroDivisionError: division by zero"
      })
  void whatCannotBeServedIsOneError(String function, String source, String error)
      throws IOException {
    Files.writeString(folder.resolve("mine.py"), source == null ? "" : source);
    assertFailsToStart(workers(function), error);
  }

  @Test
  void whatCannotRunIsOneError() throws IOException {
    assertFailsToStart(
        workers(ferry, "/no/python", METHODS, folder).count(3), "check the interpreter's path");
    Files.writeString(folder.resolve("slow.py"), "import time; time.sleep(600)");
    assertFailsToStart(
        workers("slow:f").startTimeout(Duration.ofMillis(100)), "raise startTimeout");
    Files.writeString(folder.resolve("numpy.py"), "import absent");
    assertFailsToStart(workers(METHODS).count(2), "cannot import tensorferry (No module named");
    assertThatThrownBy(() -> workers("model.py")).hasMessageContaining("is not module:function");
  }

  private static void assertLargeTensorsAreNotCopied(ServiceClient client) throws Exception {
    MeterRegistry meters = new SimpleMeterRegistry();
    new TensorferryMetrics(ferry.system()).bindTo(meters);
    FunctionCounter handedOver = meters.get("tensorferry.handed.over").functionCounter();
    Tensor images = ferry.pool().allocate(DType.F32, 32, 3, 224, 224);
    double expected = handedOver.count() + images.byteSize();
    images.floats().put(1000, 21);
    try (TensorMessage reply =
        client.method("double").callAndWait(TensorMessage.of("x", images), LONG)) {
      assertThat(reply.tensor("x").floats().get(1000)).isEqualTo(42);
    }
    assertThat(handedOver.count()).isEqualTo(expected);
  }

  private void assertFailsToStart(PythonWorkers.Builder builder, String error) {
    assertThatThrownBy(builder.start()::join)
        .cause()
        .isInstanceOf(IOException.class)
        .hasMessageContaining(error);
    assertThat(log.toString(UTF_8)).doesNotContain("restarts");
  }

  /** Has a worker hold the GIL, and waits to be killed. */
  public static final class Doomed {
    public static void main(String[] args) throws Exception {
      BlockingTensorferry own = BlockingTensorferry.create();
      workers(own, args[0], "jvm_worker:hold_gil", Path.of(args[1]))
          .start()
          .join()
          .client()
          .callAndWait(request(own), LONG);
    }
  }

  private PythonWorkers.Builder workers(String function) {
    return workers(ferry, PythonPeer.interpreter(), function, folder);
  }

  private static PythonWorkers.Builder workers(
      BlockingTensorferry ferry, String interpreter, String function, Path folder) {
    Path python = Path.of("../python").toAbsolutePath();
    return PythonWorkers.builder(ferry.system(), interpreter, function)
        .directory(folder)
        .environment("PYTHONPATH", python.resolve("src") + ":" + python.resolve("tests"));
  }

  private static TensorMessage request(BlockingTensorferry ferry) {
    return TensorMessage.of("x", ferry.pool().copyOf(new long[] {21}));
  }

  private static CompletableFuture<TensorMessage> start(PythonWorkers workers, String method) {
    return workers.client().method(method).call(request(ferry), LONG);
  }

  private static long[] call(PythonWorkers workers, String method) throws Exception {
    try (TensorMessage reply = workers.client().method(method).callAndWait(request(ferry), LONG)) {
      return reply.tensor("x").toLongArray();
    }
  }

  /** An orphan stays a zombie where the first process reaps none. */
  private void awaitDeathOfPids() throws Exception {
    for (String pid : Files.readString(folder.resolve("pids")).split(" ")) {
      until(
          () -> {
            try {
              return Files.readString(Path.of("/proc", pid, "stat")).contains(") Z ");
            } catch (IOException gone) {
              return true;
            }
          });
    }
  }

  private static void until(Callable<Boolean> condition) throws Exception {
    while (!condition.call()) {
      Thread.sleep(10);
    }
  }
}
