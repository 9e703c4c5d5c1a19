"""An established channel's sends, receives and asks."""

import itertools
from collections.abc import Callable

from .._arrays.message import ERROR, Message
from .._transport.call import Call
from .._transport.connection import Connection
from .._transport.reactor import Reactor
from .._values.errors import ChannelError, RequestError, SendError, printable
from .._wire.handshake import Agreement
from .array_pool import ArrayPool
from .inbound import Inbound
from .inbox import Inbox
from .outbound import Outbound, Outgoing
from .queue_pairs import QueuePairs


class Exchanges:
    def __init__(self, reactor: Reactor, agreement: Agreement, connection: Connection) -> None:
        self._connection = connection
        self.peer = agreement.peer
        self.inbox = Inbox(ArrayPool(reactor), connection.flush)
        self._inbound = Inbound(agreement, self.inbox)
        self.outbound = Outbound(agreement, connection.detach)
        self.pairs = QueuePairs(agreement, self._inbound, self.outbound, connection.views_per_read)
        self.request_ids = itertools.count()
        self._asks: dict[str, Call[Message]] = {}
        self._end: ChannelError | None = None

    def open(self, budget: int) -> None:
        self.inbox.budget = budget
        self._connection.flush()

    def send(self, call: Call[None], outgoing: Outgoing) -> None:
        call.withdraw = lambda: self._cancel(outgoing)
        self._submit(outgoing, lambda error: call.fail(error) if error else call.succeed(None))

    def ask(self, call: Call[Message], outgoing: Outgoing, request_id: str) -> None:
        def forget() -> None:
            self._asks.pop(request_id, None)
            self.inbox.asks.pop(request_id, None)

        def on_sent(error: SendError | None) -> None:
            if error and error.outcome != "UNKNOWN":  # With an unknown one, the channel's own error follows.
                forget()
                call.fail(error)

        def on_reply(reply: Message) -> None:
            forget()
            self.outbound.release(outgoing)
            if ERROR in reply.metadata:
                call.fail(RequestError(f"the peer failed the request: {printable(reply.metadata[ERROR])}"))
            else:
                call.succeed(reply)

        def withdraw() -> Exception:
            forget()
            self._cancel(outgoing)
            return TimeoutError("no reply came in time")

        self._asks[request_id] = call
        self.inbox.asks[request_id] = on_reply
        call.withdraw = withdraw
        self._submit(outgoing, on_sent)

    def begin_close(self) -> None:
        """Lets the sends under way finish, and stops all else."""
        self.inbox.end(lambda: EOFError("the channel is closed"), drop=True)
        if self._end is None:
            self._end = ChannelError("the channel is closed", "CLOSED")
            self.pairs.close()

    def end(self, error: ChannelError) -> None:
        was_closing, self._end = self.pairs.is_closing, error
        self._inbound.stop()
        self.outbound.end(str(error), count_is_final=self.pairs.has_heard_goodbye)
        for call in list(self._asks.values()):
            call.fail(ChannelError(f"no reply came: {error}", error.kind))
        self._asks.clear()
        self.inbox.asks.clear()
        if error.kind == "CLOSED" and not was_closing:
            self.inbox.end(lambda: EOFError(str(error)), drop=False)
        elif not was_closing:
            self.inbox.end(lambda: ChannelError(str(error), error.kind), drop=False)

    def _submit(self, outgoing: Outgoing, answer: Callable[[SendError | None], None]) -> None:
        if self._end:
            answer(SendError(f"the message was not sent: {self._end}", "NOT_SENT"))
        else:
            outgoing.answer = answer
            self.outbound.submit(outgoing)
            self._connection.flush()

    def _cancel(self, outgoing: Outgoing) -> SendError:
        error = self.outbound.cancel(outgoing)
        self._connection.flush()
        return error
