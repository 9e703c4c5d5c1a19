"""The requests that wait, in a line for each caller. Callers take turns."""

import itertools
import math
from collections import Counter, deque
from collections.abc import Callable, Iterator

from .._arrays.message import Message
from .batches import Shape
from .caller import Caller
from .methods import Method


class Job:
    """A request, from its arrival to its one ending."""

    shape: Shape | None = None
    """None without batching."""
    rows = 1
    due = 0.0
    """When it stops waiting for its batch to fill."""
    cost_s = 0.0
    """Its expected share of a run."""
    found_free_after = -1
    """If it found the server free, how many runs had started by then."""
    has_run = False
    queued_bytes = 0

    def __init__(self, caller: Caller, method: Method, request: Message, arrived: float) -> None:
        self.caller = caller
        self.method = method
        self.request = request
        self.arrived = arrived

    @property
    def time_left(self) -> float:
        seconds = self.request.time_left
        return math.inf if seconds is None else seconds


class FairQueue:
    def __init__(self) -> None:
        self.size = 0
        self._lines: dict[Caller, deque[Job]] = {}  # In the order of their turns. None is empty.
        self._costs_s: dict[Caller, float] = {}
        self._rows: Counter[Shape] = Counter()

    def __iter__(self) -> Iterator[Job]:
        return itertools.chain.from_iterable(self._lines.values())

    def add(self, job: Job) -> None:
        self._lines.setdefault(job.caller, deque()).append(job)
        self._costs_s[job.caller] = self._costs_s.get(job.caller, 0) + job.cost_s
        self.size += 1
        job.queued_bytes = job.request._held_bytes()
        job.caller.queued_bytes += job.queued_bytes
        if job.shape:
            self._rows[job.shape] += job.rows

    def remove(self, job: Job) -> None:
        line = self._lines[job.caller]
        line.pop() if line[-1] is job else line.remove(job)
        self._costs_s[job.caller] -= job.cost_s
        self.size -= 1
        job.caller.queued_bytes -= job.queued_bytes
        if not line:
            del self._lines[job.caller], self._costs_s[job.caller]
        if job.shape:
            self._rows[job.shape] -= job.rows
            if not self._rows[job.shape]:
                del self._rows[job.shape]

    def cost_ahead_s(self, job: Job) -> float:
        """The work that would come before a new job. Each other caller gets as much as the job's own."""
        share_s = job.cost_s + self._costs_s.get(job.caller, 0)
        return sum([each if each < share_s else share_s for each in self._costs_s.values()])

    def surplus(self, latest: Caller) -> Job:
        """The newest job of the caller with the most. Of equals, that is `latest`."""
        return max(self._lines.get(latest, deque()), *self._lines.values(), key=len)[-1]

    def next_due(self) -> float:
        return min((job.due for job in self), default=math.inf)

    def take_run(self, now: float, discards: Callable[[Job], bool]) -> list[Job]:
        """The jobs of the next run, or none if all wait for their batches to fill. `discards` may end each."""
        while lead := next((job for job in self if self._is_due(job, now)), None):
            run, room = [], lead.method.max_rows or 1
            for job in [lead, *self._others_like(lead)]:
                if job.rows <= room:
                    self.remove(job)
                    if not discards(job):
                        run.append(job)
                        room -= job.rows
            # The lead goes last, so that callers who are in every batch also take turns to lead.
            for job in run[1:] + run[:1]:
                if line := self._lines.pop(job.caller, None):
                    self._lines[job.caller] = line
            if run:
                return run
        return []

    def _is_due(self, job: Job, now: float) -> bool:
        return job.shape is None or now >= job.due or self._rows[job.shape] >= job.method.max_rows

    def _others_like(self, lead: Job) -> list[Job]:
        """Every caller's first job of that shape, then every caller's second, and so on."""
        if lead.shape is None:
            return []
        lines = [(job for job in line if job.shape == lead.shape) for line in self._lines.values()]
        turns = (job for turn in itertools.zip_longest(*lines) for job in turn if job and job is not lead)
        return list(itertools.islice(turns, lead.method.max_rows))
