"""Control frames and their records, as bytes."""

import struct
from typing import Any

from .._values.errors import violation

DESCRIPTOR, INLINE, ANNOUNCE, READY, DECLINED, CANCEL, CONFIRM_ALL, GOODBYE, PUSH = range(1, 10)
PLACES, RETURN, CANNOT_MAP, CANCEL_REQUEST = range(10, 14)

U32_MASK = 0xFFFF_FFFF
MIN_CHUNK_BYTES = 2048

HEADER = struct.Struct("<IIQ")
"""This frame's number, frames received, messages settled."""
U32 = struct.Struct("<I")
U64 = struct.Struct("<Q")
GRANT = struct.Struct("<QQIIHH")
"""Message, offset, length, chunk number, sender's NIC, receiver's NIC."""
RECORD = struct.Struct("<BBxxI")
_record_at = RECORD.unpack_from
PADDING = [bytes(-length % 8) for length in range(8)]


def record(kind: int, body: bytes = b"", flag: bool = False) -> bytes:
    return RECORD.pack(kind, flag, len(body)) + body + PADDING[len(body) & 7]


def fields(layout: struct.Struct, body: bytes) -> tuple[Any, ...]:
    if len(body) < layout.size:
        raise violation("a record is cut short")
    return layout.unpack_from(body)


class FrameBuilder:
    __slots__ = ("_room", "records")

    def __init__(self, frame_bytes: int) -> None:
        self._room = frame_bytes - HEADER.size
        self.records: list[bytes] = []

    def add(self, record: bytes) -> bool:
        """Returns whether it fitted."""
        if len(record) > self._room:
            return False
        self._room -= len(record)
        self.records.append(record)
        return True

    def finish(self, number: int, received: int, settled: int) -> bytes:
        return HEADER.pack(number & U32_MASK, received & U32_MASK, settled) + b"".join(self.records)


def longest_body(frame_bytes: int) -> int:
    return (frame_bytes - HEADER.size - RECORD.size) // 8 * 8


def parse(frame: bytes) -> tuple[int, int, int, list[tuple[int, bytes, bool]]]:
    """Its header's three fields, and each record's type, body and flag."""
    offset, end = 16, len(frame)
    if end < offset:
        raise violation("a frame is shorter than its header")
    records = []
    while offset < end:
        start = offset + 8
        if start > end:
            raise violation("a frame ends within a record's header")
        kind, flags, length = _record_at(frame, offset)
        if start + length > end:
            raise violation("a record runs past its frame")
        records.append((kind, frame[start : start + length], flags & 1 == 1))
        offset = start + (length + 7 & ~7)
    number, received, settled = HEADER.unpack_from(frame)
    return number, received, settled, records
