"""The bytes of a message's tensors, as one range."""

import bisect
import itertools
from collections.abc import Iterable

import numpy

from ._dtypes import Array


class Payload:
    """The arrays must be contiguous."""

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
