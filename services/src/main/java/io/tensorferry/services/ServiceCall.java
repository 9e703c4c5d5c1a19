package io.tensorferry.services;

import static java.util.Objects.requireNonNull;

import akka.actor.NoSerializationVerificationNeeded;
import io.tensorferry.tensors.TensorMessage;

/**
 * A request, or a batch, for {@linkplain ServiceMethod#actor an actor} to answer, now or later and
 * from any thread. Only the first answer counts.
 */
public final class ServiceCall implements NoSerializationVerificationNeeded {
  private final Run run;
  private final TensorMessage request;

  ServiceCall(Run run, TensorMessage request) {
    this.run = run;
    this.request = request;
  }

  /** The server closes it when the call is answered, or when the actor stops. */
  public TensorMessage request() {
    return request;
  }

  /** Gives the reply away. */
  public void reply(TensorMessage reply) {
    run.end(requireNonNull(reply, "reply"), null);
  }

  /** Fails the call, as a handler that throws {@code cause} would. */
  public void fail(Throwable cause) {
    run.end(null, requireNonNull(cause, "cause"));
  }

  @Override
  public String toString() {
    return "ServiceCall(" + request + ")";
  }
}
