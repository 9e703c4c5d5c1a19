package io.tensorferry.tensors;

import io.tensorferry.protocol.DType;

/** The Java types of views and arrays, and the dtypes whose bits each can hold as they are. */
enum Element {
  FLOAT,
  DOUBLE,
  LONG,
  INT,
  SHORT;

  boolean holds(DType dtype) {
    return switch (this) {
      case FLOAT -> dtype == DType.F32 || dtype == DType.C64;
      case DOUBLE -> dtype == DType.F64 || dtype == DType.C128;
      case LONG -> dtype == DType.I64 || dtype == DType.U64;
      case INT -> dtype == DType.I32 || dtype == DType.U32;
      case SHORT -> dtype.bits() == Short.SIZE;
    };
  }
}
