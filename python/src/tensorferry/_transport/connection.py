"""One non-blocking socket, with or without TLS."""

import contextlib
import itertools
import select
import selectors
import socket
import ssl
import struct
import sys
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from .._values.errors import ChannelError
from .._wire import tcp_framing
from .reactor import Reactor, Timer, log, new_socket
from .watch import Watch

_MAX_VIEWS = 512
"""For one system call: below every system's IOV_MAX."""

# A turn is short, so that one busy channel cannot hold up the others' heartbeats.
_CALLS_PER_TURN = 16
_TURNS_AT_THE_END = 64
_LINGER_S = 2
# From net/tcp.h, and tcpi_segs_in of linux/tcp.h.
_MAX_KEEP_ALIVE_S, _MAX_KEEP_ALIVE_PROBES = 32767, 127
_SEGMENTS_IN = struct.Struct("=140xI")
_READ, _WRITE = selectors.EVENT_READ, selectors.EVENT_WRITE
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Owner(Protocol):
    def on_open(self, certificate: dict[str, Any] | None) -> None: ...

    @property
    def read_space(self) -> Callable[[], list[memoryview]]: ...

    def on_read(self, count: int) -> None: ...

    def next_output(self) -> Sequence[bytes | memoryview] | None:
        """Called once all earlier output is written. None asks for another turn, for work that is done in steps."""

    def on_failure(self, error: ChannelError) -> None: ...


class Connection:
    """Whatever a call of the owner raises goes to its `on_failure`."""

    def __init__(self, reactor: Reactor, sock: socket.socket, owner: Owner, spin_s: float) -> None:
        self.watch = Watch(reactor, self._on_ready, spin_s)
        self.read_first: Callable[[socket.socket], bool | None] | None = None
        """Returns whether there may be output, or None to leave the reading to the owner."""
        self._reactor = reactor
        self._socket = sock
        self._owner: Owner | None = owner
        self.output: deque[bytes | memoryview] = deque()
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

    def keep_alive(self, seconds: float) -> None:
        """Has the kernel show the peer that this host is there, also while this process does not run."""
        whole = max(1, min(int(seconds), _MAX_KEEP_ALIVE_S))
        with contextlib.suppress(AttributeError, OSError):
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, whole)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, whole)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, _MAX_KEEP_ALIVE_PROBES)

    def segments_received(self) -> int:
        """It grows while the peer's host answers. It is 0 where the kernel does not tell."""
        with contextlib.suppress(AttributeError, OSError, struct.error):
            info = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _SEGMENTS_IN.size)
            return int(_SEGMENTS_IN.unpack(info)[0]) if sys.platform == "linux" else 0
        return 0

    def has_hung_up(self) -> bool:
        """Whether the peer has shut its end down, however much is still to be read."""
        if self._socket.fileno() < 0:
            return True
        poller = select.poll()
        poller.register(self._socket, select.POLLRDHUP)
        return bool(poller.poll(0))

    def read_what_came(self) -> None:
        """For when the peer's other connection has ended."""
        if self._step == self._transfer:
            self._step = self._read_out
            self._on_ready(_READ)
            if self._step == self._read_out:
                self._step = self._transfer

    def flush(self) -> None:
        """The owner may have output. It is asked once the work under way is done, so that all shares a frame."""
        if not self._is_flush_due:
            self._is_flush_due = True
            self._reactor.soon(self._flush_now)

    def flush_unless_busy(self) -> None:
        if not self.watch.may_delay:
            self.flush()

    def write(self, data: bytes) -> None:
        """Writes at once, without asking the owner for more. No output may be waiting."""
        try:
            count = self._socket.send(data)
        except OSError:  # The next attempt tells why.
            count = 0
        if count < len(data):
            self.output.append(data[count:] if count else data)
            self.flush()

    def write_all(self, parts: "list[bytes | memoryview]") -> None:
        """As `write`, but the owner is then asked for more, from which it learns that these are written."""
        self.output.extend(parts)
        if not self._can_gather:
            self.detach()
        self._write_some()
        self.flush()

    def read_and_flush(self) -> None:
        self._reactor.soon(lambda: self._on_ready(_READ))

    def detach(self) -> None:
        """Copies the output under way, whose memory is about to go back to the user."""
        if self.output:
            self.output = deque([b"".join(self.output)])

    def finish(self, last: bytes = b"") -> None:
        """Writes what is due, and reads to the end: a close with input unread would destroy that output."""
        self._owner = self.read_first = None
        if self._can_write and last:
            self.output.append(last)
        self.detach()
        self._linger = self._reactor.later(_LINGER_S, self.close)
        self._step = self._drain
        self._on_ready(0)

    def close(self) -> None:
        self._owner = self.read_first = None
        self._can_write = False
        self.output.clear()
        if self._linger:
            self._linger.cancel()
        self._watch(0)
        self._socket.close()

    def _flush_now(self) -> None:
        self._is_flush_due = False
        if self._owner and self._can_write:
            self._on_ready(_WRITE)

    def _on_ready(self, events: int) -> None:
        if self._socket.fileno() < 0:
            return
        try:
            self._step(events)
        except BaseException as error:
            if self._owner:
                self._owner.on_failure(_explain(error))
            else:
                self.close()
            if not isinstance(error, Exception):  # Another thread can raise one in this one, at any point.
                raise

    def _watch(self, events: int) -> None:
        if events != self.watch.events:
            self.watch.set(self._socket, events)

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
        self._watch(0)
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
            has_output = self.read_first(self._socket) if self.read_first else None
            if has_output is None:
                self._read()
            elif not has_output:
                return
        if self._owner:
            events = _READ if self._write() else _READ | _WRITE
            if events != self.watch.events:
                self._watch(events)

    def _read_out(self, events: int) -> None:
        for _ in range(_TURNS_AT_THE_END):
            self._read()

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
            self.read_and_flush()

    def _write(self) -> bool:
        """Returns whether nothing is left."""
        for _ in range(_CALLS_PER_TURN):
            if not self.output:
                parts = self._owner.next_output() if self._can_write and self._owner else ()
                if not parts:
                    return parts is not None
                self.output.extend(parts)
                if not self._can_gather and len(parts) > 1:
                    self.detach()
            if not self._write_some():
                return False
        return False

    def _write_some(self) -> bool:
        """Returns whether it is worth going on."""
        output = self.output
        try:
            if len(output) > 1 and self._can_gather:
                count = self._socket.sendmsg(itertools.islice(output, _MAX_VIEWS))
            else:
                count = self._socket.send(output[0])
        except _WOULD_BLOCK:
            return False
        except OSError:  # Read on: the peer's last message may say why it left.
            self._can_write = False
            output.clear()
            return True
        while output and count >= len(output[0]):
            count -= len(output.popleft())
        if count:
            output[0] = memoryview(output[0])[count:]
        return True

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


def _explain(error: BaseException) -> ChannelError:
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
