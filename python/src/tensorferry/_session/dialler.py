"""Connects to the first of a host's addresses that answers."""

import errno
import os
import selectors
import socket

from .._transport.address import Endpoint, Route
from .._transport.call import Call
from .._transport.credentials import Credentials
from .._transport.reactor import Timer, get, new_socket
from .._values.errors import ChannelError
from .._values.settings import Settings
from .session import Session


class Dialler:
    _call: Call[Session]

    def __init__(self, endpoint: Endpoint, routes: list[Route], settings: Settings, credentials: Credentials) -> None:
        self._reactor = get()
        self._endpoint = endpoint
        self._routes = routes
        self._settings = settings
        self._credentials = credentials
        self._attempt: tuple[socket.socket, Timer] | None = None
        self._session: Session | None = None

    def dial(self) -> Call[Session]:
        return Call(self._reactor, self._start)

    def _start(self, call: Call[Session]) -> None:
        self._call = call
        call.withdraw = self._withdraw
        call.undo = lambda session: session.abort("the dialler gave up")
        self._try_next("it has no address")

    def _try_next(self, problem: str) -> None:
        self._drop_attempt()
        if not self._routes:
            self._call.fail(ChannelError(f"cannot connect to {self._endpoint}: {problem}", "UNREACHABLE"))
            return
        route = self._routes.pop(0)
        try:
            sock = new_socket(lambda: socket.socket(route.family))
            timer = self._reactor.later(self._settings.handshake_timeout, lambda: self._try_next("no answer came"))
            self._attempt = sock, timer
            status = sock.connect_ex(route.address)
            if status not in (0, errno.EINPROGRESS, errno.EWOULDBLOCK):
                raise OSError(status, os.strerror(status))
            self._reactor.watch(sock, selectors.EVENT_WRITE, lambda events: self._on_answer(sock, timer, route))
        except OSError as error:
            self._try_next(error.strerror or str(error))

    def _on_answer(self, sock: socket.socket, timer: Timer, route: Route) -> None:
        if status := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self._try_next(os.strerror(status))
            return
        timer.cancel()
        self._attempt = None
        self._reactor.unwatch(sock)
        self._session = Session(self._reactor, sock, route, self._settings, self._on_outcome)
        self._session.start(self._credentials, self._endpoint.host, lambda: None)

    def _on_outcome(self, session: Session, error: ChannelError | None) -> None:
        if error:
            self._call.fail(ChannelError(f"cannot connect to {self._endpoint}: {error}", error.kind))
        else:
            session.exchanges.open(self._settings.budget)
            self._call.succeed(session)

    def _withdraw(self) -> Exception:
        error = TimeoutError(f"cannot connect to {self._endpoint} in time")
        self._call.fail(error)  # Before the session's end does.
        self._drop_attempt()
        if self._session:
            self._session.end(ChannelError("the dialler gave up", "LOCAL_FAILURE"))
        return error

    def _drop_attempt(self) -> None:
        if self._attempt:
            sock, timer = self._attempt
            self._attempt = None
            timer.cancel()
            self._reactor.close(sock)
