"""Turns what a user hands over into NumPy arrays."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy

from . import _dlpack, _torch
from ._dtypes import Array, Spec, as_plain, spec_of

Tensors = Mapping[str, object]


class Viewed(NamedTuple):
    """A user's memory, with no copy made."""

    spec: Spec
    array: Array

    @property
    def plain(self) -> Array:
        return as_plain(self.array, self.spec.dtype)

    def is_as_on_the_wire(self) -> bool:
        return self.array.flags.c_contiguous and self.plain.dtype.str[0] != ">"

    def as_on_the_wire(self) -> Array:
        """Contiguous and little-endian: a copy only if it was not."""
        plain = self.plain
        return plain.astype(plain.dtype.newbyteorder("<"), order="C", copy=False)


def view_all(tensors: Tensors) -> dict[str, Viewed]:
    if not isinstance(tensors, Mapping):
        raise TypeError(f'expected a mapping of names to tensors, as in {{"x": x}}, not {type(tensors).__name__}')
    viewed = {}
    for name, value in tensors.items():
        try:
            viewed[name] = _view(value)
        except TypeError as error:
            raise TypeError(f"tensor {name!r}: {error}") from None
    return viewed


def _view(value: Any) -> Viewed:
    array = _as_array(value)
    spec = spec_of(array)
    return Viewed(spec, array.reshape(-1) if spec.dtype.bits < 8 and array.flags.c_contiguous else array)


def _as_array(value: Any) -> Array:
    if isinstance(value, numpy.ndarray | numpy.generic):
        if type(value) is not numpy.ndarray and isinstance(value, numpy.ma.MaskedArray):
            raise TypeError("its mask would be lost: send .filled(), or .data and .mask")
        array = numpy.asarray(value)
        if isinstance(value, numpy.generic):
            array.flags.writeable = False  # It is a copy, so a receive into it would be lost.
        return array
    if _torch.is_tensor(value):
        return _torch.view(value)
    if hasattr(value, "__dlpack__"):
        return _dlpack.view(value)
    try:
        return numpy.asarray(memoryview(value))
    except (TypeError, ValueError):
        remedy = "put text in the metadata" if isinstance(value, str) else "convert it with numpy.asarray"
        raise TypeError(f"{type(value).__name__} has neither DLPack nor a buffer of numbers: {remedy}") from None
