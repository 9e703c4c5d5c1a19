"""What a client knows of one address, over one connection after another."""

from .._transport.address import Endpoint
from .waiting import AnyChannel

GOOD, FULL, ASIDE = range(3)
"""A call goes to a later of these only if no earlier can take it. A full one has refused a call just now."""

_FAILURES_IN_A_ROW = 3
_MIN_ASIDE_S = 0.25
_MAX_ASIDE_S = 10
_FULL_FOR_S = 0.02


class Connection:
    def __init__(self, replica: "Replica", channel: AnyChannel) -> None:
        self.replica = replica
        self.channel = channel
        self.open_calls = 0
        self.answered_at = 0.0


class Replica:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.connection: Connection | None = None
        """The one that takes new calls."""
        self.is_listed = True
        self.problem = f"{endpoint} has yet to answer"
        self._failures = 0
        self._full_until = 0.0
        self._aside_s = 0.0  # Above 0 from when it is set aside until its next good answer.
        self._aside_until = 0.0

    def standing(self, now: float) -> int:
        # After its time aside it is on trial, with one call at a time.
        if self._aside_s and (now < self._aside_until or (self.connection and self.connection.open_calls)):
            return ASIDE
        return FULL if now < self._full_until else GOOD

    def on_good_answer(self) -> None:
        self._failures, self._aside_s = 0, 0.0

    def on_full(self, now: float) -> None:
        self._full_until = now + _FULL_FOR_S

    def on_failure(self, now: float) -> None:
        self._failures += 1
        if self._failures >= _FAILURES_IN_A_ROW or self._aside_s:
            self.set_aside(now)

    def set_aside(self, now: float) -> None:
        if not self._aside_s or now >= self._aside_until:
            self._aside_s = min(_MAX_ASIDE_S, max(_MIN_ASIDE_S, 2 * self._aside_s))
            self._aside_until = now + self._aside_s
