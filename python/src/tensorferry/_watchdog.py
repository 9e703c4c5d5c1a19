"""Notices silence."""

from ._reactor import Reactor, Task

CHECKS = 4


class Watchdog:
    """Counts checks rather than seconds, so that a pause of this process is not blamed on the peer."""

    def __init__(self, reactor: Reactor, seconds: float, on_silence: Task) -> None:
        self._reactor = reactor
        self._interval = seconds / CHECKS
        self._on_silence = on_silence
        self._missed = 0
        self._timer = reactor.later(self._interval, self._check)

    def feed(self) -> None:
        self._missed = -1  # The interval under way was not silent.

    def cancel(self) -> None:
        self._timer.cancel()

    def _check(self) -> None:
        self._missed += 1
        if self._missed < CHECKS:
            self._timer = self._reactor.later(self._interval, self._check)
        else:
            self._on_silence()
