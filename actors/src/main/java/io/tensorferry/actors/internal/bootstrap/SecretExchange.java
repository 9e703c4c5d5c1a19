package io.tensorferry.actors.internal.bootstrap;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.internal.security.Credentials;
import io.tensorferry.protocol.internal.BootstrapMessage;
import io.tensorferry.protocol.internal.BootstrapMessage.Challenge;
import io.tensorferry.protocol.internal.BootstrapMessage.Proof;
import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.security.MessageDigest;
import java.security.SecureRandom;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.concurrent.RejectedExecutionException;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The challenges and proofs by which two ends show that they hold the same secret. The dialler
 * proves it first, so a stranger who dials gets nothing to test guesses against. On the loop, but
 * for what reads files or starts up the JDK's cryptography.
 */
final class SecretExchange {

  /** What the two ends must send, if they share one particular secret. */
  @SuppressWarnings("ArrayRecordComponent")
  private record Proofs(byte[] dialler, byte[] listener) {}

  private interface Work {
    /** Returns what the loop does next. */
    Runnable run() throws IOException;
  }

  private final PeerLink link;
  private final Credentials credentials;
  private final Executor loop;
  private final Executor offLoop;
  private final byte[] nonce = new byte[Challenge.BYTES];
  private Consumer<BootstrapMessage> onNext = this::onOutOfTurn;

  private SecretExchange(PeerLink link, Credentials credentials, Executor loop, Executor offLoop) {
    this.link = link;
    this.credentials = credentials;
    this.loop = loop;
    this.offLoop = offLoop;
  }

  /** Null if there is no secret to prove. */
  static @Nullable SecretExchange of(
      PeerLink link, Credentials credentials, Executor loop, Executor offLoop) {
    return credentials.usesSecret() ? new SecretExchange(link, credentials, loop, offLoop) : null;
  }

  void start() {
    if (!link.dialler) {
      onNext = this::onDiallersFirst;
      return;
    }
    runOffLoop(
        () -> {
          new SecureRandom().nextBytes(nonce);
          return () -> {
            await(Challenge.class, this::onListenersChallenge);
            link.sendAtOnce(new Challenge(nonce));
          };
        });
  }

  void onMessage(BootstrapMessage message) {
    Consumer<BootstrapMessage> step = onNext;
    onNext = this::onOutOfTurn;
    step.accept(message);
  }

  private void onDiallersFirst(BootstrapMessage message) {
    if (!(message instanceof Challenge theirs)) {
      link.end(
          Kind.UNAUTHENTICATED,
          "the listener requires a shared secret and the dialler has none: give both the same");
      return;
    }
    runOffLoop(
        () -> {
          new SecureRandom().nextBytes(nonce);
          List<Proofs> accepted = proofs(theirs.nonce(), nonce);
          return () -> {
            await(Proof.class, proof -> onDiallersProof(proof, accepted));
            link.sendAtOnce(new Challenge(nonce));
          };
        });
  }

  private void onListenersChallenge(Challenge theirs) {
    runOffLoop(
        () -> {
          Proofs proofs = proofs(nonce, theirs.nonce()).get(0);
          return () -> {
            await(Proof.class, proof -> onListenersProof(proof, proofs));
            link.sendAtOnce(new Proof(proofs.dialler));
          };
        });
  }

  private void onDiallersProof(Proof proof, List<Proofs> accepted) {
    for (Proofs proofs : accepted) {
      if (MessageDigest.isEqual(proofs.dialler, proof.mac())) {
        link.sendAtOnce(new Proof(proofs.listener));
        link.onSecretProved();
        return;
      }
    }
    link.end(Kind.UNAUTHENTICATED, "the dialler's shared secret is wrong: give both ends the same");
  }

  private void onListenersProof(Proof proof, Proofs expected) {
    if (MessageDigest.isEqual(expected.listener, proof.mac())) {
      link.onSecretProved();
    } else {
      link.end(
          Kind.UNAUTHENTICATED,
          "the listener did not prove the shared secret: check the host and port");
    }
  }

  private void onOutOfTurn(BootstrapMessage message) {
    link.end(
        Kind.UNAUTHENTICATED,
        "the peer sent "
            + message.getClass().getSimpleName()
            + " out of turn, before it had proved the shared secret");
  }

  private <M extends BootstrapMessage> void await(Class<M> type, Consumer<M> step) {
    onNext =
        message -> {
          if (type.isInstance(message)) {
            step.accept(type.cast(message));
          } else {
            onOutOfTurn(message);
          }
        };
  }

  private List<Proofs> proofs(byte[] diallerNonce, byte[] listenerNonce) throws IOException {
    return credentials.readSecrets().stream()
        .map(
            secret ->
                new Proofs(
                    secret.proof(true, diallerNonce, listenerNonce),
                    secret.proof(false, diallerNonce, listenerNonce)))
        .toList();
  }

  private void runOffLoop(Work work) {
    try {
      offLoop.execute(
          () -> {
            Runnable next = attempt(work);
            loop.execute(
                () -> {
                  if (!link.isOver()) {
                    next.run();
                  }
                });
          });
    } catch (RejectedExecutionException | OutOfMemoryError noThread) {
      link.end(Kind.LOCAL_FAILURE, "no thread is left to read the shared secret");
    }
  }

  private Runnable attempt(Work work) {
    try {
      return work.run();
    } catch (IOException | RuntimeException e) {
      return () -> link.end(Kind.LOCAL_FAILURE, Text.reason(String.valueOf(e.getMessage())));
    }
  }
}
