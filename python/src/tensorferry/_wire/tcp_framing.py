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
_HEADER = struct.Struct("<4I")
_MESSAGE, _SEND = 1, 2
# Small, since what it holds of a chunk is copied.
_SCRATCH_BYTES = 16 << 10


def preamble(role: int) -> bytes:
    return MAGIC + bytes((VERSION, role))


def message(data: bytes) -> bytes:
    return _HEADER.pack(_MESSAGE, 0, len(data), 0) + data


def send_header(pair: int, length: int, immediate: int = 0) -> bytes:
    return _HEADER.pack(_SEND, pair, length, immediate)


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

    def on_frame(self, data: bytes) -> None: ...

    def on_chunk_start(self, length: int, immediate: int) -> None: ...

    def chunk_space(self, offset: int) -> list[memoryview]:
        """Where the chunk's bytes from `offset` on go, or the first of them. Empty to drop them."""

    def on_chunk_end(self) -> None: ...


class Parser:
    """Cuts a stream into frames. The caller reads into `space()`, so a chunk goes straight to its arrays."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self.sends: SendHandler | None = None
        """Set once the queue pairs are connected."""
        self._scratch = memoryview(bytearray(_SCRATCH_BYTES))
        self._buffer = bytearray()
        self._greeted = False
        self._chunk_handler: SendHandler | None = None
        self._done = 0
        self._left = 0
        """Bytes still to come of a send that is not buffered: a chunk, or one to skip."""

    @property
    def is_within_send(self) -> bool:
        """Whether the next bytes need no parsing."""
        return self._left > 0

    def space(self) -> list[memoryview]:
        if not self._left:
            return [self._scratch]
        views = self._chunk_handler.chunk_space(self._done) if self._chunk_handler else []
        return views or [self._scratch[: self._left]]

    def advance(self, count: int) -> None:
        """That many bytes have been read into the last `space()`."""
        if self._left:
            self._pass(count)
            return
        self._buffer += self._scratch[:count]
        while self._buffer and self._parse_next():
            pass

    def _parse_next(self) -> bool:
        if self._left:
            self._copy_buffered()
            return True
        return self._parse_frame() if self._greeted else self._parse_preamble()

    def _parse_preamble(self) -> bool:
        if not MAGIC.startswith(self._buffer[: len(MAGIC)]):
            self._handler.on_foreign_start(self._buffer[0])
            raise ChannelError("the peer does not speak Tensorferry: check the address", "INCOMPATIBLE")
        if len(self._buffer) < _PREAMBLE_BYTES:
            return False
        self._greeted = True
        self._handler.on_preamble(*self._take(_PREAMBLE_BYTES)[len(MAGIC) :])
        return True

    def _parse_frame(self) -> bool:
        if len(self._buffer) < _HEADER.size:
            return False
        kind, pair, length, immediate = _HEADER.unpack_from(self._buffer)
        if kind == _MESSAGE:
            limit, deliver = self._handler.message_limit(), self._handler.on_message
        elif kind != _SEND or length > MAX_SEND_BYTES:
            raise violation(f"a TCP frame has the type {kind} and {length} bytes")
        elif pair in (CONTROL_PAIR, BULK_PAIR) and not self.sends:
            raise violation("it sent on a queue pair before that was ready")
        elif pair == CONTROL_PAIR and self.sends:
            limit, deliver = self.sends.frame_limit, self.sends.on_frame
        else:
            self._take(_HEADER.size)
            self._chunk_handler, self._done, self._left = self.sends if pair == BULK_PAIR else None, 0, length
            if self._chunk_handler:
                self._chunk_handler.on_chunk_start(length, immediate)
            self._pass(0)
            return True
        if length > limit:
            raise violation(f"a {'message' if kind == _MESSAGE else 'frame'} has {length} bytes, not {limit} or fewer")
        if len(self._buffer) < _HEADER.size + length:
            return False
        deliver(self._take(_HEADER.size + length)[_HEADER.size :])
        return True

    def _copy_buffered(self) -> None:
        """Moves bytes of a chunk that were read together with its header."""
        count = 0
        for view in self.space():
            part = self._take(len(view))
            view[: len(part)] = part
            count += len(part)
        self._pass(count)

    def _pass(self, count: int) -> None:
        self._done += count
        self._left -= count
        if self._chunk_handler and not self._left:
            self._chunk_handler.on_chunk_end()

    def _take(self, count: int) -> bytes:
        taken = bytes(self._buffer[:count])
        del self._buffer[:count]
        return taken
