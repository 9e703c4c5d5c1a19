"""Turns what a user hands over into NumPy arrays, and those into bytes."""

import bisect
import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy

from .._wire.specs import Spec
from . import cuda, dlpack, pytorch, structure
from . import ties as tying
from .dtypes import AS_ON_THE_WIRE, Array, as_plain, spec_of

Tensors = Mapping[Any, object]
"""Tensors by name, or nested state."""

_BYTE = numpy.dtype(numpy.uint8)
_new = tuple.__new__  # A third of the time of a NamedTuple's own constructor.


class Prepared(NamedTuple):
    """What a send puts on the wire. The first three have one item for each tensor that travels."""

    specs: tuple[tuple[str, Spec], ...]
    buffers: list[Array]
    """Flat bytes: the user's own memory if it is contiguous, little-endian and on the CPU."""
    sources: list[object]
    """What the user gave."""
    metadata: Mapping[str, str]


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


def prepare(tensors: Tensors, metadata: Mapping[str, str], *, ties: bool) -> Prepared:
    """`ties` is whether the peer has that feature. Raises TypeError or ValueError for what cannot travel."""
    if metadata and (tying.KEY in metadata or structure.KEY in metadata):
        metadata = {key: value for key, value in metadata.items() if key not in (tying.KEY, structure.KEY)}
    if type(tensors) is dict:
        specs, buffers = [], []
        for name, array in tensors.items():
            if type(array) is not numpy.ndarray or type(name) is not str:
                break
            known = AS_ON_THE_WIRE.get(array.dtype)
            if known is None or not array.flags.c_contiguous:
                break
            specs.append((name, _new(Spec, (known, array.shape))))
            buffers.append(array.ravel().view(_BYTE))
        else:
            if not (ties and len(specs) > 1 and _may_be_tied(tensors)):
                return _new(Prepared, (tuple(specs), buffers, [*tensors.values()], metadata))
    return _prepare_any(tensors, metadata, ties)


def _may_be_tied(arrays: Mapping[str, Any]) -> bool:
    """An address is slow to get, so it first tries what else tells arrays apart."""
    if len({id(each) for each in arrays.values() if each.flags.owndata}) == len(arrays):
        return False
    if len({(each.shape, each.dtype) for each in arrays.values()}) == len(arrays):
        return False
    return len({each.ctypes.data for each in arrays.values()}) < len(arrays)


def _prepare_any(tensors: Tensors, metadata: Mapping[str, str], ties: bool) -> Prepared:
    sources, nested = flatten(tensors)
    if nested:
        metadata = {**metadata, structure.KEY: nested.text()}
    views = view_all(sources, cuda.Downloads())
    distinct = {id(view): view for view in views.values()}
    if ties and len(distinct) < len(views):
        views, text = tying.split(views)
        metadata = {**metadata, tying.KEY: text}
    buffers = {key: view.as_on_the_wire().reshape(-1).view(_BYTE) for key, view in distinct.items()}
    specs = tuple((name, view.spec) for name, view in views.items())
    return Prepared(specs, [buffers[id(view)] for view in views.values()], [sources[name] for name in views], metadata)


def flatten(tensors: Tensors) -> tuple[Mapping[str, object], structure.Flattened | None]:
    """The tensors by name, and their structure unless they had none."""
    if not isinstance(tensors, Mapping):
        raise TypeError(f'expected a mapping of names to tensors, as in {{"x": x}}, not {type(tensors).__name__}')
    tensors = structure.unwrapped(tensors)
    if not isinstance(tensors, dict):  # It may make each value anew, and one that died would pass its address on.
        tensors = dict(tensors.items())
    if all(isinstance(name, str) and not structure.is_structure(value) for name, value in tensors.items()):
        return tensors, None
    nested = structure.Flattened(tensors)
    return nested.tensors, nested


def view_all(tensors: Mapping[str, object], host: cuda.Downloads | cuda.Uploads) -> dict[str, TensorView]:
    """Tied names get the same object."""
    views = {}
    by_place: dict[object, TensorView] = {}
    for name, value in tensors.items():
        try:
            array = _as_array(value, host)
            spec = spec_of(array)
        except TypeError as error:
            raise TypeError(f"tensor {name!r}: {error}") from None
        view = TensorView(spec, array.reshape(-1) if spec.dtype.bits < 8 and array.flags.c_contiguous else array)
        if len(tensors) > 1 and array.size:
            strides = None if array.flags.c_contiguous else array.strides
            view = by_place.setdefault((array.ctypes.data, spec, strides, array.dtype, array.flags.writeable), view)
        views[name] = view
    return views


def _as_array(value: Any, host: cuda.Downloads | cuda.Uploads) -> Array:
    if isinstance(value, numpy.ndarray | numpy.generic):
        if type(value) is not numpy.ndarray and isinstance(value, numpy.ma.MaskedArray):
            raise TypeError("its mask would be lost: send .filled(), or .data and .mask")
        array = numpy.asarray(value)
        if isinstance(value, numpy.generic):
            array.flags.writeable = False  # It is a copy, so a receive into it would be lost.
        return array
    if pytorch.is_tensor(value):
        pytorch.check(value)
        return host.view(value) if value.is_cuda else pytorch.view(value)
    if hasattr(value, "__dlpack__"):
        return dlpack.view(value)
    try:
        return numpy.asarray(memoryview(value))
    except (TypeError, ValueError):
        raise TypeError(
            f"{type(value).__name__} has neither DLPack nor a buffer of numbers: "
            "convert it with numpy.asarray, or to a dict, a list, a number or text"
        ) from None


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

    def write(self, start: int, data: bytes | memoryview | Array) -> None:
        done, source = 0, numpy.frombuffer(data, _BYTE)
        for view in self.views(start, start + len(data)):
            numpy.asarray(view)[:] = source[done : done + len(view)]  # NumPy lets go of the GIL.
            done += len(view)
