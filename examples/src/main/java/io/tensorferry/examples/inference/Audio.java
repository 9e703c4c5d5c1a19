package io.tensorferry.examples.inference;

/** Synthetic speakers, who say a vowel and then pause. */
final class Audio {
  static final int SAMPLE_RATE = 16_000;
  static final int FRAMES = 32;

  /** A frame is 512 new samples behind the 64 before them. */
  static final int FRAME_SAMPLES = 576;

  private static final int STEP = 512;
  private static final double VOWEL_SECONDS = 0.5;
  private static final double[] FORMANTS_HZ = {730, 1090, 2440};

  private Audio() {}

  static float[] frame(int speaker, int index) {
    float[] samples = new float[FRAME_SAMPLES];
    for (int i = 0; i < samples.length; i++) {
      samples[i] = sample(100 + 6 * speaker, (double) (index * STEP + i) / SAMPLE_RATE);
    }
    return samples;
  }

  private static float sample(double pitchHz, double seconds) {
    if (seconds >= VOWEL_SECONDS) {
      return 0;
    }
    double cycles = pitchHz * seconds * (1.2 - 0.4 * seconds); // The voice falls.
    double sincePulse = (cycles - Math.floor(cycles)) / pitchHz;
    double sum = 0;
    for (int i = 0; i < FORMANTS_HZ.length; i++) {
      sum += Math.sin(2 * Math.PI * FORMANTS_HZ[i] * sincePulse) / (1 + i * i);
    }
    double loudness = 0.5 * Math.sin(Math.PI * seconds / VOWEL_SECONDS);
    return (float) (loudness * sum * Math.exp(-300 * sincePulse));
  }
}
