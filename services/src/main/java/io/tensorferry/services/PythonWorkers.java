package io.tensorferry.services;

import static java.util.Objects.requireNonNull;

import akka.actor.CoordinatedShutdown;
import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Props;
import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.nio.file.Path;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/**
 * Python processes that serve one function for this JVM alone. One that exits or is stuck is
 * replaced, and none outlives the JVM. Safe on any thread; only {@link #close} blocks.
 *
 * <pre>{@code
 * PythonWorkers workers =
 *     PythonWorkers.builder(system, "python3", "model:predict").count(4).start().join();
 * CompletableFuture<TensorMessage> reply = workers.client().call(request, Duration.ofSeconds(1));
 * }</pre>
 */
public final class PythonWorkers implements AutoCloseable {
  private static final int MAX_COUNT = 1024;
  private static final AtomicLong NAMES = new AtomicLong();

  /** The application's settings are for other hosts. A worker has a secret, and no certificate. */
  private static final Config NO_TLS =
      ConfigFactory.parseString(
          """
          tls-cert = "", tls-key = "", tls-ca = "", tls-peer-names = [], second-secret-file = ""
          """);

  private final WorkerSupervisor.Shared shared;
  private final ActorRef<Object> supervisor;

  private PythonWorkers(ActorSystem<?> system, WorkerPlan plan) {
    byte[] random = new byte[32];
    new SecureRandom().nextBytes(random);
    String secret = HexFormat.of().formatHex(random);
    ChannelSettings settings =
        Tensorferry.get(system)
            .settings()
            .withOverrides(NO_TLS)
            .withProvider("auto")
            .withSecret(secret);
    shared =
        new WorkerSupervisor.Shared(
            ServiceClient.create(system, Replicas.of(), settings),
            new CompletableFuture<>(),
            new CompletableFuture<>(),
            new AtomicReference<>(List.of()));
    supervisor =
        system.systemActorOf(
            WorkerSupervisor.create(plan, secret, shared),
            "tensorferry-python-workers-" + NAMES.incrementAndGet(),
            Props.empty());
  }

  /**
   * Blocking code takes the system from its {@code BlockingTensorferry}.
   *
   * @param interpreter a path, or a name on the {@code PATH}. It needs the package {@code
   *     tensorferry}.
   * @param function {@code module:function}, which names a handler for {@code tensorferry.serve}
   */
  public static Builder builder(ActorSystem<?> system, String interpreter, String function) {
    return new Builder(system, interpreter, function);
  }

  /** Calls the workers as replicas. It is closed with them. */
  public ServiceClient client() {
    return shared.client();
  }

  /** The process ids of the workers that serve now. */
  public List<Long> pids() {
    return requireNonNull(shared.pids().get());
  }

  /**
   * Takes no more calls, lets the open ones finish and has the workers exit. After {@code timeout}
   * it kills them.
   *
   * @return {@link #whenClosed}
   */
  public CompletableFuture<Void> drain(Duration timeout) {
    supervisor.tell(new WorkerSupervisor.Stop(Durations.checked("the timeout", timeout)));
    return whenClosed();
  }

  /** Completes when the workers have ended for good, also if none could be restarted. */
  public CompletableFuture<Void> whenClosed() {
    return shared.stopped().copy();
  }

  /** {@linkplain #drain Drains} for up to 30 s, and waits for that. Not for an actor. */
  @Override
  public void close() {
    drain(Shutdown.CLOSE_TIMEOUT).join();
  }

  /** Collects how to run the workers, on one thread. */
  public static final class Builder {
    private final ActorSystem<?> system;
    private final String interpreter;
    private final String function;
    private final Map<String, String> environment = new LinkedHashMap<>();
    private int count = 1;
    private @Nullable Path directory;
    private Duration startTimeout = Duration.ofMinutes(5);
    private Duration stuckAfter = Duration.ofMinutes(1);

    private Builder(ActorSystem<?> system, String interpreter, String function) {
      if (!function.matches("(?U)\\w[\\w.]*:\\w[\\w.]*")) {
        throw new IllegalArgumentException(
            Text.quote(function) + " is not module:function, such as models.ranker:predict");
      }
      this.system = requireNonNull(system, "system");
      // A relative path would otherwise be read from the workers' directory.
      this.interpreter =
          interpreter.contains("/")
              ? Path.of(interpreter).toAbsolutePath().toString()
              : interpreter;
      this.function = function;
    }

    /**
     * The processes, 1 by default. Each finds its number, from 0, in {@code TENSORFERRY_WORKER}.
     */
    public Builder count(int processes) {
      if (processes < 1 || processes > MAX_COUNT) {
        throw new IllegalArgumentException(
            "count must be from 1 to " + MAX_COUNT + ", not " + processes);
      }
      count = processes;
      return this;
    }

    /** The working directory, where Python also looks for the module. By default the JVM's. */
    public Builder directory(Path path) {
      directory = requireNonNull(path, "path");
      return this;
    }

    /** A variable on top of the JVM's environment, such as {@code PYTHONPATH}. */
    public Builder environment(String name, String value) {
      if (name.isEmpty() || name.contains("=") || (name + value).contains("\0")) {
        throw new IllegalArgumentException(
            "cannot set " + Text.quote(name) + ": give a name with no '=', and no NUL in either");
      }
      environment.put(name, requireNonNull(value, "value"));
      return this;
    }

    /** How long importing the module may take, 5 minutes by default. */
    public Builder startTimeout(Duration time) {
      startTimeout = Durations.checked("startTimeout", time);
      return this;
    }

    /** Kills a worker that one call has kept busy for this long, 1 minute by default. */
    public Builder stuckAfter(Duration time) {
      if (Durations.checked("stuckAfter", time).compareTo(Duration.ofSeconds(1)) < 0) {
        throw new IllegalArgumentException("stuckAfter must be at least 1 s, not " + time);
      }
      stuckAfter = time;
      return this;
    }

    /**
     * Starts the workers. The result completes when all serve. If one cannot, it fails with an
     * {@link IOException} that says why, once all have been ended.
     */
    public CompletableFuture<PythonWorkers> start() {
      WorkerPlan plan =
          new WorkerPlan(
              interpreter,
              function,
              count,
              directory,
              Map.copyOf(environment),
              startTimeout,
              stuckAfter);
      PythonWorkers workers = new PythonWorkers(system, plan);
      // A phase after the servers', whose handlers may call these workers. But that phase also
      // closes every channel, so open calls must end in the one before it.
      Shutdown.await(
          system,
          CoordinatedShutdown.PhaseServiceRequestsDone(),
          "tensorferry-calls",
          workers.client().router::whenIdle,
          workers.whenClosed());
      String phase = CoordinatedShutdown.PhaseServiceStop();
      Shutdown.register(system, phase, phase, workers::drain, workers.whenClosed());
      CompletableFuture<PythonWorkers> started = workers.shared.ready().thenApply(all -> workers);
      // If the caller has cancelled, nobody could close them.
      var unused =
          started.exceptionallyCompose(
              failure -> workers.drain(Duration.ZERO).thenApply(done -> workers));
      return started;
    }
  }
}
