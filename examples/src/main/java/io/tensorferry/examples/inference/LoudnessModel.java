package io.tensorferry.examples.inference;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;

/**
 * Builds a small ONNX model with Silero VAD's inputs and outputs, which takes loudness for speech.
 * The numbers are the fields of onnx.proto.
 */
final class LoudnessModel {
  private static final int FLOAT = 1;
  private static final int INT64 = 7;

  private LoudnessModel() {}

  static byte[] build() {
    Proto graph =
        new Proto()
            .add(1, node("Mul", "squares", "input", "input"))
            .add(1, node("ReduceMean", "power", "squares").add(5, axis(1)))
            .add(1, node("Mul", "faded", "state", "fade"))
            .add(1, node("Add", "stateN", "faded", "power"))
            .add(1, node("ReduceMean", "levels", "stateN").add(5, axis(0)).add(5, dropAxis()))
            .add(1, node("ReduceMean", "level", "levels").add(5, axis(1)))
            .add(1, node("Mul", "scaled", "level", "gain"))
            .add(1, node("Tanh", "output", "scaled"))
            .add(2, "loudness")
            .add(5, scalar("fade", 0.5f))
            .add(5, scalar("gain", 100))
            .add(11, value("input", FLOAT, 1, Audio.FRAME_SAMPLES))
            .add(11, value("state", FLOAT, Detector.STATE.shape()))
            .add(11, value("sr", INT64))
            .add(12, value("output", FLOAT, Detector.PROBABILITY.shape()))
            .add(12, value("stateN", FLOAT, Detector.STATE.shape()));
    Proto operatorSet = new Proto().add(2, 15);
    return new Proto().add(1, 8).add(7, graph).add(8, operatorSet).out.toByteArray();
  }

  private static Proto node(String operator, String output, String... inputs) {
    Proto node = new Proto();
    for (String input : inputs) {
      node.add(1, input);
    }
    return node.add(2, output).add(4, operator);
  }

  private static Proto axis(int axis) {
    return new Proto().add(1, "axes").add(8, axis).add(20, 7);
  }

  private static Proto dropAxis() {
    return new Proto().add(1, "keepdims").add(3, 0).add(20, 2);
  }

  private static Proto scalar(String name, float value) {
    byte[] raw = new byte[Float.BYTES];
    for (int i = 0; i < raw.length; i++) {
      raw[i] = (byte) (Float.floatToIntBits(value) >> (Byte.SIZE * i));
    }
    return new Proto().add(2, FLOAT).add(8, name).add(9, raw);
  }

  private static Proto value(String name, int type, long... dimensions) {
    Proto shape = new Proto();
    for (long dimension : dimensions) {
      shape.add(1, new Proto().add(1, dimension));
    }
    return new Proto()
        .add(1, name)
        .add(2, new Proto().add(1, new Proto().add(1, type).add(2, shape)));
  }

  /** A Protocol Buffers message: too little of the format to be worth a library. */
  private static final class Proto {
    final ByteArrayOutputStream out = new ByteArrayOutputStream();

    Proto add(int field, long number) {
      return varint((long) field << 3).varint(number);
    }

    Proto add(int field, String text) {
      return add(field, text.getBytes(UTF_8));
    }

    Proto add(int field, Proto message) {
      return add(field, message.out.toByteArray());
    }

    Proto add(int field, byte[] bytes) {
      varint(((long) field << 3) | 2).varint(bytes.length).out.writeBytes(bytes);
      return this;
    }

    private Proto varint(long number) {
      long rest = number;
      for (; rest >= 0x80; rest >>= 7) {
        out.write((int) (rest | 0x80));
      }
      out.write((int) rest);
      return this;
    }
  }
}
