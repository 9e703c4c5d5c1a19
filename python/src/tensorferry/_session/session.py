"""One connection's life: the handshake, heartbeats and the end."""

import socket
from collections.abc import Callable, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any

from .._arrays.dtypes import MAX_RANK
from .._transport import local_socket
from .._transport.address import Endpoint, Route
from .._transport.call import Call
from .._transport.connection import Connection
from .._transport.credentials import Credentials, certificate_names
from .._transport.reactor import Reactor, Timer, log
from .._values.errors import ChannelError, Kind, printable, violation
from .._values.peer import Peer
from .._values.settings import TCP, Settings
from .._wire import bootstrap, tcp_framing
from .._wire.bootstrap import Fields
from .._wire.handshake import MAY_PAUSE, STEP_TYPES, Agreement, Handshake
from .exchanges import Exchanges
from .liveness import SilenceTimer
from .local_link import LocalLink

_MAX_HELLO_BYTES = 20 << 10
# Parsing is slow here, so strangers with no such limit could hold up every channel's heartbeats.
_MAX_STRANGER_BYTES = 48 << 10
_PROMPT_AFTER_S = 0.3
_GOODBYE_WAIT_S = 2
_REASON_WAIT_S = 1
# Long writes cost the kernel less for each byte. Frames wait behind them, which only loopback can afford.
_LOOPBACK_WRITE_BYTES = 16 << 20
_HEARTBEAT = tcp_framing.message(bootstrap.encode("heartbeat"))
_ABORT_CODES: dict[str, Kind] = {
    "rejected": "REJECTED",
    "unauthenticated": "UNAUTHENTICATED",
    "incompatible": "INCOMPATIBLE",
}

established: "set[Session]" = set()


class Session:
    """Calls `on_outcome` with nothing once it is established, and with the error when it ends."""

    peer: Peer
    agreement: Agreement
    exchanges: Exchanges
    may_probe = False

    def __init__(
        self,
        reactor: Reactor,
        sock: socket.socket,
        route: Route,
        settings: Settings,
        on_outcome: "Callable[[Session, ChannelError | None], None]",
    ) -> None:
        self.reactor = reactor
        self.settings = settings
        # Written by users' threads, to tell how a channel that is never closed must end.
        self.handle_id = 0
        self.last_user: Callable[[], object] = lambda: None
        self.crash: str | None = None
        self.address = str(Endpoint(*route.address[:2]))
        self._on_outcome = on_outcome
        self._route = route
        self._connection = Connection(reactor, sock, self, settings.spin)
        self._parser = tcp_framing.Parser(self)
        self.read_space = self._parser.space
        self._local_listener: local_socket.LocalListener | None = None
        self._local: LocalLink | None = None
        self._local_loss: ChannelError | None = None
        self._is_reading_out = False
        self._messages = bytearray()
        self._names: list[str] = []
        self._is_dialler = False
        self._has_greeted = False
        self._stranger_bytes = 0
        self._is_established = False
        self._write_bytes = 1
        self.silence = SilenceTimer(reactor, settings.handshake_timeout, self._on_silence)
        self._timers: dict[str, Timer] = {}
        self._closers: list[Call[None]] = []
        self._failure: str | None = None
        self._failing_calls: list[Call[None]] = []
        self._has_heard_greeting = False
        self._was_aborted = False
        self._has_ended = False

    def start(self, credentials: Credentials, dialled_host: str | None, admit: Callable[[], None]) -> None:
        """`admit` raises if an authenticated peer cannot be taken."""

        def check_peer() -> None:
            wanted = self.settings.tls_peer_names
            if wanted and not set(wanted) & set(self._names):
                names = printable(", ".join(self._names))
                raise ChannelError(f"the certificate of {names} has no name that is allowed", "UNAUTHENTICATED")
            admit()

        self._is_dialler = dialled_host is not None
        self._handshake = Handshake(self.settings, credentials.keys, MAX_RANK, self._messages.extend, self)
        self._steps = (self._handshake.dial if self._is_dialler else self._handshake.accept)(check_peer)
        self._connection.start(credentials.tls, dialled_host)

    def close(self, call: Call[None] | None) -> None:
        """Gives earlier sends the close timeout. A loss goes to the call or, with none, to the log."""
        self.exchanges.begin_close()
        if call:
            call.withdraw = self._interrupt_close
            self._closers.append(call)
        if self._has_ended:
            self._answer_closers()
            return
        if "close" not in self._timers:
            self._timers["close"] = self.reactor.later(self.settings.close_timeout, self._on_close_timeout)
        self.exchanges.connection.flush()

    def fail(self, reason: str, seconds: float, call: Call[None] | None = None) -> None:
        """Aborts once earlier sends have their verdicts, or after that time. The call is told of no loss."""
        self.exchanges.begin_close()
        if self._has_ended:
            if call:
                call.succeed(None)
            return
        if call:
            call.withdraw = self._interrupt_close
            self._failing_calls.append(call)
        if self._failure is None:
            self._failure = reason
            self._timers["failure"] = self.reactor.later(seconds, partial(self.abort, reason))
        self.exchanges.connection.flush()

    def abort(self, reason: str) -> None:
        self.end(ChannelError(reason, "LOCAL_FAILURE"))
        self.exchanges.begin_close()

    def drop(self) -> None:
        """Frees the descriptor at once, for a connection that has proved nothing."""
        self.end(ChannelError("too many connections are waiting", "PEER_LOST"))
        self._connection.close()

    def end(self, error: ChannelError) -> None:
        if self._has_ended:
            return
        self._has_ended = True
        established.discard(self)
        if self._is_dialler and not self._has_heard_greeting and error.kind in ("PEER_LOST", "TIMED_OUT"):
            error = ChannelError(f"{error}; no greeting came, so it may not be a Tensorferry listener", error.kind)
        self.silence.cancel()
        for timer in self._timers.values():
            timer.cancel()
        if self._has_greeted and not self._was_aborted and error.kind != "CLOSED":
            self._messages += self._abort_message(error)
        if self._parser.sends or self._local:
            self.exchanges.end(ChannelError(f"{self.address}: {error}", error.kind))
        self._connection.finish(bytes(self._messages))
        if self._local_listener:
            self._local_listener.close()
        if self._local and not self._local_loss:
            self._local.connection.finish()
        self._on_outcome(self, error)
        for call in self._failing_calls:
            call.succeed(None)
        if "close" in self._timers:
            self._answer_closers()

    def on_failure(self, error: ChannelError) -> None:
        if self._local and not self._is_reading_out:  # Frames that were sent before the end count.
            self._is_reading_out = True
            self._local.connection.read_what_came()
        self.end(error)

    def on_local_failure(self, error: ChannelError) -> None:
        assert self._local is not None
        if error.kind == "PEER_LOST":  # The bootstrap connection is about to say why, or the handshake to go on.
            self._local_loss = error
            self._local.connection.close()
            self._await_reason()
            return
        if not (self._is_established or self._is_reading_out):  # A goodbye can overtake the handshake's end.
            self._is_reading_out = True
            self._connection.read_what_came()
        self.end(error)

    def bind_local(self) -> tuple[bytes, bytes]:
        self._local_listener = local_socket.LocalListener(self.reactor)
        return self._local_listener.gid, self._local_listener.token

    def connect(self, agreement: Agreement, gid: bytes, token: bytes) -> None:
        self.agreement = agreement
        if agreement.provider == TCP:
            self.exchanges = Exchanges(agreement, self._connection, "the provider is tcp")
            self._parser.sends = self.exchanges.pairs
        elif self._local_listener:
            self._local_listener.start(self._link)
        else:
            self._link(local_socket.call(gid, token))

    def probe_local(self) -> None:
        self.may_probe = True
        if self._local:
            self._local.connection.flush()

    def drop_local(self) -> None:
        if self._local_listener:
            self._local_listener.close()
        if self._local:
            self._local.connection.close()
        self._local_listener = self._local = self._local_loss = self._parser.sends = None

    def on_open(self, certificate: dict[str, Any] | None) -> None:
        self._names = certificate_names(certificate or {})
        if self._is_dialler:
            self._greet()
            self._timers["prompt"] = self.reactor.later(_PROMPT_AFTER_S, self._prompt)
        next(self._steps)

    def on_read(self, count: int) -> None:
        if self._is_established:
            self.silence.was_heard = True
        is_parsed = not self._parser.send_bytes_left
        self._parser.advance(count)
        if is_parsed and not self._handshake.is_authenticated:
            self._stranger_bytes += count
            if self._stranger_bytes > _MAX_STRANGER_BYTES:
                raise violation(f"it sent over {_MAX_STRANGER_BYTES} bytes without authenticating")

    def next_output(self) -> Sequence[bytes | memoryview] | None:
        if self._messages:
            messages = bytes(self._messages)
            self._messages.clear()
            return [messages]
        return self.data_output() if self._parser.sends else ()

    def data_output(self) -> Sequence[bytes | memoryview] | None:
        if not self._is_established or self.exchanges.pairs.has_said_goodbye:
            return ()
        if self._failure and not self.exchanges.outbound.has_open_sends:
            raise ChannelError(self._failure, "LOCAL_FAILURE")
        output = self.exchanges.pairs.next_output(self._write_bytes)
        if self.exchanges.pairs.has_said_goodbye:
            self._timers["goodbye"] = self.reactor.later(_GOODBYE_WAIT_S, self._on_close_timeout)
        return output

    def on_foreign_start(self, first_byte: int) -> None:
        if self._is_dialler:
            raise ChannelError("it is not a Tensorferry listener: check the host and the port", "INCOMPATIBLE")
        if first_byte == tcp_framing.TLS_FIRST_BYTE:
            self._messages += tcp_framing.preamble(tcp_framing.BOOTSTRAP)

    def on_preamble(self, version: int, role: int) -> None:
        self._has_heard_greeting = True
        if not self._is_dialler and (version != tcp_framing.VERSION or role == tcp_framing.BOOTSTRAP):
            self._greet()
        if version != tcp_framing.VERSION:
            raise ChannelError(f"the ends' framing versions are {version} and {tcp_framing.VERSION}", "INCOMPATIBLE")
        if role == tcp_framing.TLS_REQUIRED and self._is_dialler:
            raise ChannelError("the listener requires TLS: set tls_cert, tls_key and tls_ca", "UNAUTHENTICATED")
        if role != tcp_framing.BOOTSTRAP:
            raise violation(f"its preamble has the role {role}")

    def message_limit(self) -> int:
        return tcp_framing.MAX_MESSAGE_BYTES if self._handshake.is_authenticated else _MAX_HELLO_BYTES

    def on_message(self, data: bytes) -> None:
        message = bootstrap.decode(data)
        kind = message.text("type")
        if kind == "abort":
            reason = f"the peer ended the channel: {printable(message.text('reason'))}"
            self._was_aborted = True
            raise ChannelError(reason, _ABORT_CODES.get(message.text("code"), "PEER_LOST"))
        if kind == "pairLost" or (kind in STEP_TYPES and self._is_established):
            raise violation(f"{kind} came out of turn")
        if kind in STEP_TYPES:
            self._step(message)

    def _greet(self) -> None:
        self._has_greeted = True
        self._messages += tcp_framing.preamble(tcp_framing.BOOTSTRAP)

    def _prompt(self) -> None:
        if not self._has_heard_greeting:
            # Redis answers only past 64 KiB, which some listeners do not take before a secret is proved.
            self._messages += tcp_framing.prompt(64 << 10 if self._handshake.is_authenticated else 4)
            self._connection.flush()

    def _step(self, message: Fields) -> None:
        self.silence.was_heard = True
        try:
            self._steps.send(message)
        except StopIteration as finished:
            self._establish(finished.value)

    def _link(self, sock: socket.socket) -> None:
        self._local = LocalLink(self, sock, self.agreement, self.settings.spin, is_dialler=self._is_dialler)
        self.exchanges = self._local.exchanges
        self._local.connection.start(None, None)

    def _await_reason(self) -> None:
        if self._local_loss and self._is_established:
            self._timers["reason"] = self.reactor.later(_REASON_WAIT_S, partial(self.end, self._local_loss))

    def _establish(self, agreement: Agreement) -> None:
        if self._local_listener:
            self._local_listener.poll()
            if self._has_ended:
                return
            if not self._local:
                raise violation("it never called on the Unix socket")
        self._is_established = True
        established.add(self)
        self.peer = Peer(
            address=self.address,
            name=agreement.peer.name,
            metadata=MappingProxyType(agreement.peer.metadata),
            identity=self._names[0] if self._names else None,
        )
        if self._local:
            self._write_bytes = _LOOPBACK_WRITE_BYTES
        elif self._route.is_loopback():
            self._connection.stop_pacing()
            if self.settings.tls_cert is None:  # TLS writes one record at a time anyway.
                self._write_bytes = _LOOPBACK_WRITE_BYTES
        self.silence.cancel()
        self._connection.keep_alive(agreement.heartbeat_s)
        packets = self._connection.segments_received if MAY_PAUSE in agreement.peer.features else None
        self.silence = SilenceTimer(self.reactor, self.settings.peer_timeout, self._on_silence, packets)
        if self._local or self.settings.tls_cert is None:
            self.exchanges.short_path.start_reading(self._local.parser if self._local else self._parser, self.silence)
        self._await_reason()
        self.exchanges.connection.flush()
        self._timers["heartbeat"] = self.reactor.later(agreement.heartbeat_s, lambda: self._beat(agreement))
        self._on_outcome(self, None)

    def _beat(self, agreement: Agreement) -> None:
        self._timers["heartbeat"] = self.reactor.later(agreement.heartbeat_s, lambda: self._beat(agreement))
        if not self._messages:
            self._messages += _HEARTBEAT
            self._connection.flush()

    def _abort_message(self, error: ChannelError) -> bytes:
        # A listener that has proved nothing does not learn this end's reasons.
        is_private = self._is_dialler and not self._handshake.is_authenticated
        code = error.kind.lower() if error.kind.lower() in _ABORT_CODES else "failed"
        return tcp_framing.message(bootstrap.encode("abort", code=code, reason="" if is_private else str(error)[:400]))

    def _on_silence(self) -> None:
        if self._is_established:
            self.end(ChannelError(f"the peer was silent for {self.settings.peer_timeout} s", "PEER_LOST"))
        else:
            self.end(ChannelError(f"the handshake stood still for {self.settings.handshake_timeout} s", "TIMED_OUT"))

    def _on_close_timeout(self) -> None:
        if self.exchanges.pairs.has_said_goodbye:
            self.end(ChannelError("the channel is closed", "CLOSED"))
        else:
            self.end(ChannelError(f"the close took over {self.settings.close_timeout} s (close_timeout)", "TIMED_OUT"))

    def _interrupt_close(self) -> Exception:
        self.abort(self._failure or "the close was interrupted")
        return TimeoutError("the close was interrupted")

    def _answer_closers(self) -> None:
        outbound, closers, self._closers = self.exchanges.outbound, self._closers, []
        loss, outbound.first_loss = outbound.first_loss, None
        if loss and not closers:
            log.warning("a channel that was never closed lost %s", loss)
        for call in closers:
            if loss:
                call.fail(loss)
            else:
                call.succeed(None)
