package io.tensorferry.benchmarks.services;

import java.util.List;
import java.util.function.DoubleSupplier;

/** Takes samples of several kinds in turn, once the JIT compilers have settled. */
final class Samples {
  static final long SAMPLE_NS = 400_000_000;

  private static final int ROUNDS = 7;
  private static final int MAX_WARM_UP_PASSES = 12;
  private static final double SETTLED_JIT_SHARE = 0.05;

  private Samples() {}

  /** The samples of each kind. The order is reversed every other round. */
  static double[][] alternate(List<Replica> replicas, DoubleSupplier... kinds) {
    for (int pass = 0; pass < MAX_WARM_UP_PASSES; pass++) {
      long jitMs = jitMs(replicas);
      long startNs = System.nanoTime();
      for (DoubleSupplier kind : kinds) {
        var unused = kind.getAsDouble();
      }
      if (jitMs(replicas) - jitMs < SETTLED_JIT_SHARE * (System.nanoTime() - startNs) / 1e6) {
        break;
      }
    }
    double[][] samples = new double[kinds.length][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
      for (int i = 0; i < kinds.length; i++) {
        int kind = round % 2 == 0 ? i : kinds.length - 1 - i;
        samples[kind][round] = kinds[kind].getAsDouble();
      }
    }
    return samples;
  }

  private static long jitMs(List<Replica> replicas) {
    return Replica.ownJitMs() + replicas.stream().mapToLong(Replica::jitMs).sum();
  }
}
