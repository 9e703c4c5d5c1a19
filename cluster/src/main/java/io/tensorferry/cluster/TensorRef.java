package io.tensorferry.cluster;

import akka.actor.Address;
import com.fasterxml.jackson.annotation.JsonCreator;
import com.fasterxml.jackson.annotation.JsonValue;
import io.tensorferry.cluster.internal.members.Fields;
import io.tensorferry.protocol.internal.Text;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Names a message that a member holds under a {@link TensorLease}. It holds no memory, and goes in
 * any actor message: Akka has a serializer for it, and Jackson binds it as a string. Whoever has it
 * can {@linkplain TensorCluster#fetch fetch} the tensors, and nobody can guess it. Immutable, and
 * safe on any thread.
 */
public final class TensorRef {
  private static final String SCHEME = "tensorref:";
  private static final Pattern FORM =
      Pattern.compile(SCHEME + "([a-z.]{1,16}://[!-~&&[^/]]{1,1024})/([0-9a-f]{32})");

  private final Address owner;
  final String id;

  TensorRef(Address owner, String id) {
    this.owner = owner;
    this.id = id;
  }

  /**
   * Reads what {@link #toString} wrote.
   *
   * @throws IllegalArgumentException for any other text
   */
  @JsonCreator
  public static TensorRef parse(String text) {
    Matcher parts = FORM.matcher(text);
    if (!parts.matches()) {
      throw new IllegalArgumentException(
          Text.quote(text) + " is not a TensorRef: pass on the whole of its toString()");
    }
    return new TensorRef(Fields.parseAddress(parts.group(1)), parts.group(2));
  }

  /** The member that holds the tensors. */
  public Address owner() {
    return owner;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof TensorRef ref && id.equals(ref.id) && owner.equals(ref.owner);
  }

  @Override
  public int hashCode() {
    return id.hashCode();
  }

  /** The form that {@link #parse} reads, which gives access to the tensors as this object does. */
  @JsonValue
  @Override
  public String toString() {
    return SCHEME + owner + "/" + id;
  }
}
