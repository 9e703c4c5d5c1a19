"""The waits between attempts to connect."""

import random

_random = random.SystemRandom()  # Programs seed the shared one alike, and would then return at once.


class Backoff:
    def __init__(self, least_s: float, most_s: float) -> None:
        self._least_s, self._most_s = min(least_s, most_s), most_s
        self._ceiling_s = 0.0

    def next(self, up_s: float) -> float:
        """The wait after a connection that lasted that long. A listener that accepts and closes is not hammered."""
        doubled = 0 if up_s >= self._most_s else 2 * self._ceiling_s
        self._ceiling_s = min(self._most_s, max(self._least_s, doubled))
        return _random.uniform(self._ceiling_s / 2, self._ceiling_s)
