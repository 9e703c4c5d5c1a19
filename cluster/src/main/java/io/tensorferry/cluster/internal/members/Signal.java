package io.tensorferry.cluster.internal.members;

import akka.actor.Address;
import akka.actor.DeadLetterSuppression;

/**
 * What two members' channel managers tell each other over Artery to open the channel of that name.
 * Any may be lost or come twice.
 */
public record Signal(Type type, Address from, String name, String detail)
    implements DeadLetterSuppression {
  public enum Type {
    /** From the member that dials: invite me. */
    CALL,
    /** From the member that listens. The detail is its token, a space and its endpoint. */
    INVITATION,
    /** The detail says why not yet. The caller goes on trying. */
    NOT_YET,
    /** The detail says why the channel cannot be opened. */
    FAILED
  }
}
