package io.tensorferry.services;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import akka.actor.DeadLetterSuppression;
import akka.actor.NoSerializationVerificationNeeded;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.protocol.internal.Text;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * One Python process, from its start to its exit, on threads of its own. Its other half is {@code
 * _worker.py}. Thread-safe.
 */
final class WorkerProcess {
  private static final Logger OUTPUT =
      LoggerFactory.getLogger(PythonWorkers.class.getName() + ".output");

  private static final Pattern READY =
      Pattern.compile("tensorferry-worker ready (\\d{1,9}) (\\d{1,5})");
  private static final Pattern BUSY = Pattern.compile("tensorferry-worker busy (\\d{1,12})");
  private static final String MISSING = "tensorferry-worker missing ";
  private static final int MAX_LINE_CHARS = 4096;
  private static final int LAST_LINES = 40;

  /** A process that the worker started may hold its pipes open. */
  private static final long LAST_OUTPUT_MS = 2000;

  /**
   * What must work without our package, and on any Python. It reads the secret before the slow
   * import, since a write that is still under way when {@code main} starts would kill the worker.
   */
  private static final String LAUNCHER =
      """
      import sys
      secret = sys.stdin.readline().strip()
      try:
          if sys.version_info < (3, 11):
              raise ImportError('it is older than Python 3.11')
          from tensorferry._worker import main
      except ImportError as error:
          print('\\ntensorferry-worker missing %s cannot import tensorferry (%s): install this release '
                'of it there with pip, or name another interpreter' % (sys.executable, error))
          sys.exit(1)
      main(secret, *sys.argv[1:])
      """;

  interface Event extends NoSerializationVerificationNeeded, DeadLetterSuppression {}

  record Ready(WorkerProcess process, long pid, Endpoint endpoint) implements Event {}

  /**
   * @param hopeless whether something is missing, so that a restart would not help
   * @param lastOutput printable lines, each after a line break
   */
  record Exited(WorkerProcess process, String problem, boolean hopeless, String lastOutput)
      implements Event {}

  final int index;

  /** For how long it has been busy with one call, or silent. The supervisor adds to it. */
  final AtomicLong busyMs = new AtomicLong();

  private final WorkerPlan plan;
  private final Consumer<Event> events;
  private final ThreadFactory threads;
  private final CompletableFuture<Process> started = new CompletableFuture<>();
  private final ArrayDeque<String> lastLines = new ArrayDeque<>();
  private volatile @Nullable String missing;

  WorkerProcess(WorkerPlan plan, int index, Consumer<Event> events) {
    this.plan = plan;
    this.index = index;
    this.events = events;
    threads = HandlerThreads.named("tensorferry-python-" + index + "-");
  }

  void start(String secret) {
    threads.newThread(() -> events.accept(run(secret))).start();
  }

  /** Sends SIGTERM, on which it drains. Behind a wrapper script, {@code pid} is a descendant's. */
  void terminate(long pid) {
    var unused =
        started.thenAccept(
            process ->
                (process.pid() == pid ? Stream.of(process.toHandle()) : process.descendants())
                    .filter(each -> each.pid() == pid)
                    .forEach(ProcessHandle::destroy));
  }

  void kill() {
    var unused =
        started.thenAccept(
            process -> {
              closeInput(process);
              // The process's own method would close the output, which may say why it was stuck.
              process.toHandle().destroyForcibly();
            });
  }

  private Exited run(String secret) {
    Process process;
    try {
      process = command().start();
    } catch (IOException | RuntimeException e) {
      String cause = Text.reason(String.valueOf(e.getMessage()));
      // One that has run before may only lack memory or descriptors for now.
      return new Exited(
          this,
          "cannot start (" + cause + "): check the interpreter's path and the directory",
          cause.contains("error=2,") || cause.contains("error: 2 "),
          "");
    }
    Thread status = threads.newThread(() -> read(process.getInputStream(), this::onStatus));
    Thread output = threads.newThread(() -> read(process.getErrorStream(), this::onOutput));
    status.start();
    output.start();
    try {
      process.getOutputStream().write((secret + "\n").getBytes(UTF_8));
      process.getOutputStream().flush();
    } catch (IOException exitedAlready) {
      // Its status and output say why.
    }
    started.complete(process);
    try {
      process.waitFor();
      closeInput(process);
      killGroupOf(process);
      status.join(LAST_OUTPUT_MS);
      output.join(LAST_OUTPUT_MS);
    } catch (InterruptedException e) {
      kill();
      return new Exited(this, "was killed, since its thread was interrupted", false, "");
    }
    String problem = missing;
    return problem != null
        ? new Exited(this, "cannot start: " + problem, true, "")
        : new Exited(this, "exited with status " + process.exitValue(), false, lastOutput());
  }

  private ProcessBuilder command() {
    ProcessBuilder command =
        new ProcessBuilder(
            plan.interpreter(),
            "-u",
            "-c",
            LAUNCHER,
            plan.target(),
            Long.toString(WorkerPlan.BEAT.toMillis()),
            Long.toString(plan.stuckAfter().toMillis()));
    command.environment().put("PYTHONIOENCODING", "utf-8:backslashreplace");
    command.environment().put("TENSORFERRY_WORKER", Integer.toString(index));
    command.environment().putAll(plan.environment());
    return command.directory(plan.directory() == null ? null : plan.directory().toFile());
  }

  /** That kills the worker's whole process group. */
  private static void closeInput(Process process) {
    try {
      process.getOutputStream().close();
    } catch (IOException exitedAlready) {
      // Nothing reads it any more.
    }
  }

  /** What a worker has started is left over if it exits first, since its input is then closed. */
  private static void killGroupOf(Process exited) {
    String group = Long.toString(exited.pid());
    ProcessHandle.allProcesses()
        .filter(each -> group.equals(groupOf(each)))
        .forEach(ProcessHandle::destroyForcibly);
  }

  /** Null if it has exited, or this is not Linux. */
  private static @Nullable String groupOf(ProcessHandle process) {
    try {
      String stat = Files.readString(Path.of("/proc/" + process.pid() + "/stat"), ISO_8859_1);
      // Its name, which may be anything, is followed by its state, its parent and its group.
      String[] fields = stat.substring(stat.lastIndexOf(')') + 1).split(" ", 5);
      return fields.length > 3 ? fields[3] : null;
    } catch (IOException e) {
      return null;
    }
  }

  private void onStatus(String line) {
    Matcher busy = BUSY.matcher(line);
    Matcher ready = READY.matcher(line);
    if (busy.matches()) {
      busyMs.set(Long.parseLong(busy.group(1)));
    } else if (ready.matches()) {
      Endpoint endpoint = Endpoint.of("127.0.0.1", Integer.parseInt(ready.group(2)));
      events.accept(new Ready(this, Long.parseLong(ready.group(1)), endpoint));
    } else if (line.startsWith(MISSING)) {
      missing = Text.reason(line.substring(MISSING.length()));
    } else {
      onOutput(line);
    }
  }

  private synchronized void onOutput(String line) {
    String text = Text.printable(line.replace("\t", "    "), Integer.MAX_VALUE);
    OUTPUT.info("{}: {}", plan.nameOf(index), text);
    lastLines.add(text);
    if (lastLines.size() > LAST_LINES) {
      lastLines.remove();
    }
  }

  private synchronized String lastOutput() {
    return lastLines.stream().map(line -> "\n    " + line).collect(Collectors.joining());
  }

  /** Not {@code readLine}, which would hold a line of any length. */
  private static void read(InputStream stream, Consumer<String> lines) {
    StringBuilder line = new StringBuilder();
    try (Reader reader = new BufferedReader(new InputStreamReader(stream, UTF_8))) {
      for (int next; (next = reader.read()) >= 0; ) {
        boolean ends = next == '\n' || next == '\r';
        if (!ends) {
          line.append((char) next);
          ends = line.length() >= MAX_LINE_CHARS && !Character.isHighSurrogate((char) next);
        }
        if (ends && !line.isEmpty()) {
          lines.accept(line.toString());
          line.setLength(0);
        }
      }
    } catch (IOException closed) {
      // The process has exited.
    }
    if (!line.isEmpty()) {
      lines.accept(line.toString());
    }
  }
}
