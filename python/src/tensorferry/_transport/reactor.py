"""The one background thread, which does all I/O and owns all state of channels and listeners.

A user's thread only posts work here and waits, so a KeyboardInterrupt can never leave a channel half updated.
"""

import contextlib
import heapq
import itertools
import logging
import os
import selectors
import socket
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from .._values.errors import ChannelError
from .._values.settings import CHECKS_PER_TIMEOUT

Task = Callable[[], object]
_Socket = TypeVar("_Socket", bound=socket.socket)

log = logging.getLogger("tensorferry")

# Held across a fork, so that the child knows of every socket that it inherits.
_fork_lock = threading.RLock()
_sockets: "weakref.WeakSet[socket.socket]" = weakref.WeakSet()
_current: "Reactor | None" = None


class Timer:
    def __init__(self, task: Task) -> None:
        self.task: Task | None = task

    def cancel(self) -> None:
        self.task = None


class Reactor:
    """`post` and `run` are for any thread, and the rest for its own."""

    def __init__(self) -> None:
        self.is_inherited = False
        self._selector = selectors.DefaultSelector()
        self._tasks: deque[Task] = deque()
        self._timers: list[tuple[float, int, Timer]] = []
        self._timer_numbers = itertools.count()
        self._wake_reader, self._wake_writer = socket.socketpair()
        for end in (self._wake_reader, self._wake_writer):
            end.setblocking(False)
            _sockets.add(end)
        self.watch(self._wake_reader, selectors.EVENT_READ, lambda events: self._wake_reader.recv(4096))
        self._thread = threading.Thread(target=self._loop, name="tensorferry", daemon=True)
        self._thread.start()

    @property
    def is_usable(self) -> bool:
        return not self.is_inherited and not sys.is_finalizing()

    @property
    def is_calling(self) -> bool:
        """True in a user's code only if the collector has run a finalizer here. That cannot wait for this thread."""
        return threading.current_thread() is self._thread

    def post(self, task: Task) -> None:
        """Takes no lock, so that finalizers and signal handlers may call it."""
        if self.is_inherited:
            raise ChannelError("this belongs to the parent process: a forked child opens its own", "CLOSED")
        if sys.is_finalizing():
            raise ChannelError("the interpreter is exiting", "CLOSED")
        self._tasks.append(task)
        with contextlib.suppress(BlockingIOError):
            self._wake_writer.send(b"\0")

    def run(self, task: Task) -> None:
        """Posts the task, and waits until it has run."""
        if self.is_calling:
            self.soon(task)
            return
        done = threading.Lock()
        done.acquire()
        self.post(task)
        self.post(done.release)
        done.acquire()

    def soon(self, task: Task) -> None:
        self._tasks.append(task)

    def later(self, seconds: float, task: Task) -> Timer:
        timer = Timer(task)
        heapq.heappush(self._timers, (time.monotonic() + seconds, next(self._timer_numbers), timer))
        return timer

    def watch(self, sock: socket.socket, events: int, on_ready: Callable[[int], object]) -> None:
        try:
            self._selector.modify(sock.fileno(), events, on_ready)
        except KeyError:
            self._selector.register(sock.fileno(), events, on_ready)

    def unwatch(self, sock: socket.socket) -> None:
        with contextlib.suppress(KeyError, ValueError):
            self._selector.unregister(sock.fileno())

    def close(self, sock: socket.socket) -> None:
        self.unwatch(sock)
        with _fork_lock:
            sock.close()

    def disown(self) -> None:
        """In a forked child. Closes descriptors only: any other use of them would reach the parent."""
        self.is_inherited = True
        with contextlib.suppress(OSError):
            self._selector.close()

    def _loop(self) -> None:
        while True:
            self._turn()

    def _turn(self) -> None:
        wait = max(0, self._timers[0][0] - time.monotonic()) if self._timers else None
        for key, events in self._selector.select(0 if self._tasks else wait):
            _run_logged(partial(key.data, events))
        for _ in range(2):  # The second round is the flushes that the first asked for.
            for _ in range(len(self._tasks)):
                _run_logged(self._tasks.popleft())
        now = time.monotonic()
        while self._timers and self._timers[0][0] <= now:
            if task := heapq.heappop(self._timers)[2].task:
                _run_logged(task)


class SilenceTimer:
    """Counts checks rather than seconds, so that a pause of this process is not blamed on the peer."""

    def __init__(self, reactor: Reactor, seconds: float, on_silence: Task) -> None:
        self._reactor = reactor
        self._interval = seconds / CHECKS_PER_TIMEOUT
        self._on_silence = on_silence
        self._missed = 0
        self._timer = reactor.later(self._interval, self._check)

    def feed(self) -> None:
        self._missed = -1  # The interval under way was not silent.

    def cancel(self) -> None:
        self._timer.cancel()

    def _check(self) -> None:
        self._missed += 1
        if self._missed < CHECKS_PER_TIMEOUT:
            self._timer = self._reactor.later(self._interval, self._check)
        else:
            self._on_silence()


def _run_logged(task: Task) -> None:
    try:
        task()
    except Exception:
        log.exception("a task of the background thread failed")


def get() -> Reactor:
    global _current
    with _fork_lock:
        if _current is None:
            _current = Reactor()
        return _current


def new_socket(create: Callable[[], _Socket]) -> _Socket:
    """A non-blocking socket that a forked child does not keep."""
    with _fork_lock:
        sock = create()
        _sockets.add(sock)
    sock.setblocking(False)
    return sock


def _start_afresh_in_child() -> None:
    global _current
    if _current is not None:
        _current.disown()
        _current = None
    for sock in list(_sockets):
        sock.close()
    _fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_fork_lock.acquire, after_in_parent=_fork_lock.release, after_in_child=_start_afresh_in_child
    )
