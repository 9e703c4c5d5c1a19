"""How NumPy holds each of the wire's dtypes."""

import contextlib
import importlib
import os
import re
import sys
from typing import Any

import numpy
import numpy.typing

from .._wire.specs import AS_BITS, BY_COMMON_NAME, BY_NAME, IN_NUMPY, PACKED, DType, Spec

Array = numpy.typing.NDArray[Any]

MACHINE_BYTES = sys.maxsize
with contextlib.suppress(AttributeError, ValueError, OSError):
    MACHINE_BYTES = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _record(name: str, size: int, remedy: str) -> numpy.dtype[Any]:
    """NumPy casts a record of one field as that field. A second, empty one makes it refuse, and shows in its error."""
    return numpy.dtype([(name, f"<u{size}"), (remedy, "V0")])


def _small_float(known: DType) -> numpy.dtype[Any]:
    with contextlib.suppress(ImportError, AttributeError):
        if sys.byteorder == "little":
            return numpy.dtype(getattr(importlib.import_module("ml_dtypes"), known.common_name))
    return _record(known.name, known.bits // 8, "install ml_dtypes to convert")


STORAGE: dict[DType, numpy.dtype[Any]] = {
    # From text, "<f4" is the native float32. With newbyteorder its buffers say "<f", which many readers refuse.
    **{each: numpy.dtype("<" + numpy.dtype(each.common_name).str[1:]) for each in IN_NUMPY},
    **{each: _small_float(each) for each in AS_BITS},
}
_STORAGE_BY_CODE = {each.code: held for each, held in STORAGE.items()}
_BY_SCALAR_TYPE = {held.type: each for each, held in STORAGE.items() if not held.names}
AS_ON_THE_WIRE = {held: each for each, held in STORAGE.items()}
_NUMPY_CODES = {each.code for each in IN_NUMPY}
MAX_RANK = 32 if numpy.__version__.startswith("1.") else 64
_PACKED_FIELD = re.compile(r"(F4|F6_E2M3|F6_E3M2)\[([0-9]+(?:, ?[0-9]+)*)\]")


def in_numpy(spec: Spec) -> tuple[numpy.dtype[Any], tuple[int, ...]]:
    """Elements of under a byte stay packed: a flat array, whose first field's name holds the shape."""
    if (held := _STORAGE_BY_CODE.get(spec[0][1])) is not None:
        return held, spec[1]
    return _record(str(spec), 1, "unpack to convert"), (spec.nbytes,)


def dtype(name: str) -> numpy.dtype[Any]:
    """The NumPy dtype that stands for a Tensorferry dtype, such as "F32" or "BF16".

    BF16 and FP8 are those of ml_dtypes, and raise ImportError without it. The packed F4 and F6 take their shape too,
    as in "F4[2, 8]", and are records that NumPy refuses to convert, whose field of that name holds the bytes.
    """
    if packed := _packed(name):
        return in_numpy(packed)[0]
    if BY_NAME.get(name) in STORAGE:
        held = STORAGE[BY_NAME[name]]
        if held.names:  # NumPy casts into any record, and would take the numbers for bits.
            raise ImportError(
                f"NumPy has no {name} without ml_dtypes: install it, or to send bits, "
                f"view them as [({name!r}, '<u{held.itemsize}')]"
            )
        return held
    known = [each.name for each in STORAGE] + [f"{each.name}[SHAPE]" for each in PACKED]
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
