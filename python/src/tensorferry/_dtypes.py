"""The wire's dtypes, and how NumPy holds each."""

import contextlib
import importlib
import math
import re
import sys
from typing import Any, NamedTuple

import numpy
import numpy.typing

Array = numpy.typing.NDArray[Any]


class DType(NamedTuple):
    name: str
    code: int
    bits: int
    common_name: str
    """What NumPy, PyTorch and ml_dtypes call it."""


_IN_NUMPY = (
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
_PACKED = (DType("F6_E2M3", 21, 6, ""), DType("F6_E3M2", 22, 6, ""), DType("F4", 23, 4, ""))

BY_CODE = {each.code: each for each in _IN_NUMPY + AS_BITS + _PACKED}
BY_NAME = {each.name: each for each in BY_CODE.values()}
BY_COMMON_NAME = {each.common_name: each for each in _IN_NUMPY + AS_BITS}


def _record(name: str, size: int, remedy: str) -> numpy.dtype[Any]:
    """NumPy casts a record of one field as that field. A second, empty one makes it refuse, and shows in its error."""
    return numpy.dtype([(name, f"<u{size}"), (remedy, "V0")])


def _small_float(known: DType) -> numpy.dtype[Any]:
    with contextlib.suppress(ImportError, AttributeError):
        if sys.byteorder == "little":
            return numpy.dtype(getattr(importlib.import_module("ml_dtypes"), known.common_name))
    return _record(known.name, known.bits // 8, "install ml_dtypes to convert")


_STORAGE: dict[DType, numpy.dtype[Any]] = {
    # From text, "<f4" is the native float32. With newbyteorder its buffers say "<f", which many readers refuse.
    **{each: numpy.dtype("<" + numpy.dtype(each.common_name).str[1:]) for each in _IN_NUMPY},
    **{each: _small_float(each) for each in AS_BITS},
}
_BY_SCALAR_TYPE = {held.type: each for each, held in _STORAGE.items() if not held.names}
_NUMPY_CODES = {each.code for each in _IN_NUMPY}
_PACKED_FIELD = re.compile(r"(F4|F6_E2M3|F6_E3M2)\[([0-9]+(?:, ?[0-9]+)*)\]")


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

    def in_numpy(self) -> tuple[numpy.dtype[Any], tuple[int, ...]]:
        """Elements of under a byte stay packed: a flat array, whose field's name holds the shape."""
        if self.dtype in _STORAGE:
            return _STORAGE[self.dtype], self.shape
        return _record(str(self), 1, "unpack to convert"), (self.nbytes,)

    def __str__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"


def dtype(name: str) -> numpy.dtype[Any]:
    """The NumPy dtype that stands for a Tensorferry dtype, such as "F32" or "BF16".

    BF16 and FP8 are those of ml_dtypes. The packed F4 and F6 take their shape too, as in "F4[2, 8]", and are
    records that NumPy refuses to convert, whose field of that name holds the bytes.
    """
    if packed := _packed(name):
        return packed.in_numpy()[0]
    if name in BY_NAME and BY_NAME[name] in _STORAGE:
        return _STORAGE[BY_NAME[name]]
    known = [each.name for each in _STORAGE] + [f"{each.name}[SHAPE]" for each in _PACKED]
    raise ValueError(f"{name!r} is not one of {', '.join(known)}")


def spec_of(array: Array) -> Spec:
    """Raises TypeError for a dtype that cannot travel."""
    held = array.dtype
    if known := _BY_SCALAR_TYPE.get(held.type) or BY_COMMON_NAME.get(held.name):
        return Spec(known, array.shape)
    field = held.names[0] if held.names and held[0].kind == "u" and held[0].itemsize == held.itemsize else ""
    if (known := BY_NAME.get(field)) and known in AS_BITS and known.bits == 8 * held.itemsize:
        return Spec(known, array.shape)
    packed = _packed(field) if held.itemsize == 1 else None
    if packed is None:
        raise TypeError(f"its dtype is {held}, but only booleans and numbers travel: {_remedy(held)}")
    if packed.bits != 8 * array.size:
        raise TypeError(f"it has {array.size} bytes, which is not the size of {packed}")
    return packed


def as_plain(array: Array, known: DType) -> Array:
    """A view in one of NumPy's own dtypes, which any two ways to hold that dtype can be copied through."""
    if known.code in _NUMPY_CODES:
        return array
    bits = numpy.dtype(f"u{array.itemsize}")
    return array.view(bits if array.dtype.isnative else bits.newbyteorder())


def _packed(field: str) -> Spec | None:
    match = _PACKED_FIELD.fullmatch(field)
    return Spec(BY_NAME[match[1]], tuple(map(int, match[2].split(",")))) if match else None


def _remedy(held: numpy.dtype[Any]) -> str:
    if held.kind in "OSUT":
        return "put text in the metadata, or encode it and send the bytes"
    return "send each field as a tensor" if held.names else "convert it with astype"
