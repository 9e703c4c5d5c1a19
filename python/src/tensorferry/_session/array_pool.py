"""New arrays for what arrives."""

import math

import numpy

from .._arrays.dtypes import Array, in_numpy
from .._transport.reactor import Reactor
from .._wire.specs import Spec

_MIN_BYTES = 1 << 20
_MAX_SPARE_BYTES = 256 << 20
_IDLE_S = 10


class ArrayPool:
    """Reuses the memory of large arrays that the user has dropped.

    The system zeroes each fresh page on first touch, which costs about as much as receiving it.
    """

    def __init__(self, reactor: Reactor) -> None:
        self._reactor = reactor
        # Any thread appends, and only one with the reactor's lock removes.
        self._spare: list[Array] = []
        self._is_keeping = False
        self._was_used = False

    def allocate(self, spec: Spec) -> Array:
        held, shape = in_numpy(spec)
        size = held.itemsize * math.prod(shape)
        if not _MIN_BYTES <= size <= _MAX_SPARE_BYTES:
            return numpy.empty(shape, held)
        self._was_used = True
        if not self._is_keeping:
            self._is_keeping = True
            self._reactor.later(_IDLE_S, self._release_if_idle)
        return numpy.asarray(_Lease(self, self._take(size))).view(held).reshape(shape)

    def give_back(self, block: Array) -> None:
        if self._is_keeping and block.size + sum(each.size for each in self._spare) <= _MAX_SPARE_BYTES:
            self._spare.append(block)

    def release(self) -> None:
        self._is_keeping = False
        self._spare.clear()

    def _take(self, size: int) -> Array:
        for index in reversed(range(len(self._spare))):
            if self._spare[index].size == size:
                return self._spare.pop(index)
        del self._spare[:1]  # Or sizes that no longer come would fill it for good.
        return numpy.empty(size, numpy.uint8)

    def _release_if_idle(self) -> None:
        if self._was_used:
            self._was_used = False
            self._reactor.later(_IDLE_S, self._release_if_idle)
        else:
            self.release()


class _Lease:
    """The base of an array and of every view of it, so it dies only when nothing can reach the memory."""

    def __init__(self, pool: ArrayPool, block: Array) -> None:
        self._pool = pool
        self._block = block
        self.__array_interface__ = block.__array_interface__

    def __del__(self) -> None:
        self._pool.give_back(self._block)
