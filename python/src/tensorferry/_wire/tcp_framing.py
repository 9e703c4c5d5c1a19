"""The TCP framing: preambles, and frames that hold a bootstrap message or a send."""

import struct
from typing import Protocol

from .._values.errors import ChannelError, violation

MAGIC = b"TFERRY"
VERSION = 1
BOOTSTRAP, LANE, TLS_REQUIRED = range(3)
TLS_FIRST_BYTE = 0x16
MAX_MESSAGE_BYTES = 1 << 20
MAX_SEND_BYTES = 4 << 20

CONTROL_PAIR = 1
BULK_PAIR = 2
"""This end's numbers for the two queue pairs of its one cell."""

_PREAMBLE_BYTES = 8
HEADER = struct.Struct("<4I")
_MESSAGE, SEND = 1, 2
# Small, since what it holds of a chunk is copied.
SCRATCH_BYTES = 24 << 10


def preamble(role: int) -> bytes:
    return MAGIC + bytes((VERSION, role))


def message(data: bytes) -> bytes:
    return HEADER.pack(_MESSAGE, 0, len(data), 0) + data


def send_header(pair: int, length: int, immediate: int = 0) -> bytes:
    return HEADER.pack(SEND, pair, length, immediate)


def prompt(length: int) -> bytes:
    """A send that a listener skips. Its line ends make a server of another kind answer or hang up."""
    return send_header(0, length) + b"\r\n" * (length // 2)


class Handler(Protocol):
    def on_preamble(self, version: int, role: int) -> None: ...

    def on_foreign_start(self, first_byte: int) -> None:
        """The stream does not begin with a preamble."""

    def message_limit(self) -> int: ...

    def on_message(self, data: bytes) -> None: ...


class SendHandler(Protocol):
    frame_limit: int

    def on_frame(self, data: bytes, immediate: int) -> None: ...

    def on_chunk_start(self, length: int, immediate: int) -> None: ...

    def chunk_space(self, offset: int) -> list[memoryview]:
        """Where the chunk's bytes from `offset` on go, or the first of them. Empty to drop them."""

    def on_chunk_end(self) -> None: ...


class Parser:
    """Cuts a stream into frames. The caller reads into `space()`, so a chunk goes straight to its arrays."""

    def __init__(self, handler: Handler, *, is_greeted: bool = False) -> None:
        self._handler = handler
        self.sends: SendHandler | None = None
        """Set once the queue pairs are connected."""
        self._scratch = memoryview(bytearray(SCRATCH_BYTES))
        self._all_scratch = [self._scratch]
        self.unparsed = bytearray()
        self._needed = 0
        """How long `unparsed` must be before it is worth another look."""
        self._is_greeted = is_greeted
        self._chunk_handler: SendHandler | None = None
        self._done = 0
        self.send_bytes_left = 0
        """Still to come of a send that needs no parsing: a chunk, or one to skip."""

    def space(self) -> list[memoryview]:
        if not self.send_bytes_left:
            return self._all_scratch
        views = self._chunk_handler.chunk_space(self._done) if self._chunk_handler else []
        return views or [self._scratch[: self.send_bytes_left]]

    def advance(self, count: int) -> None:
        """That many bytes have been read into the last `space()`."""
        if self.send_bytes_left:
            self._pass(count)
            return
        if self.unparsed:
            self.unparsed += self._scratch[:count]
            if len(self.unparsed) < self._needed:
                return
            data = bytes(self.unparsed)
            self.unparsed.clear()
            self.parse(data)
        else:
            self.parse(self._scratch[:count].tobytes())

    def parse(self, data: bytes) -> None:
        """For bytes that follow the end of a frame."""
        offset = 0
        while offset < len(data):
            if self.send_bytes_left:
                used = self._copy(memoryview(data)[offset:])
            else:
                used = self._parse_frame(data, offset) if self._is_greeted else self._parse_preamble(data)
            if not used:
                self.unparsed += data[offset:]
                return
            offset += used

    def _parse_preamble(self, data: bytes) -> int:
        """This and the next two return how many bytes they have used."""
        if not MAGIC.startswith(data[: len(MAGIC)]):
            self._handler.on_foreign_start(data[0])
            raise ChannelError("the peer does not speak Tensorferry: check the address", "INCOMPATIBLE")
        if len(data) < _PREAMBLE_BYTES:
            return 0
        self._is_greeted = True
        self._handler.on_preamble(*data[len(MAGIC) : _PREAMBLE_BYTES])
        return _PREAMBLE_BYTES

    def _parse_frame(self, data: bytes, offset: int) -> int:
        start = offset + HEADER.size
        if len(data) < start:
            self._needed = HEADER.size
            return 0
        kind, pair, length, immediate = HEADER.unpack_from(data, offset)
        sends = self.sends
        if kind == _MESSAGE:
            limit, sends = self._handler.message_limit(), None
        elif kind != SEND or length > MAX_SEND_BYTES:
            raise violation(f"a TCP frame has the type {kind} and {length} bytes")
        elif pair == CONTROL_PAIR and sends:
            limit = sends.frame_limit
        elif pair in (CONTROL_PAIR, BULK_PAIR) and not sends:
            raise violation("it sent on a queue pair before that was ready")
        else:
            self._chunk_handler, self._done, self.send_bytes_left = sends if pair == BULK_PAIR else None, 0, length
            if self._chunk_handler:
                self._chunk_handler.on_chunk_start(length, immediate)
            self._pass(0)
            return HEADER.size
        if length > limit:
            raise violation(f"a {'message' if kind == _MESSAGE else 'frame'} has {length} bytes, not {limit} or fewer")
        if len(data) < start + length:
            self._needed = HEADER.size + length
            return 0
        if sends:
            sends.on_frame(data[start : start + length], immediate)
        else:
            self._handler.on_message(data[start : start + length])
        return HEADER.size + int(length)

    def _copy(self, data: memoryview) -> int:
        """Moves bytes of a chunk that were read together with its header."""
        count = 0
        for view in self.space():
            part = data[count : count + len(view)]
            view[: len(part)] = part
            count += len(part)
        self._pass(count)
        return count

    def _pass(self, count: int) -> None:
        self._done += count
        self.send_bytes_left -= count
        if self._chunk_handler and not self.send_bytes_left:
            self._chunk_handler.on_chunk_end()
