"""The lock on all state of channels and listeners, and the background thread, which serves what nobody waits for."""

import contextlib
import heapq
import itertools
import logging
import math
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
from . import signals

Task = Callable[[], object]
_T = TypeVar("_T")
_Socket = TypeVar("_Socket", bound=socket.socket)

log = logging.getLogger("tensorferry")

lock = threading.RLock()
"""Also held across a fork, so that the child knows of every descriptor that it inherits."""
_sockets: "weakref.WeakSet[socket.socket]" = weakref.WeakSet()
_current: "Reactor | None" = None


class Timer:
    def __init__(self, task: Task) -> None:
        self.task: Task | None = task

    def cancel(self) -> None:
        self.task = None


class Reactor:
    """`post` and `run` are for any thread, and the rest for one that holds the lock."""

    def __init__(self) -> None:
        self.is_inherited = False
        self._selector = selectors.DefaultSelector()
        self._posted: deque[Task] = deque()
        self.due: deque[Task] = deque()
        self._timers: list[tuple[float, int, Timer]] = []
        self._timer_numbers = itertools.count()
        self._sleeps_until = 0.0
        self._threads_inside: set[int] = set()
        self._wake_reader, self._wake_writer = socket.socketpair()
        for end in (self._wake_reader, self._wake_writer):
            end.setblocking(False)
            _sockets.add(end)
        self.watch(self._wake_reader, selectors.EVENT_READ, lambda events: self._wake_reader.recv(4096))
        threading.Thread(target=self._loop, name="tensorferry", daemon=True).start()

    @property
    def is_usable(self) -> bool:
        return not self.is_inherited and not sys.is_finalizing()

    @property
    def is_calling(self) -> bool:
        """True in a user's code only if the collector has run a finalizer within ours. That cannot wait for us."""
        return threading.get_ident() in self._threads_inside

    def post(self, task: Task) -> None:
        """Has the background thread run it. Takes no lock, so that finalizers may call it."""
        if not self.is_usable:
            raise self._unusable()
        self._posted.append(task)
        self._wake()

    def run(self, task: Callable[[], _T]) -> _T | None:
        """Runs it on this thread, with the lock and safe from signal handlers. In a finalizer it is only posted."""
        thread = threading.get_ident()
        if self.is_inherited or sys.is_finalizing() or thread in self._threads_inside:
            self.post(task)
            return None
        is_main = thread == signals.main_thread
        try:
            if is_main:
                signals.hold()
            self._threads_inside.add(thread)
            with lock:
                result = task()
                if self.due:
                    self.run_soon()
                return result
        finally:
            self._threads_inside.discard(thread)
            if is_main:
                signals.release()

    def soon(self, task: Task) -> None:
        """Runs it before this thread lets go of the lock."""
        self.due.append(task)

    def run_soon(self) -> None:
        while self.due:
            self.due.popleft()()

    def later(self, seconds: float, task: Task) -> Timer:
        timer, due = Timer(task), time.monotonic() + seconds
        heapq.heappush(self._timers, (due, next(self._timer_numbers), timer))
        if due < self._sleeps_until:
            self._sleeps_until = due
            self._wake()
        return timer

    def watch(self, sock: socket.socket, events: int, on_ready: Callable[[int], object]) -> None:
        select(self._selector, sock, events, on_ready)
        if self._sleeps_until and sys.platform != "linux":  # Only epoll is known to see a change while it sleeps.
            self._wake()

    def unwatch(self, sock: socket.socket) -> None:
        select(self._selector, sock, 0, None)

    def close(self, sock: socket.socket) -> None:
        self.unwatch(sock)
        sock.close()

    def disown(self) -> None:
        """In a forked child. Closes descriptors only: any other use of them would reach the parent."""
        self.is_inherited = True
        with contextlib.suppress(OSError):
            self._selector.close()

    def _unusable(self) -> ChannelError:
        if self.is_inherited:
            return ChannelError("this belongs to the parent process: a forked child opens its own", "CLOSED")
        return ChannelError("the interpreter is exiting", "CLOSED")

    def _wake(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._wake_writer.send(b"\0")

    def _loop(self) -> None:
        self._threads_inside.add(threading.get_ident())
        ready: list[tuple[selectors.SelectorKey, int]] = []
        while True:
            with lock:
                self._sleeps_until = 0
                self._turn(ready)
                due = self._sleeps_until = self._timers[0][0] if self._timers else math.inf
            ready.clear()  # Or it would keep ended channels alive.
            with contextlib.suppress(OSError):  # `select` fails on a socket that another thread has just closed.
                ready = self._selector.select(None if due == math.inf else max(0, due - time.monotonic()))

    def _turn(self, ready: list[tuple[selectors.SelectorKey, int]]) -> None:
        for key, events in ready:
            if self._selector.get_map().get(key.fd) is key:  # Another thread may have taken the socket since.
                _run_logged(partial(key.data, events))
        for _ in range(len(self._posted)):
            _run_logged(self._posted.popleft())
        now = time.monotonic()
        while self._timers and self._timers[0][0] <= now:
            if task := heapq.heappop(self._timers)[2].task:
                _run_logged(task)
        while self.due:
            _run_logged(self.run_soon)


def select(selector: selectors.BaseSelector, sock: socket.socket, events: int, data: object) -> None:
    """Sets what a selector waits for on that socket, which may be nothing."""
    number = sock.fileno()
    if number >= 0 and number in selector.get_map():
        if events:
            selector.modify(number, events, data)
        else:
            selector.unregister(number)
    elif events:
        selector.register(number, events, data)


def _run_logged(task: Task) -> None:
    try:
        task()
    except Exception:
        log.exception("a task of the background thread failed")


def get() -> Reactor:
    global _current
    if _current is None:
        with lock:
            _current = _current or Reactor()
    return _current


def new_socket(create: Callable[[], _Socket]) -> _Socket:
    """A non-blocking socket that a forked child does not keep."""
    with lock:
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
    lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=_start_afresh_in_child)
