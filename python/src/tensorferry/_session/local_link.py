"""The Unix socket that carries a channel's queue pairs on `shm`, beside its bootstrap connection."""

import socket
from collections.abc import Sequence
from typing import Any, Protocol

from .._transport import local_socket
from .._transport.connection import Connection
from .._transport.reactor import Reactor
from .._values.errors import ChannelError, violation
from .._wire import handshake, tcp_framing
from .._wire.handshake import Agreement
from .exchanges import Exchanges
from .liveness import SilenceTimer


class Owner(Protocol):
    reactor: Reactor
    silence: SilenceTimer
    may_probe: bool

    def data_output(self) -> Sequence[bytes | memoryview] | None: ...

    def on_local_failure(self, error: ChannelError) -> None: ...


class LocalLink:
    def __init__(
        self, owner: Owner, sock: socket.socket, agreement: Agreement, spin_s: float, *, is_dialler: bool
    ) -> None:
        self._owner = owner
        self.parser = tcp_framing.Parser(self, is_greeted=not is_dialler)
        self.read_space = self.parser.space
        self._probes = handshake.probes(agreement)
        self._preamble = b"" if is_dialler else tcp_framing.preamble(tcp_framing.LANE)
        self._is_greeted = not is_dialler
        self.connection = Connection(owner.reactor, sock, self, spin_s)
        self.exchanges = Exchanges(agreement, self.connection, local_socket.peer_process(sock))
        self.parser.sends = self.exchanges.pairs

    def on_open(self, certificate: dict[str, Any] | None) -> None:
        pass

    def on_read(self, count: int) -> None:
        self._owner.silence.was_heard = True
        self.parser.advance(count)

    def next_output(self) -> Sequence[bytes | memoryview] | None:
        if not self._probes:
            return self._owner.data_output()
        output, self._preamble = self._preamble, b""
        if self._is_greeted and self._owner.may_probe:
            output, self._probes = output + self._probes, b""
        return [output] if output else ()

    def on_failure(self, error: ChannelError) -> None:
        self._owner.on_local_failure(error)

    def on_preamble(self, version: int, role: int) -> None:
        if (version, role) != (tcp_framing.VERSION, tcp_framing.LANE):
            raise violation(f"the preamble on its Unix socket has the version {version} and the role {role}")
        self._is_greeted = True

    def on_foreign_start(self, first_byte: int) -> None:
        raise violation("its Unix socket does not begin with a preamble")

    def message_limit(self) -> int:
        raise violation("a bootstrap message came on its Unix socket")

    def on_message(self, data: bytes) -> None:
        raise AssertionError("message_limit has refused it")
