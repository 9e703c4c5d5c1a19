"""Ranges of shared files that arrays use, and what becomes of a file once none does."""

import bisect
import contextlib
import os
import sys
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

import numpy
import numpy.typing

from .._transport import reactor
from . import files
from .files import HUGE_PAGE, SharedFile

_T = TypeVar("_T")
Bytes = numpy.typing.NDArray[numpy.uint8]

IDLE_S = 10
MAX_IDLE_BYTES = 256 << 20

_SWEEP_S = 0.5
_MAX_IDLE_FILES = 64
_MAX_MAPPED_FILES = 16_384
_MAX_SEARCHED_CLAIMS = 64


class Block:
    """The base of an array and of every view of it, so it dies only when nothing can reach the memory."""

    __slots__ = ("__array_interface__", "__weakref__", "claim", "keeps")
    claim: "Claim"

    def __init__(self, address: int, size: int, writable: bool, keeps: object) -> None:
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (address, not writable)}
        self.keeps = keeps


class Claim(weakref.ref[Block]):
    """What is known of a block. It outlives it, since Ctrl-C would be lost in code that ran at the block's death."""

    __slots__ = ("file", "hops", "is_given", "is_lost", "is_visible", "offset", "on_drop", "size")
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
        self._claims: dict[SharedFile, dict[int, Claim]] = {}
        self._starts: dict[int, Claim] = {}
        self._addresses: list[int] = []
        self._by_address: dict[int, SharedFile] = {}
        self._idle: dict[SharedFile, float] = {}
        """Files with no block, oldest first. A fresh page costs more than copying into it."""
        self._is_sweeping = False

    def allocate(self, size: int, *, visible: bool) -> Block | None:
        """In a file of its own, or None at a limit. Its new pages are left for the caller to `populate`."""
        self.collect()
        wanted = _file_size(size)
        for file in reversed(self._idle):
            if file.size == wanted and file.source is None:
                break
        else:
            if files.problem() or not self.make_room(wanted, own=True):
                return None
            try:
                file = files.create(wanted)
            except OSError:
                return None
        return self.claim(file, 0, size, visible=visible)

    def claim(
        self, file: SharedFile, offset: int, size: int, *, visible: bool, on_drop: Callable[[Claim], None] | None = None
    ) -> Block:
        block = Block(file.address + offset, size, file.is_writable, file)
        claim = block.claim = Claim(block, self.dropped.append)
        claim.file, claim.offset, claim.size, claim.hops = file, offset, size, 0
        claim.is_visible, claim.is_given, claim.is_lost, claim.on_drop = visible, False, False, on_drop
        if file not in self._claims:
            self._claims[file] = {}
            self._idle.pop(file, None)
            self._by_address[file.address] = file
            bisect.insort(self._addresses, file.address)
        self._claims[file][id(claim)] = self._starts[file.address + offset] = claim
        if not self._is_sweeping:
            self._is_sweeping = True
            self.reactor.later(_SWEEP_S, self._sweep)
        return block

    def find(self, array: Bytes) -> tuple[Block, int] | None:
        """The block that holds all of those bytes, and their offset in its file."""
        if not self._addresses:
            return None
        address = array.__array_interface__["data"][0]
        file = self._by_address[self._addresses[bisect.bisect_right(self._addresses, address) - 1]]
        offset, claims = address - file.address, self._claims[file]
        if not 0 <= offset < file.size:
            return None
        start = self._starts.get(address)
        # The newest first: memory that was given away may have come back.
        for claim in reversed(claims.values()) if len(claims) <= _MAX_SEARCHED_CLAIMS else (start,) if start else ():
            if claim.offset <= offset <= claim.offset + claim.size - array.size and (block := claim()):
                return block, offset
        return None

    def collect(self) -> None:
        """Acts on the blocks that have died."""
        while self.dropped:
            claim: Claim = self.dropped.popleft()
            file, claims = claim.file, self._claims[claim.file]
            del claims[id(claim)]
            if self._starts.get(file.address + claim.offset) is claim:
                del self._starts[file.address + claim.offset]
            if claim.is_lost:
                file.is_reusable = False
            if not claims:
                del self._claims[file], self._by_address[file.address]
                del self._addresses[bisect.bisect_left(self._addresses, file.address)]
                if file.is_reusable:
                    self._idle[file] = time.monotonic()
                    if len(self._idle) > _MAX_IDLE_FILES:
                        del self._idle[next(iter(self._idle))]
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
            del self._idle[alike.pop(0)]
        alike.clear()
        most = files.max_descriptors()
        while self._idle and SharedFile.open_count >= most:
            del self._idle[next(iter(self._idle))]
        return SharedFile.open_count < most

    def may_map_more(self) -> bool:
        return len(self._claims) < _MAX_MAPPED_FILES

    def forget_files_of(self, source: object) -> None:
        for file in [each for each in (*self._idle, *self._claims) if each.source is source]:
            file.is_reusable = False
            self._idle.pop(file, None)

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
        if not found or found[0].claim.file.descriptor < 0 or found[0].claim.file.is_writable:
            return None
        with contextlib.suppress(OSError):
            mapping, start = found[0].claim.file.copy_on_write(found[1], array.size)
            return numpy.asarray(Block(mapping.address + start, array.size, True, (mapping, found[0])))
        return None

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
        for file in (*self._idle, *self._claims):
            if any(claim.is_visible for claim in self._claims.get(file, {}).values()):
                file.close_descriptor()
            else:
                file.close()
        self._claims, self._starts, self._by_address, self._idle = {}, {}, {}, {}

    def _make_private(self, file: SharedFile) -> None:
        """Its arrays become ordinary memory of this process, with no copy, and are never reused."""
        file.make_private()
        for claim in self._claims[file].values():
            claim.is_lost = True

    def _sweep(self) -> None:
        self.collect()
        oldest = time.monotonic() - IDLE_S
        self._idle = {file: since for file, since in self._idle.items() if since > oldest}
        self._is_sweeping = bool(self._claims or self._idle)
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
    results: list[_T | None] = [None]
    if not sys.is_finalizing() and not (blocks := get()).reactor.is_calling:
        blocks.reactor.run(lambda: results.append(work(blocks)))
    return results.pop()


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
