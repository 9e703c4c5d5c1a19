package io.tensorferry.cluster;

import static java.nio.charset.StandardCharsets.UTF_8;

import akka.serialization.SerializerWithStringManifest;
import io.tensorferry.cluster.internal.members.Fields;
import io.tensorferry.cluster.internal.members.Signal;
import io.tensorferry.protocol.internal.Text;
import java.io.NotSerializableException;

/** Writes what crosses Artery as text. {@code reference.conf} binds it. */
final class ClusterSerializer extends SerializerWithStringManifest {
  private static final int IDENTIFIER = 0x54465259; // "TFRY"
  private static final String REF = "REF";

  @Override
  public int identifier() {
    return IDENTIFIER;
  }

  @Override
  public String manifest(Object message) {
    return message instanceof Signal signal ? signal.type().name() : REF;
  }

  @Override
  public byte[] toBinary(Object message) {
    String text =
        message instanceof Signal signal
            ? signal.from() + " " + signal.name() + " " + signal.detail()
            : message.toString();
    return text.getBytes(UTF_8);
  }

  /** Artery logs and drops a message that fails with this exception, and keeps the connection. */
  @Override
  public Object fromBinary(byte[] bytes, String manifest) throws NotSerializableException {
    String text = new String(bytes, UTF_8);
    try {
      if (manifest.equals(REF)) {
        return TensorRef.parse(text);
      }
      String[] parts = text.split(" ", 3);
      return new Signal(
          Signal.Type.valueOf(manifest), Fields.parseAddress(parts[0]), parts[1], parts[2]);
    } catch (IllegalArgumentException | IndexOutOfBoundsException e) {
      throw new NotSerializableException(
          "a Tensorferry message " + Text.quote(manifest) + " is damaged, or of a later release");
    }
  }
}
