"""Finds arrays that share memory, and whether they can hold given values all the same."""

from collections.abc import Mapping

import numpy

from .dtypes import Array

_COMPARED_BYTES = 1 << 20


def overlaps_itself(array: Array) -> bool:
    # If two elements overlap, so do two of which one is first on the first axis where they differ.
    while not array.flags.forc:
        if numpy.shares_memory(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False


def groups(arrays: Mapping[str, Array]) -> list[list[str]]:
    """The names of arrays whose ranges of addresses meet. They may still be only interleaved."""
    found: list[list[str]] = []
    reached = 0
    for (low, high), name in sorted((_bounds(array), name) for name, array in arrays.items() if array.size):
        if low >= reached:
            found.append([])
        found[-1].append(name)
        reached = max(reached, high)
    return [names for names in found if len(names) > 1]


def first_lost(targets: Mapping[str, Array], values: Mapping[str, Array]) -> str | None:
    """The name of a value that writing the others would change. It writes to no target."""
    distinct: dict[object, str] = {}
    for name, target in targets.items():
        first = distinct.setdefault((target.ctypes.data, target.shape, target.strides, target.dtype), name)
        if first != name and not _have_same_bytes(values[first], values[name]):
            return first
    if len(distinct) == 1:
        return None
    lows, highs = zip(*map(_bounds, targets.values()), strict=True)
    low = min(lows)
    scratch = numpy.empty(max(highs) - low, numpy.uint8)
    trials: dict[str, Array] = {}
    for name in distinct.values():
        target = targets[name]
        trials[name] = numpy.ndarray(target.shape, target.dtype, scratch.data, target.ctypes.data - low, target.strides)
        numpy.copyto(trials[name], values[name])
    return next((name for name, trial in trials.items() if not _have_same_bytes(trial, values[name])), None)


def _bounds(array: Array) -> tuple[int, int]:
    start = array.ctypes.data
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    below = sum(each for each in reaches if each < 0)
    return start + below, start + sum(reaches) - below + array.itemsize


def _have_same_bytes(array: Array, value: Array) -> bool:
    """Unlike `==`, it takes a NaN for itself and tells -0 from 0."""
    left, right = (numpy.ascontiguousarray(each, value.dtype).reshape(-1).view(numpy.uint8) for each in (array, value))
    parts = (slice(start, start + _COMPARED_BYTES) for start in range(0, left.size, _COMPARED_BYTES))
    return all(numpy.array_equal(left[part], right[part]) for part in parts)
