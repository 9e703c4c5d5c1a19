"""Channels that dial again whenever their connection ends."""

import weakref
from collections.abc import Iterator
from typing import Any

from .._arrays.message import Message
from .._arrays.views import Tensors
from .._handles import Metadata
from .._transport.address import Address, parse
from .._transport.call import Progress
from .._values.peer import Peer
from .._values.settings import Settings, is_seconds
from .backoff import Backoff
from .redialler import Redialler
from .waiting import OnLoop, OnThreads, Waiting, finish


class _Handle:
    def __init__(self, waiting: Waiting, address: Address, settings: Settings | None, backoff: tuple[float, float]):
        if not all(is_seconds(each) and each > 0 for each in backoff):
            raise ValueError(f"min_backoff and max_backoff must be numbers of seconds above 0, not {backoff}")
        self._redialler = Redialler(waiting, parse(address), settings or Settings(), Backoff(*backoff))
        weakref.finalize(self, self._redialler.stop).atexit = False

    @property
    def peer(self) -> Peer | None:
        """None between two connections."""
        channel = self._redialler.channel
        return channel.peer if channel and not channel.closed else None

    @property
    def closed(self) -> bool:
        """Whether this end has closed it. Nothing else ends it."""
        return self._redialler.is_closed

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._redialler.endpoint})"

    async def _send(self, tensors: Tensors, metadata: Metadata | None, timeout: float | None, **options: Any) -> None:
        await self._redialler.send(lambda to, left: to.send(tensors, metadata, timeout=left, **options), timeout)

    async def _ask(self, tensors: Tensors, metadata: Metadata | None, timeout: float | None, **options: Any) -> Message:
        return await self._redialler.ask(lambda to, left: to.ask(tensors, metadata, timeout=left, **options), timeout)


class ReconnectingChannel(_Handle):
    """A `Channel` whose calls wait for a connection, within their timeouts. Nothing is ever sent twice."""

    def send(
        self,
        tensors: Tensors,
        metadata: Metadata | None = None,
        *,
        timeout: float | None = None,
        confirm: bool = True,
        give: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """See `Channel.send`. If a message that was not confirmed is lost, the next send raises and is not sent."""
        finish(self._send(tensors, metadata, timeout, confirm=confirm, give=give, progress=progress))

    def receive(
        self, *, into: Tensors | None = None, timeout: float | None = None, progress: Progress | None = None
    ) -> Message:
        """See `Channel.receive`. It waits across connections, and raises EOFError only once this end has closed."""
        return finish(self._redialler.receive(into, timeout, progress=progress))

    def ask(
        self,
        tensors: Tensors,
        metadata: Metadata | None = None,
        *,
        timeout: float | None,
        give: bool = False,
        progress: Progress | None = None,
    ) -> Message:
        """See `Channel.ask`."""
        return finish(self._ask(tensors, metadata, timeout, give=give, progress=progress))

    def reply(self, request: Message, tensors: Tensors, metadata: Metadata | None = None, **options: Any) -> None:
        """See `Channel.reply`. It raises SendError if the request's connection has ended."""
        self._redialler.origin_of(request).reply(request, tensors, metadata, **options)

    def fail(self, request: Message, reason: str, **options: Any) -> None:
        """See `Channel.fail`."""
        self._redialler.origin_of(request).fail(request, reason, **options)

    def close(self) -> None:
        """See `Channel.close`."""
        self.__exit__(None, None, None)

    def __iter__(self) -> Iterator[Message]:
        """Receives until this end closes the channel."""
        while True:
            try:
                yield self.receive()
            except EOFError:
                return

    def __enter__(self) -> "ReconnectingChannel":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        finish(self._redialler.close(error))


class AsyncReconnectingChannel(_Handle):
    """A `ReconnectingChannel` whose methods are coroutines, for the loop on which it was made."""

    async def send(
        self,
        tensors: Tensors,
        metadata: Metadata | None = None,
        *,
        timeout: float | None = None,
        confirm: bool = True,
        give: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """See `ReconnectingChannel.send`."""
        await self._send(tensors, metadata, timeout, confirm=confirm, give=give, progress=progress)

    async def receive(
        self, *, into: Tensors | None = None, timeout: float | None = None, progress: Progress | None = None
    ) -> Message:
        """See `ReconnectingChannel.receive`."""
        return await self._redialler.receive(into, timeout, progress=progress)

    async def ask(
        self,
        tensors: Tensors,
        metadata: Metadata | None = None,
        *,
        timeout: float | None,
        give: bool = False,
        progress: Progress | None = None,
    ) -> Message:
        """See `Channel.ask`."""
        return await self._ask(tensors, metadata, timeout, give=give, progress=progress)

    async def reply(self, request: Message, tensors: Tensors, metadata: Metadata | None = None, **options: Any) -> None:
        """See `ReconnectingChannel.reply`."""
        await self._redialler.origin_of(request).reply(request, tensors, metadata, **options)

    async def fail(self, request: Message, reason: str, **options: Any) -> None:
        """See `Channel.fail`."""
        await self._redialler.origin_of(request).fail(request, reason, **options)

    async def close(self) -> None:
        """See `Channel.close`."""
        await self._redialler.close(None)

    def __aiter__(self) -> "AsyncReconnectingChannel":
        return self

    async def __anext__(self) -> Message:
        try:
            return await self.receive()
        except EOFError:
            raise StopAsyncIteration from None

    async def __aenter__(self) -> "AsyncReconnectingChannel":
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await self._redialler.close(error)


def keep_connected(
    address: Address, settings: Settings | None = None, *, min_backoff: float = 0.1, max_backoff: float = 10
) -> ReconnectingChannel:
    """Returns at once, and dials "HOST:PORT" in the background, again after every ending, until it is closed."""
    return ReconnectingChannel(OnThreads(), address, settings, (min_backoff, max_backoff))


async def keep_connected_async(
    address: Address, settings: Settings | None = None, *, min_backoff: float = 0.1, max_backoff: float = 10
) -> AsyncReconnectingChannel:
    """See `keep_connected`."""
    return AsyncReconnectingChannel(OnLoop(), address, settings, (min_backoff, max_backoff))
