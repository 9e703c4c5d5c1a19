"""The sender's half of the hand-over: where a payload will lie, and what the peer holds."""

import time
from collections import deque
from collections.abc import Sequence

import numpy

from .._arrays.dtypes import Array
from .._arrays.views import Prepared
from .._memory import files
from .._memory.blocks import IDLE_S, Block, Blocks, Claim
from .._wire import places
from .._wire.places import GIVEN, PLACE, SEALED

MIN_BYTES = 32 << 10
"""Below this, a copy through the socket is cheaper than the book-keeping."""
MAX_COPIED_BYTES = 1 << 30
"""More goes through the socket, which needs no second copy in memory if the receiver has arrays of its own."""
COPY_STEP_BYTES = 8 << 20
"""Bounds how long a copy holds the lock."""

_MIN_SHARED_TENSOR_BYTES = 4096
_BYTE = numpy.dtype(numpy.uint8)

_Part = tuple[Claim, int, int]
"""A block, and the offset in its file and the size of some of the payload."""


class Placement:
    """One payload's blocks. What was not shareable is copied into a new one, in steps."""

    __slots__ = ("blocks", "copies", "given", "parts", "ready_bytes", "since")

    def __init__(self, parts: list[_Part], blocks: list[tuple[Block, Claim]], ready_bytes: int) -> None:
        self.parts = parts
        self.blocks = blocks
        self.ready_bytes = ready_bytes
        self.copies: deque[tuple[int, Array]] | None = None
        """What is still to copy into the last block, and where."""
        self.given: Sequence[tuple[Claim, object]] = ()
        """With what the user passed for each."""
        self.since = 0.0

    def places(self) -> bytes:
        packed = []
        for claim, offset, size in self.parts:
            file, kind = claim.file, GIVEN if claim.file.is_writable else SEALED
            packed.append(PLACE.pack(file.id, offset, size, file.descriptor, kind, claim.hops))
        return b"".join(packed)

    def buffers(self) -> list[Array]:
        """The payload, for a peer that asks for chunks after all."""
        return [claim.file.bytes(offset, size) for claim, offset, size in self.parts]

    def copy_some(self) -> None:
        (target, claim), left = self.blocks[-1], COPY_STEP_BYTES
        while self.copies and left > 0:
            offset, source = self.copies.popleft()
            if source.size > left:
                self.copies.appendleft((offset + left, source[left:]))
                source = source[:left]
            stop = offset + source.size
            if claim.file.populated < stop:
                claim.file.populate(stop)
            target[offset:stop] = source
            left -= source.size
        self.ready_bytes += COPY_STEP_BYTES - left


class Giver:
    def __init__(self, blocks: Blocks, problem: str | None) -> None:
        self.problem = problem
        """Why nothing is handed over."""
        self._blocks = blocks
        self._held: dict[int, Placement] = {}
        self._max_held = 0 if problem else files.max_descriptors() // 4
        self._is_sweeping = False

    def plan(self, prepared: Prepared, give: bool) -> Placement | None:
        """None if it must go through the socket. Raises ValueError for memory that is no longer the program's."""
        if self.problem and not self._blocks.has_files:
            return None
        if len(prepared.buffers) == 1 and not self.problem and (lone := self._plan_one(prepared, give)):
            return lone
        parts: list[tuple[Claim | None, int, int]] = []
        blocks: list[tuple[Block, Claim]] = []
        given: dict[int, tuple[Claim, object]] = {}
        copies: deque[tuple[int, Array]] = deque()
        copied = shared = 0
        for index, data in enumerate(prepared.buffers):
            size = data.size
            if size >= _MIN_SHARED_TENSOR_BYTES and (found := self._blocks.find(data)):
                block, claim, offset = found
                if claim.is_given:
                    name = prepared.specs[index][0]
                    raise ValueError(f"tensor {name!r} has been given away: use a new one for each message, or seal it")
                if _can_share(claim, offset, size, give and id(claim) not in given):
                    blocks.append((block, claim))
                    parts.append((claim, offset, size))
                    shared += size
                    if claim.file.is_writable:
                        given[id(claim)] = claim, prepared.sources[index]
                    continue
            if size and not self.problem:
                if copied:
                    copied += -copied % places.alignment(prepared.specs[index][1], size)
                copies.append((copied, data))
                parts.append((None, copied, size))
                copied += size
        if self.problem or copied > MAX_COPIED_BYTES:
            return None
        if copied:
            target = self._blocks.allocate(copied, _BYTE, copied, visible=False)
            if target is None:
                return None
            blocks.append(target)
        placement = Placement(_joined(parts, blocks[-1][1]), blocks, shared)
        placement.copies, placement.given = copies, [*given.values()]
        return placement if len(placement.parts) <= places.MAX_PLACES else None

    def _plan_one(self, prepared: Prepared, give: bool) -> Placement | None:
        """The usual message, without the lists that several tensors need."""
        data = prepared.buffers[0]
        size, found = data.size, self._blocks.find(data)
        if found is None:
            target = self._blocks.allocate(size, _BYTE, size, visible=False) if size <= COPY_STEP_BYTES else None
            if target is None:
                return None
            if target[1].file.populated < size:
                target[1].file.populate(size)
            target[0][:] = data
            return Placement([(target[1], 0, size)], [target], size)
        block, claim, offset = found
        if claim.is_given or not (claim.file.is_writable and _can_share(claim, offset, size, give)):
            return None
        placement = Placement([(claim, offset, size)], [(block, claim)], size)
        placement.given = ((claim, prepared.sources[0]),)
        return placement

    def hold(self, number: int, placement: Placement) -> None:
        """From here on, the peer may use those blocks."""
        for claim, source in placement.given:
            claim.is_given = True
            if isinstance(source, numpy.ndarray):
                source.flags.writeable = False
        placement.since = time.monotonic()
        self._held[number] = placement
        if len(self._held) > self._max_held:  # A peer that keeps everything must not use up the descriptors.
            self._let_go(next(iter(self._held)))
        if not self._is_sweeping:
            self._is_sweeping = True
            self._blocks.reactor.later(IDLE_S, self._sweep)

    def on_return(self, number: int, how: int) -> None:
        if how == places.DONE:
            self._held.pop(number, None)
        elif how not in (places.NOT_WANTED, places.NOT_POSSIBLE):
            self._let_go(number)
        elif held := self._held.pop(number, None):
            for claim, _ in held.given:
                claim.is_given = False

    def end(self) -> None:
        for number in list(self._held):
            self._let_go(number)

    def _let_go(self, number: int) -> None:
        """The peer may write to these for ever, so they are never reused. The system frees them after it."""
        if held := self._held.pop(number, None):
            for _, claim in held.blocks:
                claim.is_lost = True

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


def _joined(parts: list[tuple[Claim | None, int, int]], new: Claim) -> list[_Part]:
    """Neighbours share one place. None stands for the new block."""
    joined: list[_Part] = []
    for own, offset, size in parts:
        claim = new if own is None else own
        if joined:
            last, start, length = joined[-1]
            if last.file is claim.file and last.hops == claim.hops and start + length == offset:
                joined[-1] = last, start, length + size
                continue
        joined.append((claim, offset, size))
    return joined
