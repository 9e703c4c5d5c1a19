"""Turns what a user hands over into NumPy arrays, and those into bytes."""

import bisect
import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy

from .._wire.specs import Spec
from . import dlpack, pytorch
from .dtypes import Array, as_plain, spec_of

Tensors = Mapping[str, object]


class TensorView(NamedTuple):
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


def view_all(tensors: Tensors) -> dict[str, TensorView]:
    if not isinstance(tensors, Mapping):
        raise TypeError(f'expected a mapping of names to tensors, as in {{"x": x}}, not {type(tensors).__name__}')
    views = {}
    for name, value in tensors.items():
        try:
            views[name] = _view(value)
        except TypeError as error:
            raise TypeError(f"tensor {name!r}: {error}") from None
    return views


def _view(value: Any) -> TensorView:
    array = _as_array(value)
    spec = spec_of(array)
    return TensorView(spec, array.reshape(-1) if spec.dtype.bits < 8 and array.flags.c_contiguous else array)


def _as_array(value: Any) -> Array:
    if isinstance(value, numpy.ndarray | numpy.generic):
        if type(value) is not numpy.ndarray and isinstance(value, numpy.ma.MaskedArray):
            raise TypeError("its mask would be lost: send .filled(), or .data and .mask")
        array = numpy.asarray(value)
        if isinstance(value, numpy.generic):
            array.flags.writeable = False  # It is a copy, so a receive into it would be lost.
        return array
    if pytorch.is_tensor(value):
        return pytorch.view(value)
    if hasattr(value, "__dlpack__"):
        return dlpack.view(value)
    try:
        return numpy.asarray(memoryview(value))
    except (TypeError, ValueError):
        remedy = "put text in the metadata" if isinstance(value, str) else "convert it with numpy.asarray"
        raise TypeError(f"{type(value).__name__} has neither DLPack nor a buffer of numbers: {remedy}") from None


class Payload:
    """The bytes of contiguous arrays, as one range."""

    def __init__(self, arrays: Iterable[Array]) -> None:
        self._parts = [array.reshape(-1).view(numpy.uint8).data for array in arrays if array.size]
        self._starts = [0, *itertools.accumulate(map(len, self._parts))]

    def views(self, start: int, stop: int, most: int | None = None) -> list[memoryview]:
        """That range, or as much of it as `most` views hold."""
        views: list[memoryview] = []
        index = bisect.bisect_right(self._starts, start) - 1
        while start < stop and len(views) != most:
            base = self._starts[index]
            views.append(self._parts[index][start - base : stop - base])
            index += 1
            start = self._starts[index]
        return views

    def write(self, start: int, data: bytes | memoryview) -> None:
        done = 0
        for view in self.views(start, start + len(data)):
            view[:] = data[done : done + len(view)]
            done += len(view)
