"""What the blocking and the asyncio API share: they differ only in how they wait for a call."""

import threading
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from . import _unclosed
from ._arrays import ties
from ._arrays.message import ERROR, REPLY, REQUEST, Message, check
from ._arrays.targets import Targets
from ._arrays.views import Payload, Tensors, prepare
from ._session.acceptor import Acceptor
from ._session.outbound import Outgoing
from ._session.session import Session
from ._transport.call import Call
from ._transport.reactor import Reactor, Task
from ._values.errors import SendError
from ._values.peer import Peer
from ._wire import descriptors
from ._wire.handshake import Terms

_T = TypeVar("_T")

Metadata = Mapping[str, str]


class ChannelHandle:
    _current_user: Callable[[], Any] = staticmethod(threading.current_thread)

    def __init__(self, session: Session) -> None:
        self._session = session
        self._exchanges = session.exchanges
        session.handle_id = id(self)
        _unclosed.note_use(session, self._current_user())
        _when_dropped(self, session.reactor, partial(_unclosed.on_dropped, session))

    @property
    def peer(self) -> Peer:
        return self._session.peer

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.peer.address})"

    def _send(self, tensors: Tensors, metadata: Metadata | None, confirm: bool) -> Call[None]:
        return self._submit(tensors, _plain(metadata), confirm)

    def _submit(self, tensors: Tensors, metadata: Metadata, confirm: bool) -> Call[None]:
        outgoing = _outgoing(tensors, metadata, self._exchanges.peer, confirm)
        return self._call(lambda call: self._exchanges.send(call, outgoing))

    def _receive(self, into: Tensors | None) -> Call[Message]:
        targets = None if into is None else Targets(into)
        receive: Call[Message] = self._call(lambda call: self._exchanges.inbox.receive(call, targets))
        if targets:
            receive.complete, receive.after = targets.fill, targets.tell_autograd
        return receive

    def _ask(self, tensors: Tensors, metadata: Metadata | None) -> Call[Message]:
        request_id = str(next(self._exchanges.request_ids))
        outgoing = _outgoing(tensors, {**_plain(metadata), REQUEST: request_id}, self._exchanges.peer, confirm=True)
        return self._call(lambda call: self._exchanges.ask(call, outgoing, request_id))

    def _reply(self, request: Message, tensors: Tensors, metadata: Metadata | None) -> Call[None]:
        return self._submit(tensors, {**_plain(metadata), REPLY: self._id_of(request)}, confirm=False)

    def _fail(self, request: Message, reason: str) -> Call[None]:
        return self._submit({}, {REPLY: self._id_of(request), ERROR: reason}, confirm=False)

    def _close(self, error: BaseException | None = None) -> Call[None] | None:
        """The call to wait for, if any. A block that failed aborts, or the peer would take it for finished."""
        reactor = self._session.reactor
        if not reactor.is_usable:
            return None
        close: Callable[[Call[None] | None], None] = self._session.close
        if failure := _unclosed.failure_of(error):
            close = partial(self._session.fail, failure, _unclosed.GRACE_S)
        if reactor.is_calling:
            reactor.soon(partial(close, None))
            return None
        return Call(reactor, close)

    def _call(self, start: Callable[[Call[_T]], None]) -> Call[_T]:
        _unclosed.note_use(self._session, self._current_user())
        return Call(self._session.reactor, start)

    def _id_of(self, request: Message) -> str:
        if not request.is_request:
            raise ValueError("that message is not a request: check is_request")
        if request._channel_number not in (None, self._exchanges.inbox.number):  # Ids repeat across channels.
            raise ValueError("that request came on another channel: answer it there")
        return request.metadata[REQUEST]


class ListenerHandle:
    def __init__(self, acceptor: Acceptor) -> None:
        self._acceptor = acceptor
        _when_dropped(self, acceptor.reactor, acceptor.close)
        acceptor.reactor.post(acceptor.start)

    @property
    def address(self) -> str:
        """The bound HOST:PORT, with the real port if 0 was asked for."""
        return self._acceptor.address

    def close(self) -> None:
        """Frees the port, and rejects the peers that were not accepted. Accepted channels go on."""
        if self._acceptor.reactor.is_usable:
            self._acceptor.reactor.run(self._acceptor.close)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.address})"

    def _accept(self) -> Call[Session]:
        return Call(self._acceptor.reactor, self._acceptor.accept)


def _outgoing(tensors: Tensors, metadata: Metadata, peer: Terms, confirm: bool) -> Outgoing:
    specs, buffers, _, metadata = prepare(tensors, metadata, ties=ties.FEATURE in peer.features)
    descriptor, needs = descriptors.encode(dict(specs), metadata)
    if ties.KEY in metadata:
        try:
            check(dict(specs), metadata, peer.limits)
        except ValueError as error:
            raise SendError(f"the peer does not take this message: {error}", "DECLINED") from None
    return Outgoing(descriptor, needs, Payload(buffers), confirm=confirm)


def _plain(metadata: Metadata | None) -> dict[str, str]:
    """Without the keys of another exchange, which forwarded metadata may have."""
    if not isinstance(metadata, Mapping | None):
        raise TypeError(f"metadata must be a mapping of text to text, not {type(metadata).__name__}")
    return {key: value for key, value in (metadata or {}).items() if key not in (REQUEST, REPLY, ERROR)}


def _when_dropped(handle: object, reactor: Reactor, close: Task) -> None:
    def post() -> None:
        if reactor.is_usable:
            reactor.post(close)

    weakref.finalize(handle, post).atexit = False
