package io.tensorferry.cli.files;

import akka.actor.Cancellable;
import akka.actor.typed.ActorRef;
import akka.actor.typed.DispatcherSelector;
import akka.actor.typed.javadsl.Behaviors;
import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Doctor;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Listener;
import io.tensorferry.cli.support.CommandRuntime;
import io.tensorferry.cli.support.Failure;
import io.tensorferry.cli.support.PrintableTrace;
import io.tensorferry.cli.support.Terminal;
import java.io.IOException;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.slf4j.LoggerFactory;

/** A listener that gives each sender a {@link Receiver}. One that fails costs only itself. */
public final class FileServer {
  private static final int MAX_SENDERS = 64;

  /** Bounds what the senders together, or one huge message, can make this process hold. */
  public static final Config DEFAULTS =
      ConfigFactory.parseString(
          """
          tensorferry.channel.budget = 8MiB
          tensorferry.shared-budget = 128MiB
          tensorferry.max-native-memory = 2GiB
          """);

  private final CommandRuntime runtime;
  private final OutputDirectory output;
  private final boolean once;
  private final Duration sweepInterval;
  private final CompletableFuture<Boolean> ended = new CompletableFuture<>();

  // Guarded by this. A peer counts as a sender once it has announced a file, in no dry run.
  private int peers;
  private int senders;
  private boolean anyFinished;
  private boolean anyFailed;

  public FileServer(CommandRuntime runtime, OutputDirectory output, boolean once) {
    this(runtime, output, once, Duration.ofHours(1));
  }

  FileServer(CommandRuntime runtime, OutputDirectory output, boolean once, Duration sweepInterval) {
    this.sweepInterval = sweepInterval;
    this.runtime = runtime;
    this.output = output;
    this.once = once;
  }

  /** Starts to serve, until the runtime closes. Returns the bound address. */
  public Endpoint listen(Endpoint endpoint, ChannelSettings settings) {
    ActorRef<ConnectionRequest> gatekeeper =
        runtime.spawn(
            Behaviors.receiveMessage(
                request -> {
                  admit(request);
                  return Behaviors.same();
                }));
    Listener listener =
        runtime
            .ferry()
            .listenForRequests(endpoint, gatekeeper, settings)
            .toCompletableFuture()
            .join();
    Cancellable sweeps =
        runtime
            .system()
            .scheduler()
            .scheduleWithFixedDelay(
                sweepInterval,
                sweepInterval,
                this::sweep,
                runtime.system().dispatchers().lookup(DispatcherSelector.blocking()));
    var unused =
        listener
            .whenClosed()
            .thenRun(
                () -> {
                  sweeps.cancel();
                  ended.completeExceptionally(new Failure("the listener has stopped"));
                });
    return listener.endpoint();
  }

  /** Waits for ever, or with {@code once} until senders have come and gone: true if none failed. */
  public boolean awaitEnd() {
    return ended.join();
  }

  private void sweep() {
    try {
      output.sweepTransfers();
    } catch (IOException e) {
      Terminal.error("cannot clear up unfinished transfers: " + Failure.describe(e));
    }
  }

  private synchronized void admit(ConnectionRequest request) {
    try {
      if (Doctor.answer(request)) {
        return;
      }
      String version = FileProtocol.versionFor(request.peer());
      if (version == null) {
        request.reject(
            "this port takes only files from `tensorferry send`, in version "
                + FileProtocol.FIRST_VERSION
                + " or "
                + FileProtocol.VERSION
                + " of their protocol");
      } else if (output.deletes() && version.equals(FileProtocol.FIRST_VERSION)) {
        request.reject("the receiver has --delete, which this sender is too old for: upgrade it");
      } else if (once && anyFinished) {
        request.reject("the receiver was started with --once, and has had its sender");
      } else if (peers >= MAX_SENDERS) {
        request.reject("the receiver has " + MAX_SENDERS + " senders already: try again later");
      } else {
        ProtocolChannel peer = new ProtocolChannel(runtime, "sender", request::accept);
        Thread thread = new Thread(() -> serve(peer, version), "receiver");
        thread.setDaemon(true);
        thread.start();
        peers++;
      }
    } catch (IllegalStateException expired) {
      // The request passed its deadline while it waited for us, and has been rejected.
    }
  }

  private void serve(ProtocolChannel peer, String version) {
    boolean isSender = false;
    boolean succeeded = false;
    try {
      Receiver receiver = new Receiver(peer, output, version);
      Map<String, String> first = receiver.awaitFirstOffer();
      isSender = !receiver.isDryRun(first);
      if (isSender) {
        senderCame();
      }
      receiver.receiveAll(first);
      succeeded = true;
    } catch (RuntimeException | InterruptedException | Error e) {
      Terminal.error(Failure.describe(e));
      LoggerFactory.getLogger(FileServer.class).info("A sender failed", PrintableTrace.of(e));
      peer.reportError(Failure.describe(e));
    } finally {
      peer.close();
      peerLeft(isSender, succeeded);
    }
  }

  private synchronized void senderCame() {
    senders++;
  }

  private synchronized void peerLeft(boolean wasSender, boolean succeeded) {
    peers--;
    if (wasSender) {
      senders--;
      anyFinished = true;
      anyFailed |= !succeeded;
      if (once && senders == 0) {
        ended.complete(!anyFailed);
      }
    }
  }
}
