"""The two ways to wait, so that each client is written once, as coroutines.

With threads every `await` blocks and none suspends, so `finish` runs such a coroutine with no event loop.
"""

import asyncio
import contextlib
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeVar

from .._asyncio import AsyncChannel, connect_async
from .._blocking import Channel, connect
from .._transport.address import Address
from .._values.errors import ChannelError
from .._values.settings import Settings

_T = TypeVar("_T")

AnyChannel = Channel | AsyncChannel

# A signal wakes no wait if it comes to another thread. Its handler runs between two slices.
_SLICE_S = 0.5


class Waiting(Protocol):
    lock: threading.RLock
    """Guards the client's state, and is never held across an `await`."""
    pid: int

    async def connect(self, address: Address, settings: Settings) -> AnyChannel: ...

    def result(self, called: Awaitable[_T] | _T) -> Awaitable[_T]:
        """Of a call of a channel's method."""

    def off_loop(self, work: Callable[[], _T]) -> Awaitable[_T]: ...

    async def close(self, channel: Any, error: BaseException | None = None) -> None:
        """Like leaving the channel's `with` block."""

    def spawn(self, work: Coroutine[Any, Any, None]) -> None: ...

    async def until(self, holds: Callable[[], object], deadline: float) -> bool:
        """Looks again after each `changed`. Says false if the deadline came first."""

    def changed(self) -> None:
        """For any thread."""


def is_inherited(waiting: Waiting) -> bool:
    """A forked child has none of the threads that would end a wait, or let go of the lock."""
    return waiting.pid != os.getpid()


def check_is_own(waiting: Waiting) -> None:
    if is_inherited(waiting):
        raise ChannelError("this belongs to the parent process: a forked child opens its own", "CLOSED")


def finish(work: Coroutine[Any, Any, _T]) -> _T:
    try:
        work.send(None)
    except StopIteration as done:
        value: _T = done.value
        return value
    raise AssertionError("a blocking call was suspended")


class OnThreads:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.pid = os.getpid()
        self._changes = threading.Condition(self.lock)

    async def connect(self, address: Address, settings: Settings) -> AnyChannel:
        return connect(address, settings)

    async def result(self, called: Any) -> Any:
        return called

    async def off_loop(self, work: Callable[[], _T]) -> _T:
        return work()

    async def close(self, channel: Channel, error: BaseException | None = None) -> None:
        channel.__exit__(None, error, None)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        threading.Thread(target=finish, args=(work,), name="tensorferry-client", daemon=True).start()

    async def until(self, holds: Callable[[], object], deadline: float) -> bool:
        with self._changes:
            while not holds():
                if (left := deadline - time.monotonic()) <= 0:
                    return False
                self._changes.wait(min(left, _SLICE_S))
        return True

    def changed(self) -> None:
        with self._changes:
            self._changes.notify_all()


class OnLoop:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.pid = os.getpid()
        self._loop = asyncio.get_running_loop()
        self._waiters: set[asyncio.Future[None]] = set()
        self._tasks: set[asyncio.Task[None]] = set()  # The loop holds them only weakly.

    async def connect(self, address: Address, settings: Settings) -> AnyChannel:
        return await connect_async(address, settings)

    def result(self, called: Any) -> Any:
        return called

    def off_loop(self, work: Callable[[], _T]) -> Awaitable[_T]:
        return asyncio.to_thread(work)

    async def close(self, channel: AsyncChannel, error: BaseException | None = None) -> None:
        await channel.__aexit__(None, error, None)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work, name="tensorferry-client")
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def until(self, holds: Callable[[], object], deadline: float) -> bool:
        while not holds():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            waiter = self._loop.create_future()
            self._waiters.add(waiter)
            try:
                await asyncio.wait([waiter], timeout=min(left, 3600))
            finally:
                self._waiters.discard(waiter)
        return True

    def changed(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        while self._waiters:
            self._waiters.pop().set_result(None)
