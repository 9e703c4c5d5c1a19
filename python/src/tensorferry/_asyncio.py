"""Channels and listeners for asyncio."""

import asyncio
from functools import partial

from ._arrays.message import Message
from ._arrays.views import Tensors
from ._handles import ChannelHandle, ListenerHandle, Metadata
from ._session.acceptor import Acceptor
from ._session.dialler import Dialler
from ._transport.address import Address, in_thread, look_up, parse
from ._transport.call import Progress, deadline_of, seconds_until
from ._transport.credentials import Credentials
from ._values.errors import Code
from ._values.settings import Settings


class AsyncChannel(ChannelHandle):
    """A `Channel` whose methods are coroutines. Cancelling one acts like its timeout."""

    _current_user = staticmethod(asyncio.current_task)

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
        """See `Channel.send`."""
        await self._send(tensors, metadata, confirm, give).wait_async(timeout, progress)

    async def receive(
        self, *, into: Tensors | None = None, timeout: float | None = None, progress: Progress | None = None
    ) -> Message:
        """See `Channel.receive`."""
        return await self._receive(into).wait_async(timeout, progress)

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
        return await self._ask(tensors, metadata, timeout, give).wait_async(None, progress)

    async def reply(
        self,
        request: Message,
        tensors: Tensors,
        metadata: Metadata | None = None,
        *,
        timeout: float | None = None,
        give: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """See `Channel.reply`."""
        await self._reply(request, tensors, metadata, give).wait_async(timeout, progress)

    async def fail(
        self,
        request: Message,
        reason: str,
        *,
        code: Code = "internal",
        trace: str | None = None,
        timeout: float | None = None,
    ) -> None:
        """See `Channel.fail`."""
        await self._fail(request, reason, code, trace).wait_async(timeout)

    async def close(self) -> None:
        """See `Channel.close`."""
        await self.__aexit__(None, None, None)

    def __aiter__(self) -> "AsyncChannel":
        return self

    async def __anext__(self) -> Message:
        try:
            return await self.receive()
        except EOFError:
            raise StopAsyncIteration from None

    async def __aenter__(self) -> "AsyncChannel":
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if close := self._close(error):
            await close.wait_async(None)


class AsyncListener(ListenerHandle):
    """A `Listener` whose `accept` is a coroutine."""

    async def accept(self, *, timeout: float | None = None) -> AsyncChannel:
        """See `Listener.accept`."""
        return AsyncChannel(await self._accept().wait_async(timeout))

    def __aiter__(self) -> "AsyncListener":
        return self

    async def __anext__(self) -> AsyncChannel:
        try:
            return await self.accept()
        except EOFError:
            raise StopAsyncIteration from None

    async def __aenter__(self) -> "AsyncListener":
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


async def connect_async(
    address: Address, settings: Settings | None = None, *, timeout: float | None = None
) -> AsyncChannel:
    """See `connect`."""
    endpoint, settings, deadline = parse(address), settings or Settings(), deadline_of(timeout)
    credentials = await in_thread(partial(Credentials, settings, listening=False)).wait_async(None)
    routes = await look_up(endpoint, settings.handshake_timeout).wait_async(seconds_until(deadline))
    return AsyncChannel(
        await Dialler(endpoint, routes, settings, credentials).dial().wait_async(seconds_until(deadline))
    )


async def listen_async(address: Address, settings: Settings | None = None) -> AsyncListener:
    """See `listen`."""
    endpoint, settings = parse(address), settings or Settings()
    credentials = await in_thread(partial(Credentials, settings, listening=True)).wait_async(None)
    routes = await look_up(endpoint, settings.handshake_timeout).wait_async(None)
    return AsyncListener(Acceptor(endpoint, routes[0], settings, credentials))
