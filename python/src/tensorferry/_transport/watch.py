"""Decides which thread waits for a socket: a caller's own, an asyncio loop's, or else the background thread.

A hop to another thread and back costs more than all the rest of a small round trip.
"""

import asyncio
import selectors
import socket
import sys
import threading
import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import Protocol

from . import signals
from .reactor import Reactor, select
from .sleep import Sleep, SocketSleep, Spin

_TICK_S = 0.002
"""While calls follow each other this closely, the background thread stays away and looks only this often."""

_busy: "weakref.WeakKeyDictionary[Reactor, set[Watch]]" = weakref.WeakKeyDictionary()
_loop_selectors: "weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, selectors.BaseSelector]"
_loop_selectors = weakref.WeakKeyDictionary()


class Waiter(Protocol):
    is_done: bool
    wake: Callable[[], object] | None


class Watch:
    """The first caller that has to wait *leads*: it does the I/O, also for those that follow."""

    def __init__(self, reactor: Reactor, on_ready: Callable[[int], None], spin_s: float) -> None:
        self.events = 0
        self.may_delay = False
        """Output that is in no hurry may wait for other output, since a tick will ask for it."""
        self._reactor = reactor
        self._on_ready = on_ready
        self._spin = Spin(spin_s)
        self._busy = _busy.setdefault(reactor, set())
        self._socket: socket.socket | None = None
        self._is_in_background = False
        self._loop_selector: selectors.BaseSelector | None = None
        self._is_led = False
        self._leader_asleep: SocketSleep | None = None
        self._followers: dict[Sleep, None] = {}
        self._last_thread = 0
        self._last_use = 0.0
        self._was_used = False
        self._is_ticking = False

    def set(self, sock: socket.socket, events: int) -> None:
        """A socket must be set to no events before it is closed or replaced."""
        self._socket, self.events = sock, events
        if self._is_in_background:
            self._reactor.watch(sock, events, self._on_ready)
        if self._loop_selector:
            select(self._loop_selector, sock, events, self)
        self._place()
        self._wake_leader()

    def wait(self, waiter: Waiter, deadline: float) -> None:
        """Returns once it is done, at the deadline, or for a signal. It looks at the socket at least once."""
        thread = threading.get_ident()
        if len(self._busy) > (self in self._busy):
            _hand_back(self._busy, thread, self)
        while True:
            if not self._is_led and self.events and (sleep := SocketSleep.take()):
                self._last_thread = thread
                self._lead(waiter, sleep, deadline)
            else:
                self._follow(waiter, deadline)
            if waiter.is_done or signals.pending or time.monotonic() >= deadline:
                break
        if self._followers and not self._is_led:
            next(iter(self._followers)).wake()

    def attend(self, loop: asyncio.AbstractEventLoop) -> None:
        """Has that loop do the I/O. If it is blocked or stops, the background thread takes over."""
        selector = _loop_selectors.get(loop) or _new_selector(loop, self._reactor)
        if selector is None or self._socket is None:
            return
        if selector is not self._loop_selector:
            if self._loop_selector:
                select(self._loop_selector, self._socket, 0, None)
            self._loop_selector = selector
            select(selector, self._socket, self.events, self)
        self._note_use()

    def _lead(self, waiter: Waiter, sleep: SocketSleep, deadline: float) -> None:
        self._is_led = True
        if self._is_in_background:
            self._place()
        waiter.wake = self._wake_leader
        if self._last_thread == signals.main_thread:
            signals.wake = self._wake_leader
        try:
            while self.events and self._socket:
                self._leader_asleep = sleep
                if signals.pending:
                    return
                ready = sleep.until(deadline, self._socket.fileno(), self.events, self._spin)
                self._leader_asleep = None
                if ready:
                    self._on_ready(ready)
                    if self._reactor.due:
                        self._reactor.run_soon()
                if waiter.is_done or time.monotonic() >= deadline:
                    return
        finally:
            self._is_led, self._leader_asleep, waiter.wake = False, None, None
            sleep.put_back()
            self._was_used = True
            if not self.may_delay:
                self._note_use()

    def _follow(self, waiter: Waiter, deadline: float) -> None:
        sleep = Sleep()
        self._followers[sleep] = None
        try:
            _sleep(waiter, sleep, deadline)
        finally:
            del self._followers[sleep]

    def _wake_leader(self) -> None:
        if self._leader_asleep:
            self._leader_asleep.wake()

    def _note_use(self) -> None:
        self._was_used = True
        if self.may_delay:
            return
        now = time.monotonic()
        if now - self._last_use < _TICK_S:
            self.may_delay = True
            self._busy.add(self)
            if not self._is_ticking:
                self._is_ticking = True
                self._reactor.later(_TICK_S, self._tick)
        self._last_use = now
        self._place()

    def _tick(self) -> None:
        self._is_ticking = self._was_used and self.may_delay
        self._was_used = False
        if self._is_ticking:
            self.may_delay = False
            self._on_ready(selectors.EVENT_WRITE)
            self.may_delay = True
            self._place()
            self._reactor.later(_TICK_S, self._tick)
        else:
            self._end_busy()

    def _end_busy(self) -> None:
        self.may_delay = False
        self._busy.discard(self)
        self._place()
        self._on_ready(selectors.EVENT_WRITE)

    def _place(self) -> None:
        is_wanted = not (self._is_led or self.may_delay)
        if self._socket and is_wanted != self._is_in_background:
            self._is_in_background = is_wanted
            self._reactor.watch(self._socket, self.events if is_wanted else 0, self._on_ready)


def wait_for_background(reactor: Reactor, waiter: Waiter, deadline: float) -> None:
    """For a call that has no socket of its own to wait for."""
    _hand_back(_busy.get(reactor, set()), threading.get_ident(), None)
    reactor.run_soon()
    _sleep(waiter, Sleep(), deadline)


def _hand_back(busy: set[Watch], thread: int, but: Watch | None) -> None:
    """What this thread is about to wait for may depend on its other channels."""
    for watch in [each for each in busy if each._last_thread == thread and each is not but]:
        watch._end_busy()


def _sleep(waiter: Waiter, sleep: Sleep, deadline: float) -> None:
    waiter.wake = sleep.wake
    if threading.get_ident() == signals.main_thread:
        signals.wake = sleep.wake
    if not (waiter.is_done or signals.pending):
        sleep.until(deadline)
    waiter.wake = None


def _new_selector(loop: asyncio.AbstractEventLoop, reactor: Reactor) -> selectors.BaseSelector | None:
    """The loop waits for an epoll of ours, from which any thread can take a socket before it closes it."""
    if sys.platform != "linux":
        return None
    try:
        selector = selectors.EpollSelector()
    except OSError:
        return None
    loop.add_reader(selector.fileno(), _on_loop_ready, reactor, partial(_serve, selector))
    _loop_selectors[loop] = selector
    return selector


def _on_loop_ready(reactor: Reactor, serve: Callable[[], None]) -> None:
    if reactor.is_usable:
        reactor.run(serve)


def _serve(selector: selectors.BaseSelector) -> None:
    for key, events in selector.select(0):
        key.data._on_ready(events)
        key.data._note_use()
