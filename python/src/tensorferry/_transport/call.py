"""One operation: started on the background thread, and awaited by a user's thread or task."""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar, cast

from .._values.settings import is_seconds
from .reactor import Reactor

_T = TypeVar("_T")

# A signal wakes no wait if it comes just before it, or to another thread. Its handler runs between two slices.
_SLICE_S = 0.5


class Call(Generic[_T]):
    """Gets exactly one answer. However its wait ends, the channel is then done with the caller's memory."""

    def __init__(self, reactor: Reactor, start: "Callable[[Call[_T]], None]") -> None:
        self._reactor = reactor
        self._start: Callable[[Call[_T]], None] | None = start
        self._wake: Callable[[], object] = lambda: None
        self._value: _T | None = None
        self._errors: list[Exception] = []
        self._has_failed = False
        self.is_done = False
        self.withdraw: Callable[[], Exception] | None = None
        """Takes the open operation back, and gives the error for a timeout."""
        self.undo: Callable[[_T], object] | None = None
        """Takes back a result that the caller will never see."""
        self.complete: Callable[[_T], object] | None = None
        """Work on the result that is too slow for the background thread."""
        self.after: Callable[[], object] = lambda: None
        """Runs on the caller's thread, however the wait has ended."""

    def succeed(self, value: _T) -> None:
        if not self.is_done:
            self._value = value
            self._answer()

    def fail(self, error: Exception) -> None:
        if not self.is_done:
            self._errors.append(error)
            self._has_failed = True
            self._answer()

    def wait(self, timeout: float | None) -> _T:
        _check(timeout)
        if self._reactor.is_calling:
            raise RuntimeError("a finalizer cannot wait for a channel")
        answered = threading.Lock()
        answered.acquire()
        self._wake = answered.release
        try:
            self._reactor.post(self._begin)
            if not _acquire(answered, math.inf if timeout is None else float(timeout)):
                self._reactor.run(self._expire)
            return self._result()
        except BaseException:
            self._leave()
            raise
        finally:
            self.after()

    async def wait_async(self, timeout: float | None) -> _T:
        _check(timeout)
        loop = asyncio.get_running_loop()
        answered = asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(answered.set)

        self._wake = wake
        timer = None if timeout is None else loop.call_later(float(timeout), self._reactor.post, self._expire)
        try:
            self._reactor.post(self._begin)
            await answered.wait()
            return self._result()
        except BaseException:
            self._leave()  # Blocks for one turn of the background thread, so no second cancellation can skip it.
            raise
        finally:
            if timer:
                timer.cancel()
            self.after()

    def _begin(self) -> None:
        start, self._start = self._start, None
        try:
            if start:
                start(self)
        except Exception as error:
            self.fail(error)

    def _answer(self) -> None:
        self.is_done = True
        self.withdraw = None
        self._wake()

    def _result(self) -> _T:
        if self._has_failed:
            raise self._errors.pop()  # Kept, it would close a cycle that holds the caller's arrays and channel.
        if self.complete:
            self.complete(cast(_T, self._value))
        return cast(_T, self._value)

    def _expire(self) -> None:
        if self.withdraw:
            self.fail(self.withdraw())

    def _leave(self) -> None:
        if not self._has_failed and self._reactor.is_usable:
            self._reactor.run(self._abandon)

    def _abandon(self) -> None:
        self._expire()
        if self.is_done and not self._has_failed and self.undo:
            self.undo(cast(_T, self._value))


def _acquire(lock: threading.Lock, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not lock.acquire(timeout=min(seconds, _SLICE_S)):
        seconds = deadline - time.monotonic()
        if seconds <= 0:
            return False
    return True


def _check(timeout: float | None) -> None:
    if timeout is not None and not (is_seconds(timeout) and timeout >= 0):
        raise ValueError(f"timeout must be None or a number of seconds from 0, not {timeout!r}")
