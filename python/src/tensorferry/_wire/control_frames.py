"""Control frames and their records, as bytes."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._values.errors import violation

DESCRIPTOR, INLINE, ANNOUNCE, READY, DECLINED, CANCEL, CONFIRM_ALL, GOODBYE, PUSH = range(1, 10)

U32_MASK = 0xFFFF_FFFF
MIN_CHUNK_BYTES = 2048

HEADER = struct.Struct("<IIQ")
"""This frame's number, frames received, messages settled."""
U32 = struct.Struct("<I")
U64 = struct.Struct("<Q")
GRANT = struct.Struct("<QQIIHH")
"""Message, offset, length, chunk number, sender's NIC, receiver's NIC."""
_RECORD = struct.Struct("<BBxxI")


class Record(NamedTuple):
    type: int
    flag: bool = False
    body: bytes = b""

    def fields(self, layout: struct.Struct) -> tuple[Any, ...]:
        if len(self.body) < layout.size:
            raise violation(f"a record of type {self.type} is cut short")
        return layout.unpack_from(self.body)


class FrameBuilder:
    def __init__(self, frame_bytes: int) -> None:
        self._room = frame_bytes - HEADER.size
        self._parts: list[bytes] = []

    @property
    def is_empty(self) -> bool:
        return not self._parts

    def add(self, record: Record) -> bool:
        """Returns whether it fitted."""
        padding = -len(record.body) % 8
        size = _RECORD.size + len(record.body) + padding
        if size > self._room:
            return False
        self._room -= size
        self._parts += (_RECORD.pack(record.type, record.flag, len(record.body)), record.body, bytes(padding))
        return True

    def finish(self, number: int, received: int, settled: int) -> bytes:
        return b"".join((HEADER.pack(number & U32_MASK, received & U32_MASK, settled), *self._parts))


def longest_body(frame_bytes: int) -> int:
    return (frame_bytes - HEADER.size - _RECORD.size) // 8 * 8


def header(frame: bytes) -> tuple[int, ...]:
    if len(frame) < HEADER.size:
        raise violation("a frame is shorter than its header")
    return HEADER.unpack_from(frame)


def records(frame: bytes) -> Iterator[Record]:
    offset = HEADER.size
    while offset < len(frame):
        start = offset + _RECORD.size
        if start > len(frame):
            raise violation("a frame ends within a record's header")
        kind, flags, length = _RECORD.unpack_from(frame, offset)
        if start + length > len(frame):
            raise violation("a record runs past its frame")
        yield Record(kind, bool(flags & 1), frame[start : start + length])
        offset = start + length + -length % 8
