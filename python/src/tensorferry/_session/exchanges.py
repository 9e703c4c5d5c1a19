"""An established channel's sends, receives and asks."""

import itertools
from functools import partial

from .._arrays.message import CODE, ERROR, TRACE, Message
from .._memory import blocks, files
from .._transport.call import Call
from .._transport.connection import Connection
from .._values.errors import CODES, ChannelError, RequestError, SendError, printable
from .._wire import control_frames, handshake
from .._wire.handshake import Agreement
from .array_pool import ArrayPool
from .giver import Giver
from .inbound import Inbound
from .inbox import Inbox
from .outbound import Outbound, Outgoing
from .queue_pairs import QueuePairs
from .short_path import ShortPath
from .taker import Taker

_MAX_TRACE_CHARACTERS = 16 << 10


class Exchanges:
    def __init__(self, agreement: Agreement, connection: Connection, peer_process: int | str) -> None:
        """`peer_process` is its id, or why the ends cannot open each other's files."""
        shared = self._blocks = blocks.get()
        if not isinstance(peer_process, str):
            peer_process = files.problem() or peer_process
        self.connection = connection
        # What waits for room may have been cancelled since, so it reads first.
        self.inbox = Inbox(ArrayPool(shared.reactor), connection.read_and_flush)
        self._taker = Taker(shared, peer_process, connection.flush_unless_busy)
        self.giver = Giver(shared, _obstacle(agreement, peer_process))
        self.inbound = Inbound(agreement, self.inbox, self._taker, connection.has_hung_up)
        self.outbound = Outbound(agreement, self.giver, connection.detach)
        self.pairs = QueuePairs(
            agreement,
            connection,
            shared,
            inbox=self.inbox,
            inbound=self.inbound,
            taker=self._taker,
            outbound=self.outbound,
        )
        self.short_path = ShortPath(
            agreement, connection, self.pairs, inbound=self.inbound, taker=self._taker, outbound=self.outbound
        )
        self.request_ids = itertools.count()
        self._asks: dict[str, Call[Message]] = {}
        self.end_error: ChannelError | None = None

    def open(self, budget: int) -> None:
        self.inbox.budget = budget
        self.connection.flush()

    def send(self, outgoing: Outgoing, call: Call[None]) -> None:
        is_short = self.short_path.send(outgoing)
        outgoing.answer = partial(_answer, call)
        call.withdraw = partial(self._cancel, outgoing)
        self._go_on(outgoing, is_short)

    def ask(self, outgoing: Outgoing, request_id: str, call: Call[Message]) -> None:
        is_short = self.short_path.send(outgoing)
        self._asks[request_id] = call
        self.inbox.asks[request_id] = partial(self._on_reply, outgoing, request_id)
        outgoing.answer = partial(self._on_request_sent, request_id)
        call.withdraw = partial(self._withdraw_request, outgoing, request_id)
        call.moved_bytes = partial(self._moved_by_ask, outgoing, request_id)
        self._go_on(outgoing, is_short)

    def begin_close(self) -> None:
        """Lets the sends under way finish, and stops all else."""
        self.inbox.end(lambda: EOFError("the channel is closed"), drop=True)
        if self.end_error is None:
            self.end_error = ChannelError("the channel is closed", "CLOSED")
            self.pairs.close()

    def end(self, error: ChannelError) -> None:
        was_closing, self.end_error = self.pairs.is_closing, error
        self.pairs.is_open = False
        self.inbound.stop()
        self._taker.end()
        self.outbound.end(str(error), count_is_final=self.pairs.has_heard_goodbye)
        for call in list(self._asks.values()):
            call.fail(ChannelError(f"no reply came: {error}", error.kind))
        self._asks.clear()
        self.inbox.asks.clear()
        if error.kind == "CLOSED" and not was_closing:
            self.inbox.end(lambda: EOFError(str(error)), drop=False)
        elif not was_closing:
            self.inbox.end(lambda: ChannelError(str(error), error.kind), drop=False)

    def _go_on(self, outgoing: Outgoing, is_short: bool) -> None:
        if is_short:
            self.outbound.start_short(outgoing)
            if self._blocks.dropped:
                self._blocks.collect()
        elif self.end_error:
            assert outgoing.answer is not None
            outgoing.answer(SendError(f"the message was not sent: {self.end_error}", "NOT_SENT"))
            outgoing.answer = None
        else:
            self.outbound.queue.append(outgoing)
            self.connection.flush()

    def _on_request_sent(self, request_id: str, error: Exception | None) -> None:
        # With an unknown outcome, the channel's own error follows.
        if error and not (isinstance(error, SendError) and error.outcome == "UNKNOWN"):
            self.inbox.asks.pop(request_id, None)
            if call := self._asks.pop(request_id, None):
                call.fail(error)

    def _on_reply(self, outgoing: Outgoing, request_id: str, reply: Message, size: int) -> None:
        call = self._asks.pop(request_id)
        outgoing.answer = None
        if outgoing.prepared:
            self.outbound.release(outgoing)
        if ERROR in reply._metadata:
            call.fail(_failure(reply))
        else:
            call.moved_bytes = (outgoing.size + size).__int__
            call.succeed(reply)

    def _withdraw_request(self, outgoing: Outgoing, request_id: str) -> Exception:
        del self._asks[request_id], self.inbox.asks[request_id]
        self._cancel(outgoing)
        if outgoing.number is not None:
            self.outbound.records.append(control_frames.record(control_frames.CANCEL_REQUEST, request_id.encode()))
        return TimeoutError("no reply came in time")

    def _moved_by_ask(self, outgoing: Outgoing, request_id: str) -> int:
        return outgoing.moved_bytes() + self.inbound.moved_bytes(request_id)

    def _cancel(self, outgoing: Outgoing) -> SendError:
        error = self.outbound.cancel(outgoing)
        self.connection.flush()
        return error


def _answer(call: Call[None], error: Exception | None) -> None:
    if error:
        call.fail(error)
    else:
        call.succeed(None)


def _obstacle(agreement: Agreement, peer_process: int | str) -> str | None:
    if isinstance(peer_process, str):
        return peer_process
    if agreement.checksum:
        return "checksums are on"
    return None if handshake.HAND_OVER in agreement.peer.features else "the peer takes no shared memory"


def _failure(reply: Message) -> RequestError:
    text, code = f"the peer failed the request: {printable(reply.metadata[ERROR])}", reply.metadata.get(CODE)
    error = RequestError(text, next((each for each in CODES if each == code), "internal"))
    if TRACE in reply.metadata:
        lines = reply.metadata[TRACE][-_MAX_TRACE_CHARACTERS:].splitlines()
        error.trace = "\n".join(printable(line, _MAX_TRACE_CHARACTERS) for line in lines)
        error.add_note(error.trace)
    return error
