package io.tensorferry.services.internal.client;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;

import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.Asker;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.RequestFailedException.Kind;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.services.internal.client.Replica.Standing;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeoutException;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A client's replicas and connections, and the choice among them. Safe on any thread.
 *
 * <p>Each connection is a plain channel that is never used again once it ends, so nothing is held
 * back for a resume. No call has a timer but its ask's: one look at all of them runs while any is
 * open.
 */
public final class Router {
  private static final Logger LOG =
      LoggerFactory.getLogger("io.tensorferry.services.ServiceClient");
  private static final Duration LOOK_INTERVAL = Duration.ofMillis(20);

  /** Nothing that is still wanted is left to deliver when a connection is closed. */
  private static final Duration CLOSE_DEADLINE = Duration.ofSeconds(1);

  private static final int MAX_WAITING = 65_536;

  /** Timeouts in a row that show silence, for calls too short to be seen waiting. */
  private static final int SILENT_TIMEOUTS = 3;

  /** So many replies earn one retry of a call that a live replica has refused or failed. */
  private static final int RETRY_COST = 10;

  private static final int MAX_RETRY_CREDIT = 10 * RETRY_COST;

  public final ClientCounts counts = new ClientCounts();
  public final CompletableFuture<Void> ready = new CompletableFuture<>();

  /** Completes when it is closed and has no channel left. */
  public final CompletableFuture<Void> ended = new CompletableFuture<>();

  final Asker asker;

  private final ActorSystem<?> system;
  private final ChannelSettings settings;
  private final Map<String, Pace> paces = new ConcurrentHashMap<>();
  private final List<Replica> replicas = new ArrayList<>();
  private final Map<ActorRef<Channel.Command>, Connection> connections = new HashMap<>();
  private List<Call> waiting = new ArrayList<>();
  private @Nullable String listProblem;
  private int nextReplica;
  private int openAttempts;
  private @Nullable CompletableFuture<Void> idle;
  private int retryCredit = MAX_RETRY_CREDIT;
  private boolean looking;
  private long lastLookNs;
  private boolean skippedLook;
  private boolean closed;

  /** {@code handler} passes its events to this object. */
  public Router(ActorSystem<?> system, ActorRef<Channel.Event> handler, ChannelSettings settings) {
    this.system = system;
    this.settings = settings;
    asker = Asker.create(system, handler);
  }

  public Pace paceOf(String method) {
    return paces.computeIfAbsent(method, name -> new Pace());
  }

  public synchronized void setReplicas(Set<Endpoint> endpoints) {
    listProblem = null;
    Set<Endpoint> added = new LinkedHashSet<>(closed ? Set.of() : endpoints);
    for (Replica replica : List.copyOf(replicas)) {
      if (!added.remove(replica.endpoint)) {
        replicas.remove(replica);
        retire(replica);
      }
    }
    for (Endpoint endpoint : added) {
      Replica replica = new Replica(endpoint);
      replicas.add(replica);
      dial(replica);
    }
  }

  /** The list could not be read, and stays as it is. */
  public synchronized void onListProblem(String problem) {
    if (listProblem == null) {
      LOG.warn("A service's replicas could not be listed, so the last list stands: {}", problem);
    }
    listProblem = problem;
  }

  public void onEstablished(ActorRef<Channel.Command> channel) {
    synchronized (this) {
      Connection connection = connections.get(channel);
      if (connection == null || connection.isRetired()) {
        return;
      }
      connection.established = true;
      connection.replica.problem = null;
    }
    wakeCalls();
    ready.complete(null);
  }

  public synchronized void onDraining(ActorRef<Channel.Command> channel) {
    Connection connection = connections.get(channel);
    if (connection != null && !connection.isRetired()) {
      connection.replica.problem = connection.replica.endpoint + " is draining";
      replace(connection);
    }
  }

  public void onClosed(ActorRef<Channel.Command> channel, CloseReason reason) {
    boolean systemIsEnding = false;
    synchronized (this) {
      Connection connection = connections.remove(channel);
      if (connection != null && !connection.isRetired()) {
        // Only a retired one is closed from here.
        systemIsEnding = reason.kind() == CloseReason.Kind.CLOSED;
        closed |= systemIsEnding;
        if (connection.replica.problem == null && reason.isFailure()) {
          LOG.warn("A replica gets no calls until it can be reached: {}", reason.message());
        }
        connection.replica.problem = reason.message();
        replace(connection);
      }
    }
    if (systemIsEnding) {
      close();
    }
    endIfDone();
  }

  /** Fails the calls that wait for a replica. Those that have one go on, and are not retried. */
  public void close() {
    synchronized (this) {
      closed = true;
      setReplicas(Set.of());
    }
    ready.completeExceptionally(closedFailure());
    wakeCalls();
    endIfDone();
  }

  /** The replicas that are connected and not set aside. */
  public synchronized List<Endpoint> available() {
    long nowNs = System.nanoTime();
    return replicas.stream()
        .filter(replica -> replica.isConnected() && replica.standing(nowNs) != Standing.ASIDE)
        .map(replica -> replica.endpoint)
        .toList();
  }

  public synchronized int replicaCount() {
    return replicas.size();
  }

  public synchronized int openAttempts() {
    return openAttempts;
  }

  /** Completes, under this router's lock, when next no request awaits a reply. */
  public synchronized CompletableFuture<Void> whenIdle() {
    if (openAttempts == 0) {
      return CompletableFuture.completedFuture(null);
    }
    idle = idle == null ? new CompletableFuture<>() : idle;
    return idle;
  }

  public synchronized int waitingCalls() {
    return waiting.size();
  }

  /** Takes the best untried replica with the fewest open calls. Equals take turns. */
  synchronized @Nullable Attempt begin(
      Call call, List<Connection> tried, Standing worst, long nowNs) {
    Replica best = null;
    Standing bestStanding = worst;
    int first = nextReplica;
    for (int i = 0; i < replicas.size(); i++) {
      int index = (first + i) % replicas.size();
      Replica replica = replicas.get(index);
      if (replica.isConnected() && !tried.contains(replica.connection)) {
        Standing standing = replica.standing(nowNs);
        int order = standing.compareTo(bestStanding);
        if (order < 0 || (order == 0 && (best == null || replica.openCalls < best.openCalls))) {
          best = replica;
          bestStanding = standing;
          nextReplica = index + 1;
        }
      }
    }
    if (best == null) {
      return null;
    }
    Attempt attempt = new Attempt(call, requireNonNull(best.connection), nowNs);
    attempt.connection.attempts.add(attempt);
    best.openCalls++;
    openAttempts++;
    keepLooking(nowNs);
    return attempt;
  }

  /** An attempt has had its reply, or else this failure. */
  synchronized void end(Attempt attempt, @Nullable Throwable failure, long nowNs) {
    Connection connection = attempt.connection;
    connection.attempts.remove(attempt);
    connection.replica.openCalls--;
    openAttempts--;
    if (openAttempts == 0 && idle != null) {
      idle.complete(null);
      idle = null;
    }
    if (failure == null) {
      attempt.call.pace.onReply(nowNs - attempt.startNs);
      retryCredit = Math.min(MAX_RETRY_CREDIT, retryCredit + 1);
      onAnswer(connection, null, nowNs);
    } else if (failure instanceof RequestFailedException failed) {
      if (failed.kind() == Kind.FAILED_BY_PEER) {
        onAnswer(connection, failed.code(), nowNs);
      } else if (failed.needsResume()) {
        // The channel's own queue was full. Calls have no order, so a gap in them is no harm.
        connection.replica.onFull(nowNs);
        connection.channel.tell(Channel.resume());
      }
    } else if (failure instanceof TimeoutException
        && attempt.startNs - connection.lastAnswerNs > 0
        && attempt.call.pace.isAmple(nowNs - attempt.startNs)) {
      connection.timeouts++;
    }
    closeIfUnused(connection);
  }

  /** Whether replies have earned another retry, which this then spends. */
  synchronized boolean takeRetry() {
    boolean earned = retryCredit >= RETRY_COST;
    retryCredit -= earned ? RETRY_COST : 0;
    return earned;
  }

  /** Keeps a call until it is worth waking, or says why not. */
  synchronized @Nullable RequestFailedException hold(Call call) {
    if (closed || !keepLooking(System.nanoTime())) {
      return closedFailure();
    }
    if (waiting.size() >= MAX_WAITING) {
      return RequestFailedException.of(
          Code.OVERLOADED, MAX_WAITING + " calls wait for a replica already: " + whyNoReplica());
    }
    waiting.add(call);
    return null;
  }

  synchronized String whyNoReplica() {
    if (replicas.isEmpty()) {
      return listProblem == null ? "the list of replicas is empty" : listProblem;
    }
    return replicas.stream()
        .limit(3)
        .map(each -> each.problem == null ? each.endpoint + " has yet to answer" : each.problem)
        .collect(joining("; "));
  }

  private void onAnswer(Connection connection, @Nullable Code code, long nowNs) {
    Replica replica = connection.replica;
    connection.lastAnswerNs = nowNs;
    connection.silent = false;
    connection.bypassed = false;
    connection.timeouts = 0;
    if (code == null || code == Code.INVALID) {
      connection.proven = true;
      replica.onGoodAnswer();
    } else if (code == Code.OVERLOADED || code == Code.DEADLINE) {
      replica.onFull(nowNs);
    } else if (!connection.isRetired() && replica.onFailure(nowNs)) {
      onSetAside(replica, "its calls keep failing");
    }
  }

  private void onSetAside(Replica replica, String why) {
    counts.setAside.increment();
    LOG.info("The replica {} is set aside, since {}", replica.endpoint, why);
  }

  private void dial(Replica replica) {
    if (closed || replica.connection != null || !replicas.contains(replica)) {
      return;
    }
    try {
      var channel = Tensorferry.get(system).connect(replica.endpoint, asker.handler(), settings);
      replica.connection = new Connection(replica, channel);
      connections.put(channel, replica.connection);
    } catch (IllegalStateException terminating) {
      replica.problem = "the actor system has terminated";
    }
  }

  private synchronized void redial(Replica replica) {
    dial(replica);
  }

  private void replace(Connection connection) {
    Replica replica = connection.replica;
    retire(replica);
    schedule(Duration.ofNanos(replica.nextRedialNs()), () -> redial(replica));
    if (connection.proven && replicas.stream().noneMatch(Replica::isConnected)) {
      // Calls wait from now on, and one of the others may be back already.
      replicas.stream().filter(other -> other != replica).forEach(this::dial);
    }
  }

  private void retire(Replica replica) {
    Connection connection = replica.connection;
    replica.connection = null;
    if (connection != null) {
      closeIfUnused(connection);
    }
  }

  private void closeIfUnused(Connection connection) {
    if (connection.isRetired() && connection.attempts.isEmpty()) {
      connection.channel.tell(Channel.close(CLOSE_DEADLINE));
    }
  }

  private void endIfDone() {
    synchronized (this) {
      if (!closed || !connections.isEmpty()) {
        return;
      }
    }
    ended.complete(null);
  }

  private boolean keepLooking(long nowNs) {
    if (!looking) {
      lastLookNs = nowNs;
      looking = schedule(LOOK_INTERVAL, this::look);
    }
    return looking;
  }

  private void look() {
    long nowNs = System.nanoTime();
    List<Call> stuck = new ArrayList<>();
    synchronized (this) {
      // After a pause of this process, answers that have come meanwhile get their turn first.
      skippedLook = !skippedLook && nowNs - lastLookNs > 3 * LOOK_INTERVAL.toNanos();
      if (!skippedLook) {
        List.copyOf(connections.values()).forEach(each -> lookAt(each, stuck, nowNs));
      }
      looking = false;
      if (openAttempts > 0) {
        keepLooking(nowNs);
      }
    }
    stuck.forEach(call -> call.onStuck(nowNs));
    wakeCalls();
  }

  private void lookAt(Connection connection, List<Call> stuck, long nowNs) {
    Replica replica = connection.replica;
    if (!connection.silent && isSilent(connection, nowNs)) {
      connection.silent = true;
      if (replica.setAside(nowNs)) {
        onSetAside(replica, "it has stopped answering");
      }
    }
    if (!connection.silent || available().isEmpty()) {
      return;
    }
    // Once for all its calls. An overloaded replica can look silent too, and again and again.
    connection.bypassed = connection.bypassed || takeRetry();
    if (!connection.bypassed) {
      return;
    }
    for (Attempt attempt : connection.attempts) {
      attempt.stuck = true;
      stuck.add(attempt.call);
    }
    // A new handshake shows when it runs again, and unlike a trial that costs no call.
    if (!connection.isRetired()) {
      replica.problem = replica.endpoint + " has stopped answering";
      replace(connection);
    }
  }

  private static boolean isSilent(Connection connection, long nowNs) {
    if (connection.timeouts >= SILENT_TIMEOUTS || connection.attempts.isEmpty()) {
      return connection.timeouts >= SILENT_TIMEOUTS;
    }
    // The oldest decides, since the others may only wait behind it.
    Attempt oldest = connection.attempts.iterator().next();
    long silentNs = Math.min(nowNs - connection.lastAnswerNs, nowNs - oldest.startNs);
    return silentNs >= oldest.call.pace.patienceNs(oldest.call.timeoutNs);
  }

  private void wakeCalls() {
    List<Call> woken;
    synchronized (this) {
      woken = waiting;
      waiting = new ArrayList<>();
    }
    woken.forEach(call -> call.wake(System.nanoTime()));
  }

  private boolean schedule(Duration delay, Runnable task) {
    try {
      system.scheduler().scheduleOnce(delay, task, system.executionContext());
      return true;
    } catch (IllegalStateException terminated) {
      return false;
    }
  }

  private static RequestFailedException closedFailure() {
    return RequestFailedException.of(Code.UNAVAILABLE, "the client or its actor system is closed");
  }
}
