package io.tensorferry.tensors;

import io.tensorferry.protocol.TensorSpec;
import java.util.Arrays;
import java.util.List;

/** The specs that reshaping, stacking and splitting give, and the errors where they give none. */
final class Shapes {
  private Shapes() {}

  static TensorSpec withRows(TensorSpec spec, long rows) {
    long[] shape = spec.shape();
    shape[0] = rows;
    return TensorSpec.of(spec.dtype(), shape);
  }

  static TensorSpec reshaped(TensorSpec spec, long[] wanted) {
    long[] shape = wanted.clone();
    int open = -1;
    // Divides, since a product could overflow.
    long left = spec.elementCount();
    for (int axis = 0; axis < shape.length; axis++) {
      if (shape[axis] == -1 && open < 0) {
        open = axis;
      } else if (shape[axis] < 0) {
        throw cannotReshape(spec, wanted, "only one dimension may be negative, and it must be -1");
      } else if (shape[axis] > 0) {
        left = left % shape[axis] == 0 ? left / shape[axis] : -1;
        if (left < 0) {
          break;
        }
      }
    }
    boolean empty = Arrays.stream(shape).anyMatch(dimension -> dimension == 0);
    if (open >= 0 && empty) {
      throw cannotReshape(spec, wanted, "beside a 0, -1 could be any size, so write the size");
    }
    if (empty ? left != 0 : open >= 0 ? left < 0 : left != 1) {
      throw cannotReshape(spec, wanted, "give a shape of " + spec.elementCount() + " elements");
    }
    if (open >= 0) {
      shape[open] = left;
    }
    return TensorSpec.of(spec.dtype(), shape);
  }

  static TensorSpec stacked(List<TensorSpec> parts) {
    if (parts.isEmpty()) {
      throw new IllegalArgumentException("there are no tensors to stack: give at least one");
    }
    TensorSpec first = parts.get(0);
    long rows = 0;
    for (TensorSpec part : parts) {
      if (part.rank() == 0) {
        throw new IllegalArgumentException(
            "tensor " + part + " is a scalar, which has no rows to stack: reshape(1) it first");
      }
      if (!withRows(part, 0).equals(withRows(first, 0))) {
        throw new IllegalArgumentException(
            "cannot stack tensor %s on %s: only their first dimensions may differ"
                .formatted(part, first));
      }
      rows += part.dimension(0);
      if (rows < 0) {
        throw new IllegalArgumentException("the rows to stack overflow a long: check the shapes");
      }
    }
    return withRows(first, rows);
  }

  static void checkSplit(TensorSpec spec, long[] rowCounts) {
    long left = spec.dimension(0);
    for (int i = 0; i < rowCounts.length && left >= 0; i++) {
      left = rowCounts[i] < 0 ? -1 : left - rowCounts[i];
    }
    if (left != 0) {
      throw new IllegalArgumentException(
          "cannot split tensor %s into rows of %s: give counts of 0 or more that add up to %s"
              .formatted(spec, Arrays.toString(rowCounts), spec.dimension(0)));
    }
  }

  private static IllegalArgumentException cannotReshape(
      TensorSpec spec, long[] shape, String remedy) {
    return new IllegalArgumentException(
        "cannot reshape tensor " + spec + " to " + Arrays.toString(shape) + ": " + remedy);
  }
}
