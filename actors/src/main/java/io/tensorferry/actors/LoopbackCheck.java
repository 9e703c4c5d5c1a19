package io.tensorferry.actors;

import akka.actor.typed.ActorSystem;
import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.internal.host.Findings;
import io.tensorferry.actors.internal.host.HostCheck;
import io.tensorferry.actors.internal.host.HostFiles;
import io.tensorferry.tensors.TensorMessage;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.UUID;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;

/** The doctor's transfer on each provider, through a real channel to this very process. */
final class LoopbackCheck {
  private static final int BYTES = 2 << 20;
  private static final String TENSOR = "doctor";

  /** For all steps of one provider together. */
  private static final Duration PATIENCE = Duration.ofSeconds(90);

  // Both ends are ours, so a slow host may take its time, and no certificate is for this address.
  private static final Config OVERRIDES =
      ConfigFactory.parseString(
          """
          handshake-timeout = 30s, probe-timeout = 10s, peer-timeout = 30s, receive-mode = pool
          second-secret-file = "", tls-peer-names = [], receive-device = host
          max-message-size = 1GiB, max-descriptor-size = 1KiB, max-name-length = 64
          max-tensors = 1, max-rank = 1
          """);

  private final ActorSystem<?> system;
  private final Tensorferry ferry;
  private final byte[] bytes = new byte[BYTES];

  LoopbackCheck(ActorSystem<?> system) {
    this.system = system;
    ferry = Tensorferry.get(system);
    new Random().nextBytes(bytes);
  }

  /** Tries each provider of the settings, and returns those that work. */
  List<String> report(
      ChannelSettings settings, boolean hasRdmaPort, HostFiles files, Findings findings)
      throws InterruptedException {
    ChannelSettings own =
        settings.withOverrides(OVERRIDES).withoutTls().withSecret(UUID.randomUUID().toString());
    List<Trial> trials = new ArrayList<>();
    for (String provider : settings.values.providers) {
      Trial trial = attempt(provider, own.withProvider(provider));
      trials.add(trial);
      // Why there is no usable port has been said already.
      if (trial.failure() != null && !(provider.equals("ibverbs") && !hasRdmaPort)) {
        findings.problem("provider-failed", provider, trial.failure(), remedy(provider, files));
      }
    }
    findings.line("Loop-back transfers of " + Findings.size(BYTES));
    Trial.report(trials, findings);
    return trials.stream().filter(Trial::works).map(Trial::provider).toList();
  }

  private Trial attempt(String provider, ChannelSettings settings) throws InterruptedException {
    AtomicBoolean intact = new AtomicBoolean();
    try (TensorMessage message = TensorMessage.of(TENSOR, ferry.pool().copyOf(bytes, BYTES));
        TrialEnd receiver = new TrialEnd(system, event -> check(event, intact));
        Sending sending = new Sending(message);
        Listener listener =
            ferry
                .listen(Endpoint.parse(":0"), receiver.handler(), settings)
                .toCompletableFuture()
                .get(PATIENCE.toSeconds(), TimeUnit.SECONDS)) {
      ferry.connect(listener.endpoint(), sending.end.handler(), settings);
      CloseReason reason = sending.end.awaitEnd(PATIENCE);
      ChannelInfo info = sending.end.info();
      if (reason == null || info == null) {
        return Trial.failed(provider, "it did not finish in " + PATIENCE.toSeconds() + " s");
      } else if (reason.isFailure()) {
        return Trial.failed(provider, info, reason.cause());
      } else if (!sending.refusal.isEmpty()) {
        return Trial.failed(provider, "the tensor was not delivered: " + sending.refusal);
      }
      receiver.awaitEnd(PATIENCE);
      return intact.get()
          ? new Trial(provider, null, info.pairs())
          : Trial.failed(provider, "the tensor did not arrive as it was sent");
    } catch (ExecutionException e) {
      return Trial.failed(
          provider, String.valueOf((e.getCause() == null ? e : e.getCause()).getMessage()));
    } catch (TimeoutException e) {
      return Trial.failed(provider, "no loopback port could be bound in time");
    } catch (IllegalStateException e) {
      return Trial.failed(provider, String.valueOf(e.getMessage()));
    }
  }

  private void check(Channel.Event event, AtomicBoolean intact) {
    if (event instanceof Channel.Received received) {
      intact.set(received.message().tensor(TENSOR).bytes().equals(ByteBuffer.wrap(bytes)));
    }
  }

  private static String remedy(String provider, HostFiles files) {
    if (provider.equals("shm") && HostCheck.filtersSystemCalls(files)) {
      return "allow memfd_create and Unix sockets in the seccomp profile; until then, channels on this host use another provider";
    }
    return switch (provider) {
      case "shm" -> "do as it says; until then, channels on this host use another provider";
      case "ibverbs" ->
          "do as it says, and see whether `ibv_rc_pingpong` works on the same ports and GIDs";
      default ->
          "do as it says, and check that the loopback interface is up and no firewall covers it";
    };
  }

  /** Closes only after the answer, so that the matrix also shows pairs that fail under load. */
  private final class Sending implements AutoCloseable {
    final TrialEnd end;
    volatile String refusal = "";

    private final TensorMessage message;

    Sending(TensorMessage message) {
      this.message = message;
      end = new TrialEnd(system, this::onEvent);
    }

    private void onEvent(Channel.Event event) {
      if (event instanceof Channel.Established) {
        event
            .channel()
            .tell(Channel.send(message).answerTo(end.handler(), TENSOR).confirmDelivery());
      } else if (event instanceof Channel.Answer answer) {
        refusal = answer.succeeded() ? "" : answer.reason();
        event.channel().tell(Channel.close());
      }
    }

    @Override
    public void close() {
      end.close();
    }
  }
}
