package io.tensorferry.examples.embeddings;

import java.nio.FloatBuffer;

/** The embeddings. Their values follow from their place, so that clients can check each one. */
final class Table {
  static final int ROWS = 20_000;
  static final int WIDTH = 128;

  private final float[] values = new float[ROWS * WIDTH];

  Table() {
    for (int i = 0; i < values.length; i++) {
      values[i] = valueAt(i / WIDTH, i % WIDTH);
    }
  }

  static float valueAt(int row, int column) {
    return row + column / (float) WIDTH;
  }

  /** Appends a row to {@code target}. */
  void copyRow(int row, FloatBuffer target) {
    target.put(values, row * WIDTH, WIDTH);
  }
}
