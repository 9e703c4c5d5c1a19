"""Joins requests by rows, and splits replies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy

from .._arrays import cuda, structure
from .._arrays.dtypes import Array, spec_of
from .._arrays.message import REQUEST, Message
from .._arrays.views import Tensors, flatten, view_all
from .methods import Method


class Shape(NamedTuple):
    """What requests must agree in to share a batch."""

    method: Method
    tensors: frozenset[object]
    metadata: frozenset[tuple[str, str]]


def measure(method: Method, request: Message) -> tuple[Shape, int]:
    """Gives its shape and rows. Raises ValueError if it fits in no batch."""
    rows, *others = {_rows_of(array) for array in request.values()} or {0}
    if others or not 1 <= rows <= method.max_rows:
        raise ValueError(
            f"{method.label} runs in batches: send tensors that all have the same first dimension, "
            f"from 1 to {method.max_rows}"
        )
    tensors = frozenset([(name, array.dtype, array.shape[1:]) for name, array in request.items()])
    metadata = _with_structure(request, flatten(request)[1])
    metadata.pop(REQUEST)
    return Shape(method, tensors, frozenset(metadata.items())), rows


def join(shape: Shape, requests: Sequence[Message]) -> Message:
    arrays = {name: numpy.concatenate([each[name] for each in requests]) for name in requests[0]}
    return Message(arrays, dict(shape.metadata))


def split(result: Tensors, rows: Sequence[int]) -> list[Message]:
    """Each request's reply, with no copy."""
    flat, nested = flatten(result)
    arrays = {name: view.array for name, view in view_all(flat, cuda.Downloads()).items()}
    metadata = _with_structure(result, nested)
    for name, array in arrays.items():
        if _rows_of(array) != sum(rows):
            raise ValueError(f"the reply's {name!r} is {spec_of(array)}, but needs the batch's {sum(rows)} rows")
    replies, start = [], 0
    for count in rows:
        replies.append(Message({name: array[start : start + count] for name, array in arrays.items()}, metadata))
        start += count
    return replies


def _rows_of(array: Array) -> int:
    """0 for a scalar, and for a packed array, which is flat whatever its shape."""
    return 0 if not array.ndim or (array.dtype.names and spec_of(array).dtype.bits < 8) else len(array)


def _with_structure(tensors: Tensors, nested: structure.Flattened | None) -> dict[str, str]:
    metadata = dict(tensors.metadata) if isinstance(tensors, Message) else {}
    return {**metadata, structure.KEY: nested.text()} if nested else metadata
