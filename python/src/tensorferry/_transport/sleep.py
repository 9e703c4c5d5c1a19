"""The two ways in which a caller's thread sleeps: on a socket, or until it is woken. Both let go of the lock."""

import contextlib
import math
import os
import select
import selectors
import threading
import time
from typing import Any

from .reactor import lock

# A signal wakes no wait if it comes to another thread. Its handler runs between two slices.
_SLICE_S = 0.5
_MAX_SPARE = 8
_MAX_SKIPPED_SPINS = 1024
_FIRST_SPIN_FACTOR = 8
_READ, _WRITE = selectors.EVENT_READ, selectors.EVENT_WRITE
_linux: Any = os  # Older type stubs lack eventfd.
_spare: "list[SocketSleep]" = []


class Sleep:
    """For a thread whose work another does."""

    def __init__(self) -> None:
        self._gate = threading.Lock()
        self._gate.acquire()

    def wake(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._gate.release()

    def until(self, deadline: float) -> None:
        lock.release()
        try:
            self._gate.acquire(timeout=min(_SLICE_S, max(0, deadline - time.monotonic())))
        finally:
            lock.acquire()


class Spin:
    """How long to poll before sleeping. A wake-up costs more than a small round trip, but a vain spin wastes CPU.

    Two ends that sleep in turn are soon woken on one processor, where a spin only holds up the answer. The scheduler
    parts them after some milliseconds, so the spin that starts a run is that long.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        """For the next wait."""
        self.is_steady = False
        """Whether one more wait within `seconds` would change nothing."""
        self._usual = seconds
        self._skips = self._skips_left = 0

    def note(self, waited: float) -> None:
        if self.seconds == 0:
            self._skips_left -= waited < self._usual
            if self._skips_left < 0:
                self.seconds = _FIRST_SPIN_FACTOR * self._usual
        elif waited <= self.seconds:
            self.seconds = self._usual
            if self._skips and waited < self._usual:
                self._skips -= 1
        else:
            self.seconds = 0 if self._skips else _FIRST_SPIN_FACTOR * self._usual
            self._skips = self._skips_left = min(2 * self._skips + 4, _MAX_SKIPPED_SPINS)
        self.is_steady = self.seconds == self._usual and not self._skips


class SocketSleep:
    """For a thread that does its own I/O. It takes a descriptor, so those not in use are shared."""

    def __init__(self) -> None:
        self._event = -1
        self._event = _linux.eventfd(0, _linux.EFD_CLOEXEC | _linux.EFD_NONBLOCK)
        self._poller = select.poll()
        self._poller.register(self._event, select.POLLIN)
        self._socket = -1
        self._events = 0

    @staticmethod
    def take() -> "SocketSleep | None":
        """None where there is no eventfd, or no descriptor left."""
        try:
            return _spare.pop() if _spare else SocketSleep()
        except (AttributeError, OSError):
            return None

    def put_back(self) -> None:
        if len(_spare) < _MAX_SPARE:
            _spare.append(self)

    def wake(self) -> None:
        _linux.eventfd_write(self._event, 1)

    def until(self, deadline: float, socket: int, events: int, spin: Spin) -> int:
        """Returns the events for which that descriptor is ready, if any."""
        if socket != self._socket or events != self._events:
            if self._socket >= 0:
                self._poller.unregister(self._socket)
            self._poller.register(socket, select.POLLIN * bool(events & _READ) | select.POLLOUT * bool(events & _WRITE))
            self._socket, self._events = socket, events
        poll, now = self._poller.poll, time.monotonic
        start = now()
        stop = start + spin.seconds
        if deadline < stop:
            stop = deadline
        lock.release()
        try:
            while not (found := poll(0)) and now() < stop:
                pass
            if not found:
                found = poll(math.ceil(1000 * min(_SLICE_S, max(0, deadline - now()))))
        finally:
            lock.acquire()
        if (found or deadline > stop) and not (spin.is_steady and found and now() < stop):
            spin.note(now() - start)
        ready = 0
        for number, flags in found:
            if number == socket:
                ready = _WRITE if flags == select.POLLOUT else _READ
            else:
                _linux.eventfd_read(self._event)
        return ready

    def __del__(self, close: Any = os.close) -> None:
        if self._event >= 0:
            close(self._event)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_spare.clear)
