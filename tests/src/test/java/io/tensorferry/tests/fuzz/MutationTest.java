package io.tensorferry.tests.fuzz;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.tensorferry.verbs.internal.memory.Mman;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.SplittableRandom;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A seeded sample of what {@code tests/fuzz} does at length, with no native fuzzer. */
class MutationTest {
  private static final int INPUTS = 2000;
  private static final long[] EDGES = {
    0, -1, 0x7f, 0xffff, 1 << 18, 1 << 20, 50_000_000, Integer.MAX_VALUE, 1L << 32, Long.MAX_VALUE
  };

  @ParameterizedTest
  @ValueSource(
      strings = {
        "bootstrap",
        "descriptor",
        "frames",
        "tcp",
        "ring",
        "safetensors",
        "numpy",
        "code-object"
      })
  void aDamagedInputIsReadRightOrRefused(String name) throws IOException {
    assumeTrue(Mman.AVAILABLE || !name.equals("ring"), "shm needs 64-bit Linux and JNA");
    try (Target target = Fuzzing.open(name)) {
      List<byte[]> seeds = target.seeds();
      for (byte[] seed : seeds) {
        assertThat(check(target, seed)).as("a seed is accepted").isTrue();
      }
      SplittableRandom random = new SplittableRandom(1);
      int accepted = 0;
      for (int i = 0; i < INPUTS; i++) {
        byte[] input = seeds.get(i % seeds.size());
        for (int changes = random.nextInt(1, 4); changes > 0; changes--) {
          input = mutate(input, random);
        }
        accepted += check(target, input) ? 1 : 0;
      }
      assertThat(accepted).as("both outcomes occur").isStrictlyBetween(0, INPUTS);
    }
  }

  @Test
  void aDecoderThatTrustsALengthIsCaught() {
    Target trusting =
        new Target() {
          @Override
          public List<byte[]> seeds() {
            return List.of();
          }

          @Override
          public boolean accepts(byte[] input) {
            return Arrays.hashCode(Arrays.copyOf(input, ByteBuffer.wrap(input).getInt())) != 0;
          }
        };

    assertThatThrownBy(() -> Fuzzing.check(trusting, new byte[] {0, 16, 0, 0}))
        .hasMessageContaining("4 bytes of input allocated");
  }

  private static boolean check(Target target, byte[] input) {
    try {
      return Fuzzing.check(target, input);
    } catch (IOException | RuntimeException | AssertionError e) {
      throw new AssertionError("on the input " + HexFormat.of().formatHex(input), e);
    }
  }

  private static byte[] mutate(byte[] input, SplittableRandom random) {
    if (input.length == 0) {
      return input;
    }
    byte[] out = input.clone();
    int at = random.nextInt(input.length);
    int run = Math.min(1 << random.nextInt(4), input.length - at);
    switch (random.nextInt(5)) {
      case 0 -> out[at] ^= (byte) (1 << random.nextInt(8));
      case 1 -> out[at] = (byte) random.nextInt();
      case 2 ->
          ByteBuffer.allocate(Long.BYTES)
              .order(ByteOrder.LITTLE_ENDIAN)
              .putLong(0, EDGES[random.nextInt(EDGES.length)])
              .get(out, at, run);
      case 3 -> out = Arrays.copyOf(input, at);
      default -> {
        out = Arrays.copyOf(input, input.length + run);
        System.arraycopy(input, at, out, at + run, input.length - at);
      }
    }
    return out;
  }
}
