"""Ranges of shared files that arrays use, and what becomes of a file once none does."""

import bisect
import os
import sys
import time
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy
import numpy.typing

from .._transport import reactor
from . import files
from .files import HUGE_PAGE, Bytes, SharedFile

_T = TypeVar("_T")
Shape = int | tuple[int, ...]
Block = numpy.typing.NDArray[Any]
"""An array right on a file. Every view of it has it as its base, so it dies only when nothing can reach its memory."""

IDLE_S = 10
MAX_IDLE_BYTES = 256 << 20

_SWEEP_S = 0.5
_MAX_IDLE_FILES = 64
_MAX_MAPPED_FILES = 16_384
_MAX_SEARCHED_CLAIMS = 1024


class Claim(weakref.ref[Block]):
    """What is known of a block. It outlives it, since Ctrl-C would be lost in code that ran at the block's death."""

    __slots__ = ("file", "hops", "is_given", "is_lost", "is_visible", "key", "offset", "on_drop", "size")
    key: int
    file: SharedFile
    offset: int
    size: int
    hops: int
    is_visible: bool
    """Whether the program may have an array on it."""
    is_given: bool
    is_lost: bool
    """Another process may use it for ever."""
    on_drop: "Callable[[Claim], None] | None"


class Blocks:
    """All of this process's. Its methods need the reactor's lock."""

    def __init__(self) -> None:
        self.reactor = reactor.get()
        self.dropped: deque[Any] = deque()
        self._note_drop = self.dropped.append
        self._by_block: dict[int, Claim] = {}
        self._claims: dict[SharedFile, dict[int, Claim]] = {}
        """Also of the idle files, which have none."""
        self._addresses: list[int] = []
        self._by_address: dict[int, SharedFile] = {}
        self._idle: dict[SharedFile, float] = {}
        """Oldest first. A fresh page costs more than copying into it."""
        self._kept: dict[weakref.ref[Any], Block] = {}
        """The blocks that private mappings still show."""
        self._is_sweeping = False

    @property
    def has_files(self) -> bool:
        return bool(self._addresses)

    def allocate(self, shape: Shape, dtype: Any, size: int, *, visible: bool) -> tuple[Block, Claim] | None:
        """In a file of its own, or None at a limit. Its new pages are left for the caller to `populate`."""
        wanted = _file_size(size)
        file = self._idle_file(wanted)
        if file is None:
            self.collect()
            file = self._idle_file(wanted)
        if file is None:
            if files.problem() or not self.make_room(wanted, own=True):
                return None
            try:
                file = files.create(wanted)
            except OSError:
                return None
        return self.claim(file, 0, shape, dtype, visible)

    def claim(self, file: SharedFile, offset: int, shape: Shape, dtype: Any, visible: bool) -> tuple[Block, Claim]:
        block: Block = numpy.ndarray(shape, dtype, file.memory, file.lead + offset)
        claim = Claim(block, self._note_drop)
        claim.key = key = id(block)
        claim.file, claim.offset, claim.size = file, offset, block.nbytes
        claim.hops, claim.is_visible, claim.on_drop = 0, visible, None
        claim.is_given = claim.is_lost = False
        if self._idle.pop(file, None) is None and file not in self._claims:
            self._add(file)
        self._claims[file][id(claim)] = self._by_block[key] = claim
        return block, claim

    def find(self, data: Bytes) -> tuple[Block, Claim, int] | None:
        """The block that holds all of those bytes, and their offset in its file."""
        base: Any = data if data.base is None else data.base
        claim = self._by_block.get(id(base))
        if claim and claim.size == data.size and claim() is base:
            return base, claim, claim.offset
        if not self._addresses or (type(base) is numpy.ndarray and base.flags.owndata):
            return None
        address = data.__array_interface__["data"][0]
        file = self._by_address[self._addresses[bisect.bisect_right(self._addresses, address) - 1]]
        offset, claims = address - file.address, self._claims[file]
        if 0 <= offset < file.size and len(claims) <= _MAX_SEARCHED_CLAIMS:
            for claim in reversed(claims.values()):  # Memory that was given away may have come back.
                if claim.offset <= offset <= claim.offset + claim.size - data.size and (block := claim()) is not None:
                    return block, claim, offset
        return None

    def take_over(self, buffers: list[Any]) -> bool:
        """Whether only these reach the blocks that they fill and that could be given. It replaces them by equals.

        It finds out by letting go of them: a block that dies had no other user, and is claimed again at once.
        """
        claims = {index: claim for index, claim in enumerate(map(self._filled_by, buffers)) if claim is not None}
        for index in claims:
            buffers[index] = None
        revived: dict[int, Block] = {}
        is_alone = True
        for index, old in claims.items():
            if (block := old()) is not None:
                is_alone = False
            elif (block := revived.get(id(old))) is None:
                block, new = self.claim(old.file, old.offset, old.size, numpy.uint8, True)
                new.hops, new.is_lost, new.on_drop = old.hops, old.is_lost, old.on_drop
                old.on_drop, revived[id(old)] = None, block
            buffers[index] = block.reshape(-1).view(numpy.uint8)
        return is_alone

    def collect(self) -> None:
        """Acts on the blocks that have died."""
        while self.dropped:
            claim: Claim = self.dropped.popleft()
            file = claim.file
            claims = self._claims[file]
            del claims[id(claim)]
            if self._by_block.get(claim.key) is claim:
                del self._by_block[claim.key]
            if claim.is_lost:
                file.is_reusable = False
            if not claims:
                self._idle[file] = time.monotonic()
                if not file.is_reusable:
                    self._remove(file)
                elif len(self._idle) > _MAX_IDLE_FILES:
                    self._remove(next(iter(self._idle)))
            if claim.on_drop:
                claim.on_drop(claim)

    def make_room(self, size: int, *, own: bool) -> bool:
        """Before a new file is opened. Returns whether it may keep a descriptor.

        Idle files are trimmed only here, so a steady load never loses one, and all together take little over its peak.
        """
        alike = [file for file in self._idle if (file.source is None) == own]
        excess = sum(file.size for file in alike) - max(MAX_IDLE_BYTES, 0 if own else 4 * size)
        while excess > 0:
            excess -= alike[0].size
            self._remove(alike.pop(0))
        alike.clear()
        most = files.max_descriptors()
        while self._idle and SharedFile.open_count >= most:
            self._remove(next(iter(self._idle)))
        return SharedFile.open_count < most

    def may_map_more(self) -> bool:
        return len(self._claims) < _MAX_MAPPED_FILES

    def forget_files_of(self, source: object) -> None:
        for file in [each for each in self._claims if each.source is source]:
            file.is_reusable = False
            if file in self._idle:
                self._remove(file)

    def seal(self, file: SharedFile) -> SharedFile | None:
        """A read-only twin of a writable file, to which this process then writes no more. None at a limit."""
        try:
            twin = file.read_only()
            self._make_private(file)
        except OSError:
            return None
        if not any(claim.is_given for claim in self._claims[file].values()):  # A peer may have yet to open it.
            file.close_descriptor()  # The twin has its place.
        return twin

    def copy_on_write(self, array: Bytes) -> Bytes | None:
        """The same bytes, in a mapping whose writes no other array sees."""
        found = self.find(array)
        if not found or found[1].file.descriptor < 0 or found[1].file.is_writable:
            return None
        block, claim, offset = found
        try:
            private = claim.file.copy_on_write(offset, array.size)
        except OSError:
            return None
        self._kept[weakref.ref(private.base, self._kept.pop)] = block
        return private

    def before_fork(self) -> None:
        """Each process must see only its own later writes, as with any array, and neither may return the memory."""
        self.collect()
        for file, claims in self._claims.items():
            visible = [claim for claim in claims.values() if claim.is_visible]
            for claim in visible:
                claim.is_lost = True
            if visible and file.is_writable:
                self._make_private(file)

    def in_child(self) -> None:
        """Keeps only the mappings that arrays need, so that a child holds no memory that it cannot reach."""
        for file, claims in self._claims.items():
            file.close_descriptor()
            if not any(claim.is_visible for claim in claims.values()):
                file.memory.close()
        self._claims, self._by_block, self._by_address, self._idle = {}, {}, {}, {}

    def _filled_by(self, data: Bytes) -> Claim | None:
        claim = found[1] if data.size and (found := self.find(data)) else None
        return claim if claim and claim.size == data.size and claim.file.is_writable and not claim.is_given else None

    def _idle_file(self, size: int) -> SharedFile | None:
        for file in reversed(self._idle):
            if file.size == size and file.source is None:
                return file
        return None

    def _add(self, file: SharedFile) -> None:
        self._claims[file], self._by_address[file.address] = {}, file
        bisect.insort(self._addresses, file.address)
        if not self._is_sweeping:
            self._is_sweeping = True
            self.reactor.later(_SWEEP_S, self._sweep)

    def _remove(self, file: SharedFile) -> None:
        file.is_reusable = False
        del self._idle[file], self._claims[file], self._by_address[file.address]
        del self._addresses[bisect.bisect_left(self._addresses, file.address)]

    def _make_private(self, file: SharedFile) -> None:
        """Its arrays become ordinary memory of this process, with no copy, and are never reused."""
        file.make_private()
        for claim in self._claims[file].values():
            claim.is_lost = True

    def _sweep(self) -> None:
        self.collect()
        oldest = time.monotonic() - IDLE_S
        for file in [file for file, since in self._idle.items() if since <= oldest]:
            self._remove(file)
        self._is_sweeping = bool(self._claims)
        if self._is_sweeping:
            self.reactor.later(_SWEEP_S, self._sweep)


_current: Blocks | None = None


def get() -> Blocks:
    global _current
    if _current is None:
        with reactor.lock:
            _current = _current or Blocks()
    return _current


def with_blocks(work: Callable[[Blocks], _T]) -> _T | None:
    """For any thread. Returns None at exit and in a finalizer, where the work cannot be done."""
    if sys.is_finalizing() or (blocks := _current or get()).reactor.is_calling:
        return None
    return blocks.reactor.run(partial(work, blocks))


def copy_on_write(array: Bytes) -> Bytes | None:
    """For any thread. None if those are not sealed bytes of a shared file."""
    return with_blocks(lambda blocks: blocks.copy_on_write(array)) if _current else None


def _file_size(size: int) -> int:
    """Rounded up, so that arrays of about one size share their files, and to whole huge pages if it has any."""
    step = max(1 << max(size.bit_length() - 3, 0), HUGE_PAGE if size > HUGE_PAGE else 64 << 10)
    return size + -size % step


def _before_fork() -> None:
    reactor.lock.acquire()
    if _current and _current.reactor.is_usable:
        _current.reactor.run(_current.before_fork)


def _in_child() -> None:
    global _current
    blocks, _current = _current, None
    reactor.lock.release()
    if blocks:
        blocks.in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=reactor.lock.release, after_in_child=_in_child)
