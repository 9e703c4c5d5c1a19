"""A version's memory."""

import math
import threading
from collections.abc import Callable, Mapping
from functools import partial

import numpy

from .._arrays import cuda, structure
from .._arrays.dtypes import Array, in_numpy
from .._arrays.views import Tensors, flatten, view_all
from .._sharing import empty, seal
from . import threads
from .layout import Layout

Allocate = Callable[[int], Array]

new_memory: Allocate = partial(empty, dtype=numpy.uint8)


class Spare:
    """The next version's memory, made ready in the background: a new page costs more than copying into it."""

    def __init__(self, size: int) -> None:
        self._memory = [threads.start(partial(new_memory, size))]

    def take(self, size: int) -> Array:
        """New memory if it is of another size, or has been taken."""
        ready = self._memory.pop() if self._memory else None
        if ready and not ready.exception() and ready.result().size == size:
            return ready.result()
        del ready
        return new_memory(size)


class Snapshot:
    """Each tensor as flat bytes. Whoever makes it fills it, before anyone else reads it."""

    def __init__(self, layout: Layout, data: Mapping[str, Array]) -> None:
        self.layout = layout
        self.data = data
        self.size = 0
        """Of the memory that was allocated for it."""
        self._unsealed: tuple[Array, dict[str, int]] | None = None
        self._lock = threading.Lock()

    @staticmethod
    def allocate(layout: Layout, allocate: Allocate = new_memory, tied: Mapping[str, str] = {}) -> "Snapshot":
        """In one block, aligned for the hand-over. `tied` maps names to earlier ones whose bytes they share."""
        offsets: dict[str, int] = {}
        size = 0
        for name, spec in layout.specs.items():
            if name in tied:
                offsets[name] = offsets[tied[name]]
            else:
                offsets[name] = size
                size += spec.nbytes + -spec.nbytes % 64
        memory = allocate(size)
        snapshot = Snapshot(layout, _cut(layout, memory, offsets))
        snapshot.size, snapshot._unsealed = size, (memory, offsets)
        return snapshot

    def sealed(self) -> dict[str, Array]:
        """Read-only tensors, which a channel hands over. Sealed memory is never reused, so this waits for a need."""
        with self._lock:
            if self._unsealed:
                memory, offsets = self._unsealed
                self.data, self._unsealed = _cut(self.layout, seal({"all": memory})["all"], offsets), None
        arrays: dict[str, Array] = {}
        for name, spec in self.layout.specs.items():
            held, shape = in_numpy(spec)
            arrays[name] = numpy.ndarray(shape, held, self.data[name])
            arrays[name].flags.writeable = False
        return arrays

    def rows(self, name: str, dimension: int, start: int, stop: int) -> Array:
        """That range of a dimension, as rows of bytes."""
        dtype, shape = self.layout.specs[name]
        step = math.prod(shape[dimension + 1 :]) * dtype.bits // 8
        rows = self.data[name].reshape(math.prod(shape[:dimension]), shape[dimension] * step)
        return rows[:, start * step : stop * step]


class Source:
    """A user's tensors, checked and ready to be copied."""

    def __init__(self, tensors: Tensors, metadata: Mapping[str, str] | None) -> None:
        flat, nested = flatten(tensors)
        entries = {key: value for key, value in (metadata or {}).items() if key != structure.KEY}
        if nested:
            entries[structure.KEY] = nested.text()
        self._views = view_all(flat, cuda.Downloads())
        self._layout = Layout({name: view.spec for name, view in self._views.items()}, entries)

    def copy(self, allocate: Allocate = new_memory) -> Snapshot:
        first: dict[int, str] = {}
        tied = {name: to for name, view in self._views.items() if (to := first.setdefault(id(view), name)) != name}
        snapshot = Snapshot.allocate(self._layout, allocate, tied)
        for name in first.values():
            plain = self._views[name].plain
            numpy.copyto(numpy.ndarray(plain.shape, plain.dtype.newbyteorder("<"), snapshot.data[name]), plain)
        return snapshot


def _cut(layout: Layout, memory: Array, offsets: Mapping[str, int]) -> dict[str, Array]:
    return {name: memory[offsets[name] : offsets[name] + spec.nbytes] for name, spec in layout.specs.items()}
