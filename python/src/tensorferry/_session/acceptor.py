"""A bound port: it shakes hands in the background, and holds the channels until they are accepted."""

import contextlib
import selectors
import socket
import time
from collections import deque

from .._transport.address import Endpoint, Route
from .._transport.call import Call
from .._transport.credentials import Credentials
from .._transport.local_user import LocalUsers
from .._transport.reactor import get, log, new_socket
from .._values.errors import ChannelError
from .._values.settings import Settings
from .session import Session

MAX_PENDING = 256
"""Connections in their handshake. Past this, the oldest is dropped."""
MAX_UNACCEPTED = 128
_WARNING_INTERVAL_S = 10
_RETRY_S = 0.1


class Acceptor:
    """All but the constructor needs the reactor's lock."""

    def __init__(self, endpoint: Endpoint, route: Route, settings: Settings, credentials: Credentials) -> None:
        self.reactor = get()
        self._settings = settings
        self._credentials = credentials
        is_local = not (credentials.keys or credentials.tls or settings.insecure)
        if is_local and not route.is_loopback():
            raise ValueError(
                f"anyone who can reach {endpoint} could connect: "
                "set a secret or TLS, listen on 127.0.0.1, or allow it with Settings(insecure=True)"
            )
        self._socket = new_socket(lambda: socket.create_server(route.address, family=route.family, backlog=1024))
        self._local_users = LocalUsers(self._socket) if is_local else None
        self.address = str(Endpoint(*self._socket.getsockname()[:2]))
        self._pending: dict[Session, None] = {}
        self._unaccepted: deque[Session] = deque()
        self._accepts: deque[Call[Session]] = deque()
        self._next_warning = 0.0
        self._is_closed = False

    def start(self) -> None:
        if not self._is_closed:
            self.reactor.watch(self._socket, selectors.EVENT_READ, self._on_connection)

    def accept(self, call: Call[Session]) -> None:
        call.withdraw = lambda: self._withdraw(call)
        call.undo = self._take_back
        self._accepts.append(call)
        self._serve()

    def close(self) -> None:
        self._is_closed = True
        self.reactor.close(self._socket)
        for session in (*self._pending, *self._unaccepted):
            session.end(ChannelError("the listener has closed", "REJECTED"))
        self._serve()

    def _on_connection(self, events: int) -> None:
        try:
            sock = new_socket(lambda: self._socket.accept()[0])
        except (BlockingIOError, ConnectionError):
            return
        except OSError as error:  # Out of descriptors, most likely.
            self._warn(f"cannot accept a connection: {error}")
            for session in list(self._pending)[: (len(self._pending) + 1) // 2]:
                session.drop()
            self.reactor.unwatch(self._socket)
            self.reactor.later(_RETRY_S, self.start)
            return
        try:
            route = Route(sock.family, sock.getpeername())
        except OSError:
            self.reactor.close(sock)
            return
        self._start_session(sock, route)

    def _start_session(self, sock: socket.socket, route: Route) -> None:
        try:
            self._credentials = self._credentials.current()
        except (OSError, ValueError) as error:
            self._warn(f"turned a peer away, for want of credentials: {error}")
            self.reactor.close(sock)
            return
        if len(self._pending) >= MAX_PENDING:
            next(iter(self._pending)).drop()
        session = Session(self.reactor, sock, route, self._settings, self._on_outcome)
        self._pending[session] = None
        session.start(self._credentials, None, lambda: self._admit(sock))

    def _admit(self, sock: socket.socket) -> None:
        if self._local_users:
            self._local_users.check(sock)
        if len(self._unaccepted) >= MAX_UNACCEPTED:
            raise ChannelError(f"{MAX_UNACCEPTED} channels are waiting to be accepted", "REJECTED")

    def _on_outcome(self, session: Session, error: ChannelError | None) -> None:
        self._pending.pop(session, None)
        if error is None:
            self._unaccepted.append(session)
            self._serve()
            return
        # One that closed in good order stays, so that accept() does not wait for a peer that has been.
        if error.kind != "CLOSED":
            with contextlib.suppress(ValueError):
                self._unaccepted.remove(session)
        if error.kind == "UNAUTHENTICATED":
            self._warn(f"refused {session.address}: {error}")

    def _serve(self) -> None:
        while self._accepts and self._is_closed:
            self._accepts.popleft().fail(EOFError("the listener is closed"))
        while self._accepts and self._unaccepted:
            session = self._unaccepted.popleft()
            session.exchanges.open(self._settings.budget)
            self._accepts.popleft().succeed(session)

    def _take_back(self, session: Session) -> None:
        if self._is_closed:
            session.end(ChannelError("the listener has closed", "REJECTED"))
        else:
            self._unaccepted.appendleft(session)
            self._serve()

    def _withdraw(self, call: Call[Session]) -> Exception:
        self._accepts.remove(call)
        return TimeoutError("no peer came in time")

    def _warn(self, text: str) -> None:
        if time.monotonic() >= self._next_warning:
            self._next_warning = time.monotonic() + _WARNING_INTERVAL_S
            log.warning("the listener on %s %s", self.address, text)
