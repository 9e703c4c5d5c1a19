"""Decides which requests run, when, and which are refused.

Under overload a plain queue starts each request just before its deadline, and so answers none in time. This one refuses
what the method's recent run times say would be late. A request that finds the server free always runs, so those times
cannot stay wrong.
"""

import math
import threading
import time
from collections import deque

from .._values.errors import CODES, Code
from .fair_queue import FairQueue, Job

_MARGIN = 1.25  # Work is accepted only with this much of its expected time left, since run times vary.
_SWEEP_S = 0.01  # A search for cancelled jobs reads the whole queue, so not every refusal may start one.
_SLICE_S = 0.1  # A signal wakes no wait if it comes to another thread. Its handler runs between two slices.


class Scheduler:
    """For any threads. No answer is sent under its lock, since that may wait."""

    def __init__(self, concurrency: int, max_queued: int) -> None:
        self.is_closed = False
        self._concurrency = concurrency
        self._max_queued = max_queued
        self._lock = threading.Lock()
        self._work = threading.Condition(self._lock)
        self._queue = FairQueue()
        self._halves: deque[list[Job]] = deque()  # Of batches that failed. They have had their wait.
        self._running: dict[Job, float] = {}  # The start of each run, by its first job, oldest first.
        self._refused: deque[tuple[Job, str, Code]] = deque()
        self._starts = 0
        self._swept = 0.0
        names = "ok", "late", "dropped", *CODES, "runs", "rows", "queue_seconds", "run_seconds"
        self._counts: dict[str, float] = dict.fromkeys(names, 0)

    @property
    def has_queued(self) -> bool:
        return self._queue.size > 0

    def counts(self) -> dict[str, float]:
        with self._lock:
            queued = self._queue.size + sum(map(len, self._halves))
            return {**self._counts, "queued": queued, "running": len(self._running)}

    def busy_for(self) -> float:
        with self._lock:
            return next((time.monotonic() - start for start in self._running.values()), 0.0)

    def count(self, ending: str) -> None:
        with self._lock:
            self._counts[ending] += 1

    def start_at_once(self, job: Job) -> bool:
        """For a handler's thread, which then runs the job itself, if nothing comes before it."""
        with self._lock:
            if self._queue.size or self.is_closed:
                return False
            self._start([job], job.arrived)
            return True

    def offer(self, job: Job) -> bool:
        """Queues or refuses it. Says whether it found nothing else to do."""
        with self._lock:
            was_idle = not (self._running or self._queue.size)
            self._admit(job)
        self._send_refusals()
        return was_idle

    def take(self) -> list[Job]:
        """The jobs of a run, which `end` must follow. There are none after a short wait in vain."""
        with self._lock:
            if not (jobs := self._next()) and not self._refused and not self.is_closed:
                self._work.wait(min(_SLICE_S, self._queue.next_due() - time.monotonic()))
                jobs = self._next()
            if jobs and (self._queue.size or self._halves):
                self._work.notify()
        self._send_refusals()
        return jobs

    def end(self, jobs: list[Job], succeeded: bool) -> None:
        """Frees the run's place. A batch that has failed runs again, in halves."""
        with self._lock:
            run_s = time.monotonic() - self._running.pop(jobs[0])
            self._counts["run_seconds"] += run_s
            if succeeded:
                jobs[0].method.latest_s.append(run_s)
            elif len(jobs) > 1:
                self._halves.extendleft([jobs[len(jobs) // 2 :], jobs[: len(jobs) // 2]])
        if self.is_closed:
            self.close()

    def sweep(self) -> None:
        """Drops the queued jobs that nobody waits for, and refuses those that can no longer be in time."""
        with self._lock:
            self._sweep_if_due(math.inf)
        self._send_refusals()

    def close(self) -> None:
        """Refuses what is queued, and all that follows."""
        with self._lock:
            self.is_closed = True
            self._halves.append(list(self._queue))
            self._queue = FairQueue()
            while self._halves:
                for job in self._halves.pop():
                    self._refuse(job, "the server has stopped", "unavailable")
            self._work.notify_all()
        self._send_refusals()

    def _admit(self, job: Job) -> None:
        if self.is_closed:
            self._refuse(job, "the server has stopped", "unavailable")
            return
        method, now = job.method, job.arrived
        free = self._concurrency - len(self._running)
        run_s = job.cost_s = method.run_s()
        if job.shape:
            job.cost_s *= job.rows / method.max_rows  # Batches are full when the queue is long enough to matter.
            job.due = now + min(method.max_delay, max(0, job.time_left - run_s) / 2)
        passing = free * (method.max_rows or 1)  # So many are only on their way to a thread that is free.
        room = self._max_queued + passing
        if self._queue.size < passing:
            job.found_free_after = self._starts + (0 if job.shape else self._queue.size)
        elif self._would_be_late(job, run_s) and (not self._sweep_if_due(now) or self._would_be_late(job, run_s)):
            self._refuse_as_late(job, run_s)
            return
        self._queue.add(job)
        if self._queue.size > room and (not self._sweep_if_due(now) or self._queue.size > room):
            self._queue.remove(surplus := self._queue.surplus(job.caller))
            remedy = "call less often, add replicas or raise max_queued"
            self._refuse(surplus, f"the server's queue of {self._max_queued} is full: {remedy}", "overloaded")
        self._work.notify()

    def _next(self) -> list[Job]:
        jobs: list[Job] = []
        while self._halves and not jobs:
            jobs = [job for job in self._halves.popleft() if not self._drop_if_cancelled(job)]
        now = time.monotonic()
        if jobs := jobs or self._queue.take_run(now, self._discard):
            self._start(jobs, now)
        return jobs

    def _start(self, jobs: list[Job], now: float) -> None:
        self._running[jobs[0]] = now
        self._starts += 1
        counts = self._counts
        counts["runs"] += 1
        for job in jobs:
            counts["rows"] += job.rows
            counts["queue_seconds"] += 0 if job.has_run else now - job.arrived
            job.has_run = True

    def _would_be_late(self, job: Job, run_s: float) -> bool:
        rest_s = next((first.method.run_s() - (job.arrived - start) for first, start in self._running.items()), 0)
        ahead_s = self._queue.cost_ahead_s(job) - (run_s - job.cost_s)  # The others of its batch are not before it.
        return _MARGIN * (max(0, rest_s) + max(0, ahead_s) / self._concurrency + run_s) > job.time_left

    def _sweep_if_due(self, now: float) -> bool:
        if now - self._swept < _SWEEP_S:
            return False
        self._swept = time.monotonic()
        for job in [job for job in self._queue if self._discard(job)]:
            self._queue.remove(job)
        return True

    def _discard(self, job: Job) -> bool:
        if self._drop_if_cancelled(job):
            return True
        if job.found_free_after >= self._starts or _MARGIN * (run_s := job.method.run_s()) <= job.time_left:
            return False
        self._refuse_as_late(job, run_s)
        return True

    def _drop_if_cancelled(self, job: Job) -> bool:
        if cancelled := job.request.cancelled:
            self._counts["late" if job.has_run else "dropped"] += 1
            job.caller.open_jobs.discard(job)
        return cancelled

    def _refuse_as_late(self, job: Job, run_s: float) -> None:
        reason = f"the server is too busy to answer within {job.time_left:.3f} s, at {run_s:.3f} s a run"
        self._refuse(job, f"{reason}: call less often, add replicas or allow more time", "overloaded")

    def _refuse(self, job: Job, reason: str, code: Code) -> None:
        if not self._drop_if_cancelled(job):
            code = "internal" if job.has_run else code  # The others promise that it did not run.
            self._counts[code] += 1
            self._refused.append((job, reason, code))

    def _send_refusals(self) -> None:
        while self._refused:
            with self._lock:
                refusals, self._refused = self._refused, deque()
            for job, reason, code in refusals:
                job.caller.fail(job.request, reason, code)
                job.caller.open_jobs.discard(job)
