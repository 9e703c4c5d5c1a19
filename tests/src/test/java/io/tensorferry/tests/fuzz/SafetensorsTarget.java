package io.tensorferry.tests.fuzz;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.tensorferry.tensors.Safetensors;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;

/**
 * Safetensors files. An input that starts with a brace gets its length put in front, as the
 * distance to its first zero byte, or few mutations would get past that. Any other is the file
 * itself.
 */
final class SafetensorsTarget extends FileTarget {
  private static final String SAMPLE =
      """
      {"__metadata__":{"k":"\\u00e9"},"b":{"dtype":"U8","shape":[3],"data_offsets":[8,11]},
      "a":{"dtype":"F16","shape":[2,2],"data_offsets":[0,8],"x":[1.5,{"y":null}]},
      "c":{"dtype":"F4","shape":[0,9],"data_offsets":[11,11]}} \0abcdefghij""";

  SafetensorsTarget() throws IOException {
    super(".safetensors");
  }

  @Override
  public List<byte[]> seeds() {
    return List.of(SAMPLE.getBytes(UTF_8), toFile(SAMPLE.getBytes(UTF_8)), "{}".getBytes(UTF_8));
  }

  @Override
  public boolean accepts(byte[] input) throws IOException {
    byte[] bytes = toFile(input);
    write(bytes);
    try (TensorMessage message = Safetensors.read(path, pool)) {
      long at = Long.BYTES + ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).getLong();
      for (Tensor tensor : message.tensors().values()) {
        int size = DescriptorTarget.exactBits(tensor.spec()).shiftRight(3).intValueExact();
        Fuzzing.require(
            tensor.bytes(0, size).equals(ByteBuffer.wrap(bytes, (int) at, size)),
            "a tensor has the file's bytes");
        at += size;
      }
      Fuzzing.require(at == bytes.length, "the tensors fill the file");
      return true;
    } catch (IOException e) {
      return Fuzzing.refused(e);
    } finally {
      Fuzzing.require(pool.bytesInUse() == 0, "no tensor is left open");
    }
  }

  private static byte[] toFile(byte[] input) {
    if (input.length == 0 || input[0] != '{') {
      return input;
    }
    int headerBytes = 0;
    while (headerBytes < input.length && input[headerBytes] != 0) {
      headerBytes++;
    }
    return ByteBuffer.allocate(Long.BYTES + input.length)
        .order(ByteOrder.LITTLE_ENDIAN)
        .putLong(headerBytes)
        .put(input)
        .array();
  }
}
