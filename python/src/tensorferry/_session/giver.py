"""The sender's half of the hand-over: where a payload will lie, and what the peer holds."""

import contextlib
import time
from collections import deque
from typing import NamedTuple

import numpy

from .._arrays.dtypes import Array
from .._arrays.views import Prepared
from .._memory import files
from .._memory.blocks import IDLE_S, Block, Blocks, Claim
from .._wire import places
from .._wire.places import GIVEN, SEALED, Place

MIN_BYTES = 32 << 10
"""Below this, a copy through the socket is cheaper than the book-keeping."""
MAX_COPIED_BYTES = 1 << 30
"""More goes through the socket, which needs no second copy in memory if the receiver has arrays of its own."""
COPY_STEP_BYTES = 8 << 20
"""Bounds how long a copy holds the lock."""

_MIN_SHARED_TENSOR_BYTES = 4096


class Placement:
    """One payload's blocks. What was not shareable is copied into a new one, in steps."""

    __slots__ = ("_copies", "_parts", "_target", "blocks", "given", "places", "ready_bytes")

    def __init__(self) -> None:
        self.places: list[Place] = []
        self.blocks: list[Block] = []
        self.given: dict[Block, object] = {}
        """With what the user passed for each."""
        self.ready_bytes = 0
        self._copies: deque[tuple[int, Array]] = deque()
        self._parts: list[tuple[Block | None, int, int]] = []
        """Each tensor's block, or None for the new one, and its offset in the file and size."""
        self._target: Block | None = None

    def buffers(self) -> list[Array]:
        """The payload, for a peer that asks for chunks after all."""
        parts = [(block or self.blocks[-1], offset, size) for block, offset, size in self._parts]
        return [numpy.asarray(block)[offset - block.claim.offset :][:size] for block, offset, size in parts]

    def copy_some(self) -> bool:
        """Returns whether all is copied."""
        if self._target is None:
            return True
        target, file, left = numpy.asarray(self._target), self._target.claim.file, COPY_STEP_BYTES
        while self._copies and left > 0:
            offset, source = self._copies.popleft()
            if source.size > left:
                self._copies.appendleft((offset + left, source[left:]))
                source = source[:left]
            file.populate(offset + source.size)
            target[offset : offset + source.size] = source
            left -= source.size
            self.ready_bytes += source.size
        return not self._copies


class _Held(NamedTuple):
    blocks: list[Block]
    given: list[Block]
    since: float


class Giver:
    def __init__(self, blocks: Blocks, problem: str | None) -> None:
        self.problem = problem
        """Why nothing is handed over."""
        self._blocks = blocks
        self._held: dict[int, _Held] = {}
        self._max_held = 0 if problem else files.max_descriptors() // 4
        self._is_sweeping = False

    def plan(self, prepared: Prepared, *, give: bool) -> Placement | None:
        """None if it must go through the socket. Raises ValueError for memory that is no longer the program's."""
        placement = Placement()
        parts, copied = placement._parts, 0
        for (name, spec), data, source in zip(*prepared[:3], strict=True):
            found = self._blocks.find(data) if data.size >= _MIN_SHARED_TENSOR_BYTES else None
            if found and found[0].claim.is_given:
                raise ValueError(f"tensor {name!r} has been given away: use a new one for each message, or seal it")
            if self.problem:
                continue
            if found and _can_share(found[0].claim, found[1], data.size, give and found[0] not in placement.given):
                placement.blocks.append(found[0])
                placement.ready_bytes += data.size
                parts.append((*found, data.size))
                if found[0].claim.file.is_writable:
                    placement.given[found[0]] = source
            elif data.size:
                copied += -copied % places.alignment(spec, data.size)
                placement._copies.append((copied, data))
                parts.append((None, copied, data.size))
                copied += data.size
        if self.problem or copied > MAX_COPIED_BYTES:
            return None
        if copied:
            placement._target = self._blocks.allocate(copied, visible=False)
            if placement._target is None:
                return None
            placement.blocks.append(placement._target)
        for block, offset, size in parts:
            _add_place(placement.places, (block or placement.blocks[-1]).claim, offset, size)
        return placement if len(placement.places) <= places.MAX_PLACES else None

    def hold(self, number: int, placement: Placement) -> None:
        """From here on, the peer may use those blocks."""
        for block, source in placement.given.items():
            block.claim.is_given = True
            if isinstance(source, numpy.ndarray):
                source.flags.writeable = False
        self._held[number] = _Held(placement.blocks, [*placement.given], time.monotonic())
        placement.given.clear()
        if len(self._held) > self._max_held:  # A peer that keeps everything must not use up the descriptors.
            self._let_go(next(iter(self._held)))
        if not self._is_sweeping:
            self._is_sweeping = True
            self._blocks.reactor.later(IDLE_S, self._sweep)

    def on_return(self, number: int, how: int) -> None:
        if how not in (places.DONE, places.NOT_WANTED, places.NOT_POSSIBLE):
            self._let_go(number)
        elif (held := self._held.pop(number, None)) and how != places.DONE:
            for block in held.given:
                block.claim.is_given = False

    def end(self) -> None:
        for number in list(self._held):
            self._let_go(number)

    def _let_go(self, number: int) -> None:
        """The peer may write to these for ever, so they are never reused. The system frees them after it."""
        with contextlib.suppress(KeyError):
            for block in self._held.pop(number).blocks:
                block.claim.is_lost = True

    def _sweep(self) -> None:
        oldest = time.monotonic() - IDLE_S
        for number in [number for number, held in self._held.items() if held.since <= oldest]:
            self._let_go(number)
        self._is_sweeping = bool(self._held)
        if self._is_sweeping:
            self._blocks.reactor.later(IDLE_S, self._sweep)


def _can_share(claim: Claim, offset: int, size: int, give: bool) -> bool:
    file = claim.file
    if file.is_private or file.descriptor < 0 or claim.hops >= places.MAX_HOPS or offset % 64:
        return False
    return (give and size == claim.size) if file.is_writable else True


def _add_place(found: list[Place], claim: Claim, offset: int, size: int) -> None:
    file = claim.file
    place = Place(file.id, offset, size, file.descriptor, GIVEN if file.is_writable else SEALED, claim.hops)
    if found and (last := found[-1])[3:] == place[3:] and last.offset + last.length == offset:
        found[-1] = last._replace(length=last.length + size)
    else:
        found.append(place)
