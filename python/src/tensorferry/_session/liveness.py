"""Tells a peer that is slow from one that is gone."""

from collections.abc import Callable

from .._transport.reactor import Reactor, Task
from .._values.settings import CHECKS_PER_TIMEOUT

_MIN_HOST_SILENCE_S = 2.5
"""A paused peer's kernel may speak only once a second."""


class SilenceTimer:
    """Counts checks rather than seconds, so that a pause of this process is not blamed on the peer."""

    def __init__(
        self, reactor: Reactor, seconds: float, on_silence: Task, packets: Callable[[], int] | None = None
    ) -> None:
        """With `packets`, the peer is not silent while that count grows."""
        self.was_heard = False
        self._reactor = reactor
        self._interval = (max(seconds, _MIN_HOST_SILENCE_S) if packets else seconds) / CHECKS_PER_TIMEOUT
        self._on_silence = on_silence
        self._packets = packets
        self._last_packets = packets() if packets else 0
        self._missed = 0
        self._timer = reactor.later(self._interval, self._check)

    def cancel(self) -> None:
        self._timer.cancel()

    def _check(self) -> None:
        packets = self._packets() if self._packets else 0
        self._missed = 0 if self.was_heard or packets != self._last_packets else self._missed + 1
        self.was_heard, self._last_packets = False, packets
        if self._missed < CHECKS_PER_TIMEOUT:
            self._timer = self._reactor.later(self._interval, self._check)
        else:
            self._on_silence()
