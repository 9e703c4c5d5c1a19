"""What the blocking and the asyncio API share: they differ only in how they wait for a call."""

import atexit
import sys
import weakref
from collections.abc import Mapping
from functools import partial

import numpy

from . import _descriptor, _session
from ._acceptor import Acceptor
from ._arrays import Tensors, Viewed, view_all, view_targets
from ._call import Call
from ._errors import SendError
from ._message import ERROR, REPLY, REQUEST, Message
from ._outbound import Outgoing
from ._payload import Payload
from ._peer import Peer
from ._reactor import Reactor, Task, log
from ._session import Session

Metadata = Mapping[str, str]


class ChannelHandle:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._traffic = session.traffic
        _when_dropped(self, session.reactor, partial(session.close, None))

    @property
    def peer(self) -> Peer:
        return self._session.peer

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.peer.address})"

    def _send(self, tensors: Tensors, metadata: Metadata | None, confirm: bool) -> Call[None]:
        return self._submit(tensors, _plain(metadata), confirm)

    def _submit(self, tensors: Tensors, metadata: Metadata, confirm: bool) -> Call[None]:
        outgoing = _outgoing(tensors, metadata, confirm)
        return Call(self._session.reactor, lambda call: self._traffic.send(call, outgoing))

    def _receive(self, into: Tensors | None) -> Call[Message]:
        targets = {} if into is None else view_targets(into)
        receive: Call[Message] = Call(self._session.reactor, lambda call: self._traffic.receive(call, targets))
        receive.complete = partial(_copy_into, targets)
        return receive

    def _ask(self, tensors: Tensors, metadata: Metadata | None) -> Call[Message]:
        request_id = str(next(self._traffic.request_ids))
        outgoing = _outgoing(tensors, {**_plain(metadata), REQUEST: request_id}, confirm=True)
        return Call(self._session.reactor, lambda call: self._traffic.ask(call, outgoing, request_id))

    def _reply(self, request: Message, tensors: Tensors, metadata: Metadata | None) -> Call[None]:
        return self._submit(tensors, {**_plain(metadata), REPLY: _id_of(request)}, confirm=False)

    def _fail(self, request: Message, reason: str) -> Call[None]:
        return self._submit({}, {REPLY: _id_of(request), ERROR: reason}, confirm=False)

    def _close(self, error: BaseException | None = None) -> Call[None] | None:
        """The call to wait for, if any. A block that failed aborts, or the peer would take it for finished."""
        reactor = self._session.reactor
        if not reactor.is_usable:
            return None
        if reactor.is_calling:
            reactor.soon(partial(self._session.close, None))
            return None
        if error is None or isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code):
            return Call(reactor, self._session.close)
        reactor.run(partial(self._session.abort, f"the Python program failed with {type(error).__name__}"))
        return None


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


def _outgoing(tensors: Tensors, metadata: Metadata, confirm: bool) -> Outgoing:
    viewed = view_all(tensors)
    descriptor, needs = _descriptor.encode({name: each.spec for name, each in viewed.items()}, metadata)
    return Outgoing(descriptor, needs, Payload(each.as_on_the_wire() for each in viewed.values()), confirm=confirm)


def _plain(metadata: Metadata | None) -> dict[str, str]:
    """Without the keys of another exchange, which forwarded metadata may have."""
    if not isinstance(metadata, Mapping | None):
        raise TypeError(f"metadata must be a mapping of text to text, not {type(metadata).__name__}")
    return {key: value for key, value in (metadata or {}).items() if key not in (REQUEST, REPLY, ERROR)}


def _id_of(request: Message) -> str:
    if not request.is_request:
        raise ValueError("that message is not a request: check is_request")
    return request.metadata[REQUEST]


def _copy_into(targets: Mapping[str, Viewed], message: Message) -> None:
    for name, target in targets.items():
        if message[name] is not target.array:
            numpy.copyto(target.array, message[name].reshape(target.array.shape))
            message._tensors[name] = target.array


def _when_dropped(handle: object, reactor: Reactor, close: Task) -> None:
    def post() -> None:
        if reactor.is_usable:
            reactor.post(close)

    weakref.finalize(handle, post).atexit = False


@atexit.register
def _close_open_channels() -> None:
    sessions = [each for each in _session.established.copy() if each.reactor.is_usable]
    crashed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    for session in sessions:  # All at once, so that the waits for stalled peers overlap.
        if crashed:
            session.reactor.post(partial(session.abort, "the Python program failed"))
        else:
            session.reactor.post(partial(session.close, None))
    for session in sessions:
        try:
            Call(session.reactor, session.close).wait(None)
        except SendError as error:
            log.warning("a channel that was never closed lost %s", error)
