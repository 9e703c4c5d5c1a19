"""An established channel's sends, receives and asks."""

import itertools
from collections.abc import Callable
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
from .taker import Taker

_MAX_TRACE_CHARACTERS = 16 << 10


class Exchanges:
    def __init__(self, agreement: Agreement, connection: Connection, peer_process: int | str) -> None:
        """`peer_process` is its id, or why the ends cannot open each other's files."""
        shared = blocks.get()
        self.connection = connection
        self.peer = agreement.peer
        # What waits for room may have been cancelled since, so it reads first.
        self.inbox = Inbox(ArrayPool(shared.reactor), connection.read_and_flush)
        self._taker = Taker(shared, peer_process, connection.flush)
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
        self.request_ids = itertools.count()
        self._asks: dict[str, Call[Message]] = {}
        self.end_error: ChannelError | None = None

    def open(self, budget: int) -> None:
        self.inbox.budget = budget
        self.connection.flush()

    def send(self, outgoing: Outgoing, call: Call[None]) -> None:
        call.withdraw = partial(self._cancel, outgoing)
        self._submit(outgoing, lambda error: call.fail(error) if error else call.succeed(None))

    def ask(self, outgoing: Outgoing, request_id: str, call: Call[Message]) -> None:
        def on_sent(error: Exception | None) -> None:
            # With an unknown outcome, the channel's own error follows.
            if error and not (isinstance(error, SendError) and error.outcome == "UNKNOWN"):
                self._forget(request_id)
                call.fail(error)

        def on_reply(reply: Message, size: int) -> None:
            del self._asks[request_id]
            self.outbound.release(outgoing)
            if ERROR in reply._metadata:
                call.fail(_failure(reply))
            else:
                call.moved_bytes = (outgoing.size + size).__int__
                call.succeed(reply)

        def withdraw() -> Exception:
            self._forget(request_id)
            self._cancel(outgoing)
            if outgoing.number is not None:
                self.outbound.records.append(control_frames.record(control_frames.CANCEL_REQUEST, request_id.encode()))
            return TimeoutError("no reply came in time")

        self._asks[request_id] = call
        self.inbox.asks[request_id] = on_reply
        call.withdraw = withdraw
        call.moved_bytes = lambda: outgoing.moved_bytes() + self.inbound.moved_bytes(request_id)
        self._submit(outgoing, on_sent)

    def begin_close(self) -> None:
        """Lets the sends under way finish, and stops all else."""
        self.inbox.end(lambda: EOFError("the channel is closed"), drop=True)
        if self.end_error is None:
            self.end_error = ChannelError("the channel is closed", "CLOSED")
            self.pairs.close()

    def end(self, error: ChannelError) -> None:
        was_closing, self.end_error = self.pairs.is_closing, error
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

    def _submit(self, outgoing: Outgoing, answer: Callable[[Exception | None], None]) -> None:
        if self.end_error:
            answer(SendError(f"the message was not sent: {self.end_error}", "NOT_SENT"))
        else:
            outgoing.answer = answer
            self.outbound.submit(outgoing)
            self.connection.flush()

    def _forget(self, request_id: str) -> None:
        self._asks.pop(request_id, None)
        self.inbox.asks.pop(request_id, None)

    def _cancel(self, outgoing: Outgoing) -> SendError:
        error = self.outbound.cancel(outgoing)
        self.connection.flush()
        return error


def _obstacle(agreement: Agreement, peer_process: int | str) -> str | None:
    if isinstance(peer_process, str):
        return peer_process
    if agreement.checksum:
        return "checksums are on"
    return files.problem() if handshake.HAND_OVER in agreement.peer.features else "the peer takes no shared memory"


def _failure(reply: Message) -> RequestError:
    text, code = f"the peer failed the request: {printable(reply.metadata[ERROR])}", reply.metadata.get(CODE)
    error = RequestError(text, next((each for each in CODES if each == code), "internal"))
    if TRACE in reply.metadata:
        lines = reply.metadata[TRACE][-_MAX_TRACE_CHARACTERS:].splitlines()
        error.trace = "\n".join(printable(line, _MAX_TRACE_CHARACTERS) for line in lines)
        error.add_note(error.trace)
    return error
