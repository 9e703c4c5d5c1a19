"""An established channel's sends, receives and asks."""

import itertools
from collections.abc import Callable

from ._call import Call
from ._connection import Connection
from ._errors import ChannelError, RequestError, SendError, printable
from ._handshake import Agreement
from ._inbound import Inbound
from ._inbox import Inbox
from ._link import Link
from ._message import ERROR, Message
from ._outbound import Outbound, Outgoing
from ._reactor import Reactor
from ._recycler import Recycler
from ._targets import Targets


class Traffic:
    def __init__(self, reactor: Reactor, agreement: Agreement, connection: Connection) -> None:
        self._connection = connection
        self._inbox = Inbox(Recycler(reactor), connection.flush)
        self.inbound = Inbound(agreement, self._inbox)
        self.outbound = Outbound(agreement, connection.detach)
        self.link = Link(agreement.sizes, self.inbound, self.outbound)
        self.number = self._inbox.number
        self.request_ids = itertools.count()
        self._asks: dict[str, Call[Message]] = {}
        self._end: ChannelError | None = None

    def open(self, budget: int) -> None:
        self._inbox.budget = budget
        self._connection.flush()

    def send(self, call: Call[None], outgoing: Outgoing) -> None:
        call.withdraw = lambda: self._cancel(outgoing)
        self._submit(outgoing, lambda error: call.fail(error) if error else call.succeed(None))

    def receive(self, call: Call[Message], targets: Targets | None) -> None:
        self._inbox.receive(call, targets)

    def ask(self, call: Call[Message], outgoing: Outgoing, request_id: str) -> None:
        def forget() -> None:
            self._asks.pop(request_id, None)
            self._inbox.asks.pop(request_id, None)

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
        self._inbox.asks[request_id] = on_reply
        call.withdraw = withdraw
        self._submit(outgoing, on_sent)

    def begin_close(self) -> None:
        """Lets the sends under way finish, and stops all else."""
        self._inbox.end(lambda: EOFError("the channel is closed"), drop=True)
        if self._end is None:
            self._end = ChannelError("the channel is closed", "CLOSED")
            self.link.close()

    def end(self, error: ChannelError) -> None:
        was_closing, self._end = self.link.is_closing, error
        self.inbound.stop()
        self.outbound.end(str(error), count_is_final=self.link.has_heard_goodbye)
        for call in list(self._asks.values()):
            call.fail(ChannelError(f"no reply came: {error}", error.kind))
        self._asks.clear()
        self._inbox.asks.clear()
        if error.kind == "CLOSED" and not was_closing:
            self._inbox.end(lambda: EOFError(str(error)), drop=False)
        elif not was_closing:
            self._inbox.end(lambda: ChannelError(str(error), error.kind), drop=False)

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
