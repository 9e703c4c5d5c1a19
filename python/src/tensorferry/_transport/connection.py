"""One non-blocking socket, with or without TLS."""

import contextlib
import itertools
import selectors
import socket
import ssl
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from .._values.errors import ChannelError
from .._wire import tcp_framing
from .reactor import Reactor, Timer, log, new_socket

_MAX_VIEWS = 512
"""For one system call: below every system's IOV_MAX."""

# A turn is short, so that one busy channel cannot hold up the others' heartbeats.
_CALLS_PER_TURN = 16
_LINGER_S = 2
_READ, _WRITE = selectors.EVENT_READ, selectors.EVENT_WRITE
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Owner(Protocol):
    def on_open(self, certificate: dict[str, Any] | None) -> None: ...

    def read_space(self) -> list[memoryview]: ...

    def on_read(self, count: int) -> None: ...

    def next_output(self) -> Sequence[bytes | memoryview]:
        """Called once all earlier output is written."""

    def end(self, error: ChannelError) -> None: ...


class Connection:
    """Whatever a call of the owner raises ends the owner."""

    def __init__(self, reactor: Reactor, sock: socket.socket, owner: Owner) -> None:
        self._reactor = reactor
        self._socket = sock
        self._owner: Owner | None = owner
        self._output: deque[memoryview] = deque()
        self._events = 0
        self._step: Callable[[int], None] = self._transfer
        self._can_gather = hasattr(sock, "sendmsg")
        self._can_write = False
        self._is_flush_due = False
        self._linger: Timer | None = None
        self._tls: ssl.SSLContext | None = None

    @property
    def views_per_read(self) -> int:
        return _MAX_VIEWS if self._can_gather else 1

    def start(self, tls: ssl.SSLContext | None, dialled_host: str | None) -> None:
        with contextlib.suppress(OSError):
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._tls = tls
        self._watch(_READ)
        if tls is None:
            self._step = self._open
        elif dialled_host is None:
            self._step = self._await_first_byte
        else:
            self._step = lambda events: self._begin_tls(dialled_host)
        self._on_ready(0)

    def stop_pacing(self) -> None:
        """For loopback, where pacing only slows a connection down."""
        if option := getattr(socket, "TCP_CONGESTION", None):
            with contextlib.suppress(OSError):
                self._socket.setsockopt(socket.IPPROTO_TCP, option, b"reno")

    def flush(self) -> None:
        """The owner may have output. It is asked later in this turn, so that what piles up shares a frame."""
        if not self._is_flush_due:
            self._is_flush_due = True
            self._reactor.soon(self._flush_now)

    def detach(self) -> None:
        """Copies the output under way, whose memory is about to go back to the user."""
        if self._output:
            self._output = deque([memoryview(b"".join(self._output))])

    def finish(self, last: bytes = b"") -> None:
        """Writes what is due, and reads to the end: a close with input unread would destroy that output."""
        self._owner = None
        if self._can_write and last:
            self._output.append(memoryview(last))
        self.detach()
        self._linger = self._reactor.later(_LINGER_S, self.close)
        self._step = self._drain
        self._on_ready(0)

    def close(self) -> None:
        self._owner = None
        self._can_write = False
        self._output.clear()
        if self._linger:
            self._linger.cancel()
        self._reactor.close(self._socket)

    def _flush_now(self) -> None:
        self._is_flush_due = False
        if self._owner and self._can_write:
            self._on_ready(_WRITE)

    def _on_ready(self, events: int) -> None:
        if self._socket.fileno() < 0:
            return
        try:
            self._step(events)
        except Exception as error:
            if self._owner:
                self._owner.end(_explain(error))
            else:
                self.close()

    def _watch(self, events: int) -> None:
        if events != self._events:
            self._events = events
            self._reactor.watch(self._socket, events, self._on_ready)

    def _await_first_byte(self, events: int) -> None:
        try:
            first = self._socket.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return
        if first == tcp_framing.MAGIC[:1]:
            self._socket.send(tcp_framing.preamble(tcp_framing.TLS_REQUIRED))
            raise ChannelError("the peer has no TLS", "UNAUTHENTICATED")
        if first != bytes([tcp_framing.TLS_FIRST_BYTE]):
            raise ChannelError("the peer does not speak Tensorferry", "INCOMPATIBLE")
        self._begin_tls(None)

    def _begin_tls(self, host: str | None) -> None:
        assert self._tls is not None
        tls, plain = self._tls, self._socket
        self._reactor.unwatch(plain)
        self._events = 0
        self._socket = new_socket(
            lambda: tls.wrap_socket(plain, host is None, do_handshake_on_connect=False, server_hostname=host)
        )
        self._can_gather = False
        self._step = self._shake_hands
        self._shake_hands(0)

    def _shake_hands(self, events: int) -> None:
        assert isinstance(self._socket, ssl.SSLSocket)
        try:
            self._socket.do_handshake()
        except ssl.SSLWantReadError:
            self._watch(_READ)
        except ssl.SSLWantWriteError:
            self._watch(_WRITE)
        else:
            self._open(0)

    def _open(self, events: int) -> None:
        assert self._owner is not None
        self._can_write = True
        self._step = self._transfer
        self._owner.on_open(self._socket.getpeercert() if isinstance(self._socket, ssl.SSLSocket) else None)
        self._transfer(_READ)

    def _transfer(self, events: int) -> None:
        if events & _READ:
            self._read()
        if self._owner:
            self._watch(_READ if self._write() else _READ | _WRITE)

    def _read(self) -> None:
        for _ in range(_CALLS_PER_TURN):
            if self._owner is None:
                return
            views = self._owner.read_space()
            try:
                if self._can_gather and len(views) > 1:
                    count = self._socket.recvmsg_into(views)[0]
                else:
                    count = self._socket.recv_into(views[0])
            except _WOULD_BLOCK:
                return
            if count == 0:
                raise ChannelError("the connection ended without a goodbye", "PEER_LOST")
            self._owner.on_read(count)
            if self._can_gather and count < len(views[0]):
                return
        if isinstance(self._socket, ssl.SSLSocket) and self._socket.pending():  # The selector cannot see these.
            self._reactor.soon(lambda: self._on_ready(_READ))

    def _write(self) -> bool:
        """Returns whether nothing is left."""
        for _ in range(_CALLS_PER_TURN):
            if self._can_write and self._owner and not self._output:
                self._output.extend(map(memoryview, self._owner.next_output()))
                if not self._can_gather and len(self._output) > 1:
                    self.detach()
            if not self._output:
                return True
            try:
                if self._can_gather:
                    count = self._socket.sendmsg(itertools.islice(self._output, _MAX_VIEWS))
                else:
                    count = self._socket.send(self._output[0])
            except _WOULD_BLOCK:
                return False
            except OSError:  # Read on: the peer's last message may say why it left.
                self._can_write = False
                self._output.clear()
                return True
            while self._output and count >= len(self._output[0]):
                count -= len(self._output.popleft())
            if count:
                self._output[0] = self._output[0][count:]
        return False

    def _drain(self, events: int) -> None:
        if self._write():
            self._watch(_READ)
            self._step = self._discard
            self._socket.shutdown(socket.SHUT_WR)
        else:
            self._watch(_READ | _WRITE)
            self._discard(events)

    def _discard(self, events: int) -> None:
        with contextlib.suppress(*_WOULD_BLOCK):
            if not self._socket.recv(1 << 16):
                self.close()


def _explain(error: Exception) -> ChannelError:
    if isinstance(error, ChannelError):
        return error
    if isinstance(error, ssl.SSLCertVerificationError):
        return ChannelError(f"the peer's certificate is refused: {error.verify_message}", "UNAUTHENTICATED")
    if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError | ssl.SSLSyscallError):
        if error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return ChannelError(
                "the peer does not speak TLS, or is not a Tensorferry listener: use TLS at both ends or at neither",
                "UNAUTHENTICATED",
            )
        if "CERTIFICATE" in str(error.reason) or "UNKNOWN_CA" in str(error.reason) or "ALERT" in str(error.reason):
            return ChannelError(f"TLS failed with {error.reason}: check both ends' certificates", "UNAUTHENTICATED")
    if isinstance(error, OSError):
        return ChannelError(f"the connection broke: {error}", "PEER_LOST")
    log.error("a channel failed unexpectedly", exc_info=error)
    return ChannelError(f"this end failed: {error!r}", "LOCAL_FAILURE")
