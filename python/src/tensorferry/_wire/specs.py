"""The dtypes, and a tensor's dtype and shape."""

import math
from typing import NamedTuple


class DType(NamedTuple):
    name: str
    code: int
    bits: int
    common_name: str
    """What NumPy, PyTorch and ml_dtypes call it."""


IN_NUMPY = (
    DType("BOOL", 1, 8, "bool"),
    DType("U8", 2, 8, "uint8"),
    DType("I8", 3, 8, "int8"),
    DType("U16", 4, 16, "uint16"),
    DType("I16", 5, 16, "int16"),
    DType("U32", 6, 32, "uint32"),
    DType("I32", 7, 32, "int32"),
    DType("U64", 8, 64, "uint64"),
    DType("I64", 9, 64, "int64"),
    DType("F16", 10, 16, "float16"),
    DType("F32", 12, 32, "float32"),
    DType("F64", 13, 64, "float64"),
    DType("C64", 14, 64, "complex64"),
    DType("C128", 15, 128, "complex128"),
)
AS_BITS = (
    DType("BF16", 11, 16, "bfloat16"),
    DType("F8_E5M2", 16, 8, "float8_e5m2"),
    DType("F8_E4M3", 17, 8, "float8_e4m3fn"),
    DType("F8_E8M0", 18, 8, "float8_e8m0fnu"),
    DType("F8_E4M3FNUZ", 19, 8, "float8_e4m3fnuz"),
    DType("F8_E5M2FNUZ", 20, 8, "float8_e5m2fnuz"),
)
PACKED = (DType("F6_E2M3", 21, 6, ""), DType("F6_E3M2", 22, 6, ""), DType("F4", 23, 4, ""))

BY_CODE = {each.code: each for each in IN_NUMPY + AS_BITS + PACKED}
BY_NAME = {each.name: each for each in BY_CODE.values()}
BY_COMMON_NAME = {each.common_name: each for each in IN_NUMPY + AS_BITS}


class Spec(NamedTuple):
    """A tensor's dtype and shape, as on the wire."""

    dtype: DType
    shape: tuple[int, ...]

    @property
    def bits(self) -> int:
        return self.dtype.bits * math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.bits // 8

    def __str__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"
