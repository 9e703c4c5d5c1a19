package io.tensorferry.actors;

import static io.tensorferry.actors.internal.host.Findings.object;

import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.actors.internal.bootstrap.PeerDetails;
import io.tensorferry.actors.internal.handshake.Negotiation;
import io.tensorferry.actors.internal.host.Findings;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The doctor's handshakes with a listener: first one as any channel would make it, and then one on
 * each provider that this did not come to.
 */
final class PeerCheck {
  /** The key in the hello's metadata by which a listener knows a doctor. */
  static final String MARK = "tensorferry.doctor";

  /** Each state has its own deadline, so this is only for a channel that a driver holds up. */
  private static final int HANDSHAKE_TIMEOUTS = 16;

  private static final Duration LEAST_PATIENCE = Duration.ofSeconds(30);

  private final ActorSystem<?> system;
  private final Endpoint endpoint;
  private final ChannelSettings settings;

  /** {@code info} has pairs if the channel was established. */
  private record Visit(@Nullable ChannelInfo info, Kind kind, String cause) {
    Trial trial(String provider) {
      if (info != null && !info.pairs().isEmpty() && info.provider().equals(provider)) {
        return new Trial(provider, null, info.pairs());
      }
      return Trial.failed(provider, info, cause);
    }

    boolean hasBegunProviders() {
      return info != null && !info.provider().isEmpty();
    }

    boolean cameTo(String provider) {
      return info != null
          && (info.provider().equals(provider) || info.skippedProviders().containsKey(provider));
    }

    @Nullable String chosen() {
      return info == null || info.pairs().isEmpty() ? null : info.provider();
    }
  }

  PeerCheck(ActorSystem<?> system, Endpoint endpoint, ChannelSettings settings) {
    this.system = system;
    this.endpoint = endpoint;
    Map<String, String> metadata = new LinkedHashMap<>(settings.metadata());
    metadata.put(MARK, "1");
    // With no buffer ever posted, a service that sends to whoever connects loses no message.
    this.settings = settings.withMetadata(metadata).withReceiveMode(ReceiveMode.POSTED);
  }

  Findings.Report finish(Findings findings) throws InterruptedException {
    Visit first = visit(settings);
    String chosen = first.chosen();
    Peer peer =
        first.info == null
            ? new Peer(new PeerDetails(endpoint, "", Map.of(), null, false))
            : first.info.peer();
    findings.fact(
        "peer",
        object(
            "endpoint", endpoint.toString(),
            "name", peer.name().isEmpty() ? null : peer.name(),
            "authenticated", peer.isAuthenticated(),
            "identity", peer.identity().orElse(null),
            "provider", chosen));
    findings.line(
        "Handshakes with "
            + peer
            + peer.identity()
                .map(name -> ", proved to be " + name)
                .orElse(peer.isAuthenticated() ? ", authenticated" : ""));
    List<Trial> trials = new ArrayList<>();
    // With none begun, such as at a closed port, there is nothing to say of each.
    if (first.hasBegunProviders()) {
      for (String provider : settings.values.providers) {
        trials.add(first.cameTo(provider) ? first.trial(provider) : tryAlone(provider));
      }
    }
    Trial.report(trials, findings);
    if (chosen != null) {
      return findings.finish(true, "A channel to " + endpoint + " would use " + chosen + ".");
    }
    findings.problem("peer-failed", endpoint.toString(), first.cause, remedy(first.kind));
    boolean anyWorks = trials.stream().anyMatch(Trial::works);
    return findings.finish(
        anyWorks,
        anyWorks
            ? "A channel to " + endpoint + " must name a provider that works."
            : "No channel can be opened to " + endpoint + ".");
  }

  private Trial tryAlone(String provider) throws InterruptedException {
    if (settings.credentials.usesTls() && !settings.credentials.allowsUnderTls(provider)) {
      return Trial.failed(provider, Negotiation.UNENCRYPTED);
    }
    Visit visit = visit(settings.withProvider(provider));
    return visit.kind == Kind.INCOMPATIBLE && !visit.hasBegunProviders()
        ? Trial.failed(provider, Negotiation.NOT_ALLOWED_BY_PEER)
        : visit.trial(provider);
  }

  private Visit visit(ChannelSettings with) throws InterruptedException {
    try (TrialEnd end = TrialEnd.handshakeOnly(system)) {
      Tensorferry.get(system).connect(endpoint, end.handler(), with);
      CloseReason reason =
          end.awaitEnd(
              with.values.handshakeTimeout.multipliedBy(HANDSHAKE_TIMEOUTS).plus(LEAST_PATIENCE));
      return reason == null
          ? new Visit(end.info(), Kind.TIMED_OUT, "the handshake did not end")
          : new Visit(end.info(), reason.kind(), reason.cause());
    }
  }

  private static String remedy(Kind kind) {
    return switch (kind) {
      case UNREACHABLE ->
          "check the port and any firewall, that the name resolves promptly, and that the listener is not bound to loopback alone";
      case UNAUTHENTICATED ->
          "give the doctor the secret or the TLS files that a real peer would use";
      case REJECTED ->
          "the listener's owner chooses its peers: have it pass each ConnectionRequest to Doctor.answer";
      case INCOMPATIBLE ->
          "run `tensorferry doctor` at both ends, and allow a provider that works at both";
      case TIMED_OUT, PEER_LOST, PROTOCOL_ERROR ->
          "check that a Tensorferry listener has that port, that both ends or neither use TLS, and the listener's log";
      default -> "do as it says, and run `tensorferry doctor` on this host";
    };
  }
}
