package io.tensorferry.cluster;

import akka.actor.Address;
import akka.actor.DeadLetterSuppression;
import akka.actor.NoSerializationVerificationNeeded;
import io.tensorferry.actors.internal.akka.HoldsMemory;
import io.tensorferry.cluster.internal.broadcast.BroadcastResult;
import io.tensorferry.tensors.TensorMessage;
import java.util.Collections;
import java.util.Map;
import java.util.Set;

/** What the two ends of a {@linkplain TensorCluster#broadcast broadcast} get. */
public final class Broadcast {
  private Broadcast() {}

  /**
   * A broadcast has arrived whole. Whoever takes this event owns the message and closes it, on any
   * thread. If the event becomes a dead letter or goes unhandled, the message is closed at once.
   */
  public static class Received
      implements AutoCloseable, NoSerializationVerificationNeeded, DeadLetterSuppression {
    private final String topic;
    private final Address source;
    private final TensorMessage message;

    private Received(String topic, Address source, TensorMessage message) {
      this.topic = topic;
      this.source = source;
      this.message = message;
    }

    static Received of(String topic, Address source, TensorMessage message) {
      return new Delivery(topic, source, message);
    }

    public String topic() {
      return topic;
    }

    public Address source() {
      return source;
    }

    /**
     * It is {@linkplain TensorMessage#seal sealed}, since other members may get or share the same
     * memory: to change a tensor, copy it. It counts against the topic's budget until it is closed
     * or {@linkplain TensorMessage#keep kept}.
     */
    public TensorMessage message() {
      return message;
    }

    /** Closes the message. */
    @Override
    public void close() {
      message.close();
    }

    @Override
    public String toString() {
      return "Received(" + topic + " from " + source + ": " + message + ")";
    }
  }

  /** Keeps the internal interface out of the public type. */
  private static final class Delivery extends Received implements HoldsMemory {
    Delivery(String topic, Address source, TensorMessage message) {
      super(topic, source, message);
    }
  }

  /** How a broadcast ended for each member. Immutable, and safe on any thread. */
  public static final class Report implements NoSerializationVerificationNeeded {
    private final BroadcastResult result;

    Report(BroadcastResult result) {
      this.result = result;
    }

    /** The members whose subscriber has the message in its mailbox. */
    public Set<Address> delivered() {
      return Collections.unmodifiableSet(result.delivered());
    }

    /**
     * The other members, each with one printable line on why. One that was lost, or had not
     * answered by the timeout, may have got the message all the same.
     */
    public Map<Address, String> failed() {
      return Collections.unmodifiableMap(result.failed());
    }

    /** Whether every member has the message. False if there was no member to send it to. */
    public boolean succeeded() {
      return failed().isEmpty() && !delivered().isEmpty();
    }

    /** The tensors' bytes that the source gave to the chain, repairs included. */
    public long bytesSent() {
      return result.bytesSent();
    }

    @Override
    public String toString() {
      return delivered().isEmpty() && failed().isEmpty()
          ? "Report(no member to deliver to)"
          : "Report(delivered to " + delivered().size() + ", failed: " + failed() + ")";
    }
  }
}
