"""A server's handlers, and how long they take."""

import inspect
import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .._arrays.message import Message
from .._arrays.views import Tensors
from .._values.settings import is_seconds

Handler = Callable[[Message], Tensors]

_RUNS_KEPT = 16
_RUNS_NEEDED = 5  # The first runs of a model are slow, and must be outvoted before anything is refused.
_OUTLIER = 4  # No run counts as more than this many times the median, so one pause refuses nobody.


@dataclass(frozen=True)
class _Batched:
    handler: Handler
    max_rows: int
    max_delay: float

    def __call__(self, request: Message) -> Tensors:
        return self.handler(request)


def batched(handler: Handler, *, max_rows: int, max_delay: float) -> Handler:
    """Has a server join requests along their first dimension, up to that many rows and after at most that delay."""
    if type(max_rows) is not int or max_rows < 1:
        raise ValueError(f"max_rows must be a whole number from 1, not {max_rows!r}")
    if not is_seconds(max_delay) or not 0 <= max_delay < math.inf:
        raise ValueError(f"max_delay must be a number of seconds from 0, not {max_delay!r}")
    return _Batched(handler, max_rows, float(max_delay))


class Method:
    max_rows = 0
    """0 without batching."""
    max_delay = 0.0
    logged_at = -math.inf
    """When one of its failures was last logged."""

    def __init__(self, name: str, handler: Handler) -> None:
        if isinstance(handler, _Batched):
            self.max_rows, self.max_delay, handler = handler.max_rows, handler.max_delay, handler.handler
        if not isinstance(name, str) or not callable(handler) or inspect.iscoroutinefunction(handler):
            raise TypeError(f"a method needs a str as its name and a plain function, not {name!r} and {handler!r}")
        self.label = f"the method {name!r}" if name else "the default method"
        self.handler = handler
        self.latest_s: deque[float] = deque(maxlen=_RUNS_KEPT)

    def run_s(self) -> float:
        """The expected time of a run, or 0 while it is unknown."""
        if len(self.latest_s) < _RUNS_NEEDED:
            return 0
        ordered = sorted(self.latest_s)
        limit = _OUTLIER * ordered[(len(ordered) - 1) // 2]
        return sum([each if each < limit else limit for each in ordered]) / len(ordered)


def methods_of(handler: Handler | Mapping[str, Handler]) -> dict[str, Method]:
    handlers = handler if isinstance(handler, Mapping) else {"": handler}
    if not handlers:
        raise ValueError("a server needs at least one method")
    return {name: Method(name, each) for name, each in handlers.items()}
