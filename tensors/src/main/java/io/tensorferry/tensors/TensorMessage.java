package io.tensorferry.tensors;

import static java.util.Objects.requireNonNull;

import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Descriptor;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.internal.format.TensorBytes;
import io.tensorferry.tensors.internal.payload.Extent;
import io.tensorferry.tensors.internal.payload.Payload;
import io.tensorferry.tensors.internal.pool.Handles;
import io.tensorferry.tensors.internal.pool.Labels;
import io.tensorferry.tensors.internal.pool.Storage;
import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import org.jspecify.annotations.Nullable;

/**
 * Named tensors, in order, and a little text metadata: what a channel carries as one unit.
 *
 * <p>A message owns its tensors and has one owner, who closes it or gives it to a channel. To keep
 * one tensor longer, {@linkplain Tensor#share share} it. Any thread may use a message.
 */
public final class TensorMessage implements AutoCloseable {
  private static final VarHandle CLOSED =
      Handles.field(MethodHandles.lookup(), "closed", boolean.class);

  final Descriptor descriptor;
  final Tensor[] tensors;

  /** Holds the budget of a received message that has no tensor to hold it. */
  private final @Nullable Storage anchor;

  private volatile boolean closed;

  TensorMessage(Descriptor descriptor, Tensor[] tensors, @Nullable Storage anchor) {
    this.descriptor = descriptor;
    this.tensors = tensors;
    this.anchor = anchor;
  }

  /** A message that takes over one tensor. */
  public static TensorMessage of(String name, Tensor tensor) {
    return create(new String[] {name}, new Tensor[] {tensor}, Map.of());
  }

  /** A message that takes over the tensors, in the map's order. */
  public static TensorMessage of(Map<String, Tensor> tensors) {
    Builder builder = builder();
    tensors.forEach(builder::add);
    return builder.build();
  }

  public static Builder builder() {
    return new Builder();
  }

  /**
   * The tensor of that name, which this message still owns.
   *
   * @throws NoSuchElementException if there is none
   */
  public Tensor tensor(String name) {
    checkOpen();
    int index = descriptor.indexOf(name);
    if (index < 0) {
      throw new NoSuchElementException(this + " has no tensor " + Text.quote(name));
    }
    return tensors[index];
  }

  /** A new map of the tensors, in order, which this message still owns. */
  public Map<String, Tensor> tensors() {
    checkOpen();
    Map<String, Tensor> byName = new LinkedHashMap<>();
    for (int i = 0; i < tensors.length; i++) {
      byName.put(descriptor.name(i), tensors[i]);
    }
    return Collections.unmodifiableMap(byName);
  }

  /** The metadata, in order. Still readable after the close. */
  public Map<String, String> metadata() {
    return descriptor.metadata();
  }

  /** The tensors' bytes together. Still readable after the close. */
  public long byteSize() {
    return descriptor.payloadBytes();
  }

  /**
   * Another message over the same memory, with handles and an owner of its own. A received message
   * counts against its channel's budget until both are closed.
   */
  public TensorMessage share() {
    Payload held = pin();
    Tensor[] shares = new Tensor[tensors.length];
    for (int i = 0; i < shares.length; i++) {
      shares[i] = new Tensor(tensors[i].spec, held.extent(i));
    }
    return new TensorMessage(
        descriptor, shares, anchor != null && anchor.tryRetain() ? anchor : null);
  }

  /**
   * Takes a received message out of its channel's byte budget, so that holding it for long does not
   * stop the sender. It must still be closed.
   */
  public TensorMessage keep() {
    checkOpen();
    for (Tensor tensor : tensors) {
      tensor.extent.storage().refund();
    }
    if (anchor != null) {
      anchor.refund();
    }
    return this;
  }

  /** {@linkplain Tensor#seal Seals} every tensor. */
  public TensorMessage seal() {
    checkOpen();
    for (Tensor tensor : tensors) {
      tensor.extent.storage().seal();
    }
    return this;
  }

  /**
   * Has a channel leave these tensors alone until the event is done: a send reads them, and a post
   * or an accepted offer writes them, only then. The pool does not reuse them before, either. This
   * holds for shares and slices made afterwards, and events add up. Call it on the thread that
   * passes the message on.
   */
  public TensorMessage after(DeviceEvent event) {
    checkOpen();
    for (Tensor tensor : tensors) {
      event.completion.hold(tensor.extent.storage());
      tensor.extent = tensor.extent.after(event.completion);
    }
    return this;
  }

  public boolean isOpen() {
    return !closed;
  }

  /** Closes every tensor. Closing again does nothing. */
  @Override
  public void close() {
    if (CLOSED.compareAndSet(this, false, true)) {
      for (Tensor tensor : tensors) {
        tensor.close();
      }
      if (anchor != null) {
        anchor.release();
      }
    }
  }

  @Override
  public String toString() {
    return "TensorMessage" + Labels.tensorsOf(descriptor);
  }

  /** A further reference to each tensor's storage, whatever then happens to this message. */
  Payload pin() {
    checkOpen();
    if (tensors.length == 1 && tensors[0].tryRetain()) {
      return new Payload(descriptor, tensors[0].extent.alone(), null);
    }
    Extent[] extents = new Extent[tensors.length];
    for (int i = 0; i < tensors.length; i++) {
      if (!tensors[i].tryRetain()) {
        for (int pinned = 0; pinned < i; pinned++) {
          extents[pinned].storage().release();
        }
        throw closedTensor(descriptor.name(i));
      }
      extents[i] = tensors[i].extent;
    }
    return new Payload(descriptor, extents, null);
  }

  /** Runs a file's writer, during which another thread's close frees no memory. */
  void whileHeld(Writer writer) throws IOException {
    Payload held = pin();
    try {
      writer.write(TensorBytes.of(held));
    } finally {
      held.release();
    }
  }

  interface Writer {
    void write(Map<String, TensorBytes> tensors) throws IOException;
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException(
          this + " is closed, or was given to a channel: lend a message to go on using it");
    }
  }

  private static IllegalStateException closedTensor(String name) {
    return new IllegalStateException(
        "tensor "
            + Text.quote(name)
            + " is closed, or was given to a channel: share() it first to keep a handle");
  }

  private static TensorMessage create(
      String[] names, Tensor[] tensors, Map<String, String> metadata) {
    TensorSpec[] specs = new TensorSpec[tensors.length];
    for (int i = 0; i < specs.length; i++) {
      if (!tensors[i].isOpen()) {
        throw closedTensor(names[i]);
      }
      specs[i] = tensors[i].spec;
    }
    return labelled(new Descriptor(names, specs, metadata), tensors);
  }

  /** A message whose names a leak of any of its tensors will show. */
  static TensorMessage labelled(Descriptor descriptor, Tensor[] tensors) {
    Object label = Labels.of(descriptor);
    for (Tensor tensor : tensors) {
      tensor.extent.storage().label(label);
    }
    return new TensorMessage(descriptor, tensors, null);
  }

  /**
   * Collects a message, on one thread. The tensors stay the caller's until {@link #build} returns.
   */
  public static final class Builder {
    private final List<String> names = new ArrayList<>();
    private final List<Tensor> tensors = new ArrayList<>();
    private final Map<String, String> metadata = new LinkedHashMap<>();

    private Builder() {}

    public Builder add(String name, Tensor tensor) {
      requireNonNull(tensor, "tensor");
      names.add(requireNonNull(name, "name"));
      tensors.add(tensor);
      return this;
    }

    public Builder metadata(String key, String value) {
      metadata.put(requireNonNull(key, "key"), requireNonNull(value, "value"));
      return this;
    }

    /**
     * Makes the message, which takes over the tensors.
     *
     * @throws IllegalArgumentException on a duplicate name, or past a limit of the protocol
     * @throws IllegalStateException if a tensor is closed
     */
    public TensorMessage build() {
      return create(
          names.toArray(new String[0]),
          tensors.toArray(new Tensor[0]),
          metadata.isEmpty()
              ? Map.of()
              : Collections.unmodifiableMap(new LinkedHashMap<>(metadata)));
    }
  }
}
