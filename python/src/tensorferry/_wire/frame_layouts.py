"""Recognises a frame that is laid out like an earlier one, with a single `unpack` in place of parsing it."""

import itertools
import struct

from . import control_frames, descriptors, places, tcp_framing
from .descriptors import Descriptor

_TCP_HEADER_BYTES = 16
_RECORD_HEADER_BYTES = 8
_MAX_METADATA_ENTRIES = 16
_MESSAGES = (
    [control_frames.INLINE],
    [control_frames.PUSH],
    [control_frames.PLACES, control_frames.ANNOUNCE],
)


class FrameLayout:
    """A TCP frame that holds one whole message, and perhaps returns.

    `unpack` gives the TCP header, the frame's three counts, and then constant and variable parts in turn. The variable
    ones are the metadata's values, the places, and each return, in this order within each kind.
    """

    def __init__(self, data: bytes, descriptor: Descriptor) -> None:
        """For checked bytes whose first message had that descriptor. Raises ValueError if they are of another kind."""
        self.header = data[:_TCP_HEADER_BYTES]
        self.frame_bytes = self.total_bytes = _TCP_HEADER_BYTES + int.from_bytes(data[8:12], "little")
        """The total includes the chunk of a pushed message."""
        data = data[: self.frame_bytes]
        length = len(data) - _TCP_HEADER_BYTES
        if length <= 0 or self.header != tcp_framing.send_header(tcp_framing.CONTROL_PAIR, length):
            raise ValueError("it does not begin with a whole frame")
        self.descriptor = descriptor
        self.descriptor_bytes: slice | None = None
        """Where the frame has one. Otherwise it fits only as long as that descriptor serves."""
        self.payload_offset = 0
        self.wants_report = True
        self.places_index = 0
        self.return_indexes: list[int] = []
        self._variables: list[tuple[int, int]] = []
        first_value, kinds, offset = 0, list[int](), _TCP_HEADER_BYTES + control_frames.HEADER.size
        start = offset
        for kind, body, flag in control_frames.parse(data[_TCP_HEADER_BYTES:])[3]:
            offset += _RECORD_HEADER_BYTES
            if kind == control_frames.DESCRIPTOR and body == descriptor.data and not (kinds or self.descriptor_bytes):
                self.descriptor_bytes, first_value = slice(offset, offset + len(body)), self._next_index()
                self._add_values(offset, descriptor)
            elif kind == control_frames.RETURN and len(body) == places.RETURNED.size:
                self.return_indexes.append(self._add(offset, len(body)))
            elif kind == control_frames.INLINE and len(body) == descriptor.payload_bytes:
                self.payload_offset, self.wants_report = offset, flag
                self._variables.append((offset, -len(body)))
                kinds.append(kind)
            elif kind == control_frames.PUSH and descriptor.payload_bytes:
                self.payload_offset = self.frame_bytes + _TCP_HEADER_BYTES
                self.total_bytes = self.payload_offset + descriptor.payload_bytes
                kinds.append(kind)
            elif kind == control_frames.PLACES and flag and body:
                self.places_index = self._add(offset, len(body))
                kinds.append(kind)
            else:
                kinds.append(kind if flag and kind == control_frames.ANNOUNCE else 0)
            offset += len(body) + -len(body) % 8
        if kinds not in _MESSAGES:
            raise ValueError("it is not one whole message")
        self.keys = tuple(descriptor.metadata)
        self.values = slice(first_value, first_value + 2 * len(self.keys), 2)
        self.unpack = struct.Struct(self._format(start, len(data))).unpack_from
        self.constants = self.unpack(data)[4::2]

    def _add_values(self, offset: int, descriptor: Descriptor) -> None:
        if len(descriptor.metadata) > _MAX_METADATA_ENTRIES:
            raise ValueError("it has too much metadata")
        tail = b"".join(itertools.starmap(descriptors.entry, descriptor.metadata.items()))
        if descriptor.data != descriptors.encode(tuple(descriptor.specs.items()), descriptor.metadata)[0]:
            raise ValueError("it has bytes after its metadata")
        offset += len(descriptor.data) - len(tail)
        for key, value in descriptor.metadata.items():
            offset += len(descriptors.entry(key, value))
            self._add(offset - len(value.encode()), len(value.encode()))

    def _add(self, offset: int, size: int) -> int:
        index = self._next_index()
        self._variables.append((offset, size))
        return index

    def _next_index(self) -> int:
        return 5 + 2 * len(self._variables)

    def _format(self, offset: int, end: int) -> str:
        """A negative size is skipped, with an empty field in its place."""
        parts = [f"<{_TCP_HEADER_BYTES}s{control_frames.HEADER.format[1:]}"]
        for start, size in self._variables:
            parts.append(f"{start - offset}s{size}s" if size >= 0 else f"{start - offset}s0s{-size}x")
            offset = start + abs(size)
        return "".join(parts) + f"{end - offset}s"
