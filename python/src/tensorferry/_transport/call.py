"""One operation, which a user's thread or task starts and waits for."""

import asyncio
import contextlib
import itertools
import math
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from .._values.settings import is_seconds
from .reactor import Reactor
from .watch import Watch, wait_for_background

_T = TypeVar("_T")

Progress = Callable[[int], object]

_PROGRESS_S = 0.1
# A task whose calls never have to wait would otherwise keep its loop from all else, also from cancelling it.
_CALLS_PER_TURN = 16
_calls_without_wait = itertools.count(1)


class Call(Generic[_T]):
    """Gets exactly one answer. However its wait ends, the channel is then done with the caller's memory."""

    # Python looks up an attribute with a default in its class several times more slowly than a slot.
    __slots__ = (
        *("_error", "_has_failed", "_moved", "_reactor", "_start", "_told", "_value", "_watch"),
        *("after", "complete", "deadline", "is_done", "moved_bytes", "undo", "wake", "withdraw"),
    )
    _value: _T

    def __init__(self, reactor: Reactor, start: "Callable[[Call[_T]], None]", watch: Watch | None = None) -> None:
        """With a watch, the caller does the I/O on its socket."""
        self._reactor = reactor
        self._start: Callable[[Call[_T]], None] | None = start
        self._watch = watch
        self._error: Exception | None = None
        self.is_done = self._has_failed = False
        self._moved = self._told = 0
        self.deadline = math.inf
        self.wake: Callable[[], object] | None = None
        self.withdraw: Callable[[], Exception] | None = None
        """Takes the open operation back, and gives the error for a timeout."""
        self.undo: Callable[[_T], object] | None = None
        """Takes back a result that the caller will never see."""
        self.complete: Callable[[_T], object] | None = None
        """Work on the result that is too slow to do with the lock."""
        self.after: Callable[[], object] | None = None
        """Runs on the caller's thread, however the wait has ended, and perhaps twice."""
        self.moved_bytes: Callable[[], int] | None = None
        """How far its transfer has come."""

    def succeed(self, value: _T) -> None:
        if not self.is_done:
            self._value = value
            self.is_done, self.withdraw = True, None
            if self.wake:
                self.wake()

    def fail(self, error: Exception) -> None:
        if not self.is_done:
            self._error, self._has_failed = error, True
            self.is_done, self.withdraw = True, None
            if self.wake:
                self.wake()

    def finish(self: "Call[None]", error: Exception | None) -> None:
        if error:
            self.fail(error)
        else:
            self.succeed(None)

    def wait(self, timeout: float | None, progress: Progress | None = None) -> _T:
        if timeout is not None:
            self.deadline = deadline_of(timeout)
        if self._reactor.is_calling:
            raise RuntimeError("a finalizer cannot wait for a channel")
        try:
            while not self.is_done:  # Signal handlers run between two rounds.
                if progress is None:
                    self._reactor.run(self._drive)
                else:
                    self._reactor.run(self._drive_briefly)
                    self._tell(progress)
            return self._result(progress)
        except BaseException:
            self._leave()
            raise

    async def wait_async(self, timeout: float | None, progress: Progress | None = None) -> _T:
        if timeout is not None:
            self.deadline = deadline_of(timeout)
        loop = asyncio.get_running_loop()
        answered = loop.create_future()
        timer = None
        try:
            self._reactor.run(partial(self._begin_on, loop, answered))
            if not self.is_done:
                if (seconds := seconds_until(self.deadline)) is not None:
                    timer = loop.call_later(seconds, self._reactor.run, self._expire)
                while progress is not None and not (await asyncio.wait([answered], timeout=_PROGRESS_S))[0]:
                    self._reactor.run(self._measure)
                    self._tell(progress)
                await answered
            elif next(_calls_without_wait) % _CALLS_PER_TURN == 0:  # Only now, so that sends keep their order.
                await asyncio.sleep(0)
            return self._result(progress)
        except BaseException:
            self._leave()
            raise
        finally:
            if timer:
                timer.cancel()

    def _begin(self) -> None:
        start, self._start = self._start, None
        try:
            if start:
                start(self)
        except Exception as error:
            self.fail(error)
        self._reactor.run_soon()

    def _begin_on(self, loop: asyncio.AbstractEventLoop, answered: "asyncio.Future[None]") -> None:
        self._begin()
        if not self.is_done:
            self.wake = partial(_wake_task, loop, threading.get_ident(), answered)
            if self._watch:
                self._watch.attend(loop)

    def _drive(self, pause: float = math.inf) -> None:
        if self._start:
            self._begin()
        if self.is_done:
            return
        if self._watch:
            self._watch.wait(self, pause if pause < self.deadline else self.deadline)
        else:
            wait_for_background(self._reactor, self, self.deadline)
        if self.withdraw and time.monotonic() >= self.deadline:
            self._expire()

    def _drive_briefly(self) -> None:
        self._drive(time.monotonic() + _PROGRESS_S)
        self._measure()

    def _measure(self) -> None:
        if self.moved_bytes and not self._has_failed:
            self._moved = self.moved_bytes()

    def _tell(self, progress: Progress) -> None:
        if self._moved != self._told:
            step, self._told = self._moved - self._told, self._moved
            progress(step)

    def _result(self, progress: Progress | None) -> _T:
        if self._error:
            try:
                raise self._error
            finally:
                self._error = None  # Kept, it would close a cycle that holds the caller's arrays and channel.
        if self.complete:
            self.complete(self._value)
        if progress is not None:
            self._measure()
            self._tell(progress)
        if self.after:  # Here, and in no `finally`: a signal that comes in it must take the result back too.
            self.after()
        return self._value

    def _expire(self) -> None:
        if self.withdraw:
            self.fail(self.withdraw())

    def _leave(self) -> None:
        if not self._has_failed and self._reactor.is_usable:
            self._reactor.run(self._abandon)
        if self.after:
            self.after()

    def _abandon(self) -> None:
        self._expire()
        if self.is_done and not self._has_failed and self.undo:
            self.undo(self._value)


def deadline_of(timeout: float | None) -> float:
    if timeout is None:
        return math.inf
    if not ((type(timeout) in (int, float) or is_seconds(timeout)) and timeout >= 0):
        raise ValueError(f"timeout must be None or a number of seconds from 0, not {timeout!r}")
    return time.monotonic() + float(timeout)


def seconds_until(deadline: float) -> float | None:
    return None if deadline == math.inf else max(0, deadline - time.monotonic())


def _wake_task(loop: asyncio.AbstractEventLoop, thread: int, answered: "asyncio.Future[None]") -> None:
    with contextlib.suppress(RuntimeError):  # The loop has closed.
        if threading.get_ident() != thread:
            loop.call_soon_threadsafe(_wake_task, loop, thread, answered)
        elif not answered.done():
            answered.set_result(None)
