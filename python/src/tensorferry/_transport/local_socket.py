"""The abstract Unix socket that carries `shm` between two processes in one network namespace."""

import contextlib
import hashlib
import hmac
import os
import secrets
import selectors
import socket
import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .._wire import tcp_framing
from .reactor import Reactor, new_socket

_MAX_CALLERS = 8
_SEND_BUFFER_BYTES = 4 << 20
_CREDENTIALS = struct.Struct("iII")


class LocalListener:
    """Gives the first caller that shows the token to `on_caller`. Anyone on the host may call."""

    def __init__(self, reactor: Reactor) -> None:
        self.gid, self.token = secrets.token_bytes(16), secrets.token_bytes(16)
        self._reactor = reactor
        self._callers: dict[socket.socket, bytes] = {}
        self._on_caller: Callable[[socket.socket], None] | None = None
        self._socket = new_socket(partial(socket.socket, socket.AF_UNIX))
        try:
            self._socket.bind(_name(self.gid))
            self._socket.listen(_MAX_CALLERS)
        except OSError:
            self._socket.close()
            raise

    def start(self, on_caller: Callable[[socket.socket], None]) -> None:
        self._on_caller = on_caller
        self._reactor.watch(self._socket, selectors.EVENT_READ, self.poll)

    def poll(self, events: int = 0) -> None:
        """Takes the callers and the bytes that have come."""
        for _ in range(_MAX_CALLERS + 1):
            for caller in list(self._callers):
                if self._on_caller:
                    self._read(caller, self._on_caller)
            if not (self._on_caller and self._accept()):
                return

    def close(self) -> None:
        self._on_caller = None
        for sock in (self._socket, *self._callers):
            self._reactor.close(sock)
        self._callers.clear()

    def _accept(self) -> bool:
        try:
            caller = new_socket(lambda: self._socket.accept()[0])
        except (BlockingIOError, ConnectionError):
            return False
        except OSError:  # Out of descriptors. The caller sees the end, and the handshake goes on without `shm`.
            self.close()
            return False
        if len(self._callers) >= _MAX_CALLERS:
            self._drop(next(iter(self._callers)))
        self._callers[caller] = b""
        self._reactor.watch(caller, selectors.EVENT_READ, self.poll)
        return True

    def _read(self, caller: socket.socket, on_caller: Callable[[socket.socket], None]) -> None:
        expected = tcp_framing.preamble(tcp_framing.LANE) + self.token
        try:
            data = caller.recv(len(expected) - len(self._callers[caller]))
        except BlockingIOError:
            return
        except OSError:
            data = b""
        said = self._callers[caller] = self._callers[caller] + data
        if hmac.compare_digest(said, expected):
            del self._callers[caller]
            self._reactor.unwatch(caller)
            self.close()
            on_caller(_tuned(caller))
        elif not data or len(said) == len(expected):
            self._drop(caller)

    def _drop(self, caller: socket.socket) -> None:
        del self._callers[caller]
        self._reactor.close(caller)


def call(gid: bytes, token: bytes) -> socket.socket:
    """Never waits. A refusal means that the listener is on another host or in another network namespace."""
    sock = new_socket(partial(socket.socket, socket.AF_UNIX))
    try:
        sock.connect(_name(gid))
        sock.sendall(tcp_framing.preamble(tcp_framing.LANE) + token)
    except OSError:
        sock.close()
        raise
    return _tuned(sock)


def peer_process(sock: socket.socket) -> int | str:
    """The id of the peer's process, or why the two ends cannot open each other's files."""
    pid, user, _ = _CREDENTIALS.unpack(sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    if user != os.geteuid():
        return "the peer is another user"
    return int(pid) or "the peer is in another PID namespace"


def _tuned(sock: socket.socket) -> socket.socket:
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
    return sock


def _name(gid: bytes) -> str:
    digest = hashlib.sha256(gid)
    with contextlib.suppress(OSError):
        digest.update(Path("/proc/sys/kernel/random/boot_id").read_bytes().strip())
    with contextlib.suppress(OSError):
        digest.update(os.readlink(b"/proc/self/ns/net"))
    return "\0tensorferry-" + digest.hexdigest()[:32]
