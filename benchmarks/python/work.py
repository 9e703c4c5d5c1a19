"""The work of a round trip, which is the same for every contender. EchoPeer.java does it on a JVM."""

import pickle
from collections.abc import Callable
from typing import Any

import numpy
from contents import Array as Array
from contents import Contents

# An array's name says which work it is.
PLAIN, SHAREABLE, GIVEN = "plain", "shareable", "given"
DTYPE = numpy.dtype(numpy.int64)
HEADER_BYTES = 64

Shape = tuple[int, ...]
Exchange = Callable[[str, Array], tuple[str, Array]]
Announce = Callable[[str], None]


class End:
    """Messages are numbered in the order of their sending, both ways together, so no two are alike."""

    def __init__(self, built: str) -> None:
        self.built = built
        self.shareable: Callable[[Shape], Array]  # Set by a contender that has such memory.
        self._every_byte, self._ends = Contents(built, fresh=True), Contents(built, fresh=False)
        self._reused: Array = numpy.empty(0, DTYPE)
        self._number = 0

    def write(self, name: str, shape: Shape) -> Array:
        if name == PLAIN and self._reused.shape != shape:
            self._reused = numpy.empty(shape, DTYPE)
        self._number += 1
        array = self._reused if name == PLAIN else self.shareable(shape)
        return (self._ends if name == GIVEN else self._every_byte).write(array, self._number)

    def read(self, name: str, array: Array) -> None:
        if array.dtype != DTYPE:
            raise ValueError(f"an array arrived as {array.dtype}")
        self._number += 1
        (self._ends if name == GIVEN else self._every_byte).check(array, self._number)

    def answer(self, name: str, array: Array) -> Array:
        self.read(name, array)
        return self.write(name, array.shape)


def describe(name: str, array: Array) -> bytes:
    """A header for a library that carries only bytes. Pickle is the quickest of the usual encodings."""
    return pickle.dumps((name, array.dtype.str, array.shape)).ljust(HEADER_BYTES)


def view(header: Any, data: Any, offset: int = 0) -> tuple[str, Array]:
    """The array that a header describes, with no copy. What follows the header does not matter."""
    name, dtype, shape = pickle.loads(header)
    return name, numpy.ndarray(shape, dtype, data, offset)
