package io.tensorferry.examples.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import java.util.Map;

/** Views of a tensor as a DJL array, and the other way round, for DJL's PyTorch engine. */
final class NdArrays {
  static final Map<DType, DataType> TYPES =
      Map.of(
          DType.BOOL, DataType.BOOLEAN,
          DType.U8, DataType.UINT8,
          DType.I8, DataType.INT8,
          DType.I32, DataType.INT32,
          DType.I64, DataType.INT64,
          DType.F16, DataType.FLOAT16,
          DType.F32, DataType.FLOAT32,
          DType.F64, DataType.FLOAT64);

  private NdArrays() {}

  /** An array over the tensor's memory, which the manager holds until it is closed. */
  static NDArray toArray(Tensor tensor, NDManager manager) {
    if (!tensor.isWritable()) {
      throw new IllegalArgumentException(tensor + " is read-only: copy it to the pool first");
    }
    NDArray array = manager.create(tensor.bytes(), new Shape(tensor.shape()), typeOf(tensor));
    manager.attachInternal(array.getUid() + "-memory", tensor.share());
    return array;
  }

  /** A tensor over the array's memory. Close the array, or its manager, in the callback. */
  static Tensor toTensor(NDArray array, Runnable onRelease) {
    long[] shape = array.getShape().getShape();
    return Tensor.wrap(array.toByteBuffer(true), onRelease, typeOf(array), shape);
  }

  private static DataType typeOf(Tensor tensor) {
    DataType type = TYPES.get(tensor.dtype());
    if (type == null) {
      throw new IllegalArgumentException(tensor + " has no DJL type here: convert it first");
    }
    return type;
  }

  private static DType typeOf(NDArray array) {
    return TYPES.keySet().stream()
        .filter(dtype -> TYPES.get(dtype) == array.getDataType())
        .findFirst()
        .orElseThrow(
            () -> new IllegalArgumentException(array.getDataType() + " needs toType() first"));
  }
}
