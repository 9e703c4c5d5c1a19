"""A server's threads and its life: one accepts and drains, one reads each client, and `concurrency` run handlers."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial

from .._arrays.message import Message
from .._blocking import Channel, listen
from .._values.errors import ChannelError, Code, printable
from .._values.service_keys import METHOD
from .._values.settings import Settings, is_seconds
from . import batches, runs, sigterm
from .caller import Caller, in_background
from .fair_queue import Job
from .lone_caller import LoneCaller
from .methods import Handler, methods_of
from .scheduler import Scheduler

_TICK_S = 0.1
_DRAIN_TICK_S = 0.01
_ROOM_TICK_S = 0.002
_LAST_WORDS_S = 0.25  # What a drain that is out of time leaves for the last refusals to get out.


class MessageThatIsNoRequest(Exception):
    """Aborts a channel, whose peer is told this name."""


class Server:
    """Binds "HOST:PORT" at once, and answers requests from `run` or `start` on.

    `handler` takes a request and returns its reply's tensors, or it is a mapping of methods' names to such functions.
    """

    def __init__(
        self,
        address: str | tuple[str, int],
        handler: Handler | Mapping[str, Handler],
        settings: Settings | None = None,
        *,
        concurrency: int = 1,
        max_queued: int = 1024,
        ready_when: Callable[[], object] | None = None,
        drain_timeout: float = 30,
    ) -> None:
        for name, count, least in (("concurrency", concurrency, 1), ("max_queued", max_queued, 0)):
            if type(count) is not int or count < least:
                raise ValueError(f"{name} must be a whole number from {least}, not {count!r}")
        if not is_seconds(drain_timeout) or not drain_timeout >= 0:
            raise ValueError(f"drain_timeout must be a number of seconds from 0, not {drain_timeout!r}")
        if not (ready_when is None or callable(ready_when)):
            raise TypeError(f"ready_when must be a function, not {ready_when!r}")
        self._methods = methods_of(handler)
        self._concurrency = concurrency
        self._ready_when = ready_when
        self._drain_timeout = drain_timeout
        self._scheduler = Scheduler(concurrency, max_queued)
        self._lone = LoneCaller()
        self._may_skip_hop = concurrency == 1 and not any(each.max_rows for each in self._methods.values())
        self._callers: set[Caller] = set()
        self._workers: list[threading.Thread] = []
        self._supervisor: threading.Thread | None = None
        self._is_draining = False
        self._drain_ends = math.inf
        self._budget = (settings or Settings()).budget
        self._listener = listen(address, settings)

    @property
    def address(self) -> str:
        """The bound HOST:PORT, with the real port if 0 was asked for."""
        return self._listener.address

    @property
    def is_ready(self) -> bool:
        """Whether it should be sent calls: it runs, does not drain, and `ready_when` agrees."""
        return self._supervisor is not None and not self._is_draining and self._is_willing()

    @property
    def counts(self) -> dict[str, float]:
        """Requests by their endings, sums over the runs so far, and how many are `queued` and `running` now."""
        return self._scheduler.counts()

    @property
    def busy_for(self) -> float:
        """For how many seconds the oldest running handler has run, or 0."""
        return self._scheduler.busy_for()

    def run(self) -> None:
        """Serves until it has drained, with this thread as one of the handlers'. On the main one, SIGTERM drains."""
        with sigterm.handled_by(partial(self._drain, self._drain_timeout)):
            self._begin(self._concurrency - 1)
            self._workers.append(threading.current_thread())
            try:
                self._work()
            finally:
                self._await_end()

    def start(self) -> "Server":
        """Serves in the background. `with` does that, and closes."""
        self._begin(self._concurrency)
        return self

    def close(self) -> None:
        """Drains: tells its clients, and answers what they have asked, for at most `drain_timeout`. Any thread."""
        self._drain(self._drain_timeout)
        if self._supervisor is None:
            self._listener.close()
        elif threading.current_thread() not in self._workers:  # A handler would wait for itself.
            self._await_end()

    def __enter__(self) -> "Server":
        return self if self._supervisor else self.start()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Server({self.address})"

    def _begin(self, threads: int) -> None:
        if self._supervisor:
            raise RuntimeError("this server has been started already")
        self._workers = [in_background(self._work) for _ in range(threads)]
        self._supervisor = in_background(self._supervise)

    def _await_end(self) -> None:
        while self._supervisor and self._supervisor.is_alive():
            self._supervisor.join(_TICK_S)

    def _drain(self, seconds: float) -> None:
        """Takes no lock, since a signal's handler may interrupt any code."""
        self._drain_ends = min(self._drain_ends, time.monotonic() + seconds)
        self._is_draining = True

    def _work(self) -> None:
        try:
            while not self._scheduler.is_closed:
                if jobs := self._receive_from_lone_caller() or self._scheduler.take():
                    runs.run(self._scheduler, jobs)
                    del jobs  # Or their memory would stay while the server is idle.
        finally:
            self._drain(0)

    def _receive_from_lone_caller(self) -> list[Job]:
        caller = self._lone.caller
        if caller is None or caller.writer or len(self._callers) > 1 or self._scheduler.has_queued:
            return []
        if (request := self._lone.receive(caller)) is not None and (job := self._check(caller, request)):
            if self._scheduler.start_at_once(job):
                return [job]
            self._scheduler.offer(job)
        self._lone.release()
        return []

    def _read(self, caller: Caller) -> None:
        try:
            while True:
                if writer := caller.writer:  # A client that takes no answers gets to ask no more.
                    writer.join()
                while caller.queued_bytes > self._budget and not self._scheduler.is_closed:
                    time.sleep(_ROOM_TICK_S)  # The channel's own budget then fills, and stops the client.
                job = self._check(caller, caller.channel.receive())
                was_idle = job is not None and self._scheduler.offer(job)
                del job
                if was_idle and self._may_skip_hop and len(self._callers) == 1:
                    self._lone.stand_by(caller)
        except (EOFError, ChannelError):
            pass
        finally:
            caller.close()
            self._callers.discard(caller)

    def _check(self, caller: Caller, request: Message) -> Job | None:
        """Its job, unless it has ended here."""
        if not request.is_request:
            runs.log.warning("%s sent a message, but a service takes only requests: use ask", caller.channel)
            in_background(partial(caller.channel.__exit__, None, MessageThatIsNoRequest(), None))
            return None
        name = request.metadata.get(METHOD, "")
        code: Code = "unavailable"
        if request.cancelled:
            self._scheduler.count("dropped")
            return None
        if (method := self._methods.get(name)) is None:
            missing = f"method {printable(name, 100)!r}" if name else "default method"
            known = " or ".join(each.label for each in self._methods.values())
            code, reason = "invalid", f"the server has no {missing}: call {known}"
        elif self._is_draining and not caller.hears_of_draining:
            reason = "the server is shutting down: call another"
        elif self._ready_when and not self._is_willing():
            reason = "the server is not ready: call another, or try later"
        else:
            try:
                job = Job(caller, method, request, time.monotonic())
                if method.max_rows:
                    job.shape, job.rows = batches.measure(method, request)
                caller.open_jobs.add(job)
                return job
            except ValueError as error:
                code, reason = "invalid", str(error)
        self._scheduler.count(code)
        caller.fail(request, reason, code)
        return None

    def _is_willing(self) -> bool:
        try:
            return self._ready_when is None or bool(self._ready_when())
        except Exception:
            runs.log.exception("ready_when failed, so the server is not ready")
            return False

    def _supervise(self) -> None:
        try:
            with self._listener, contextlib.suppress(EOFError, ChannelError):
                self._accept()
            self._finish_calls()
        finally:
            self._scheduler.close()
        ends = time.monotonic() + _LAST_WORDS_S
        for closing in [in_background(caller.close) for caller in self._callers.copy()]:
            closing.join(max(0, ends - time.monotonic()))

    def _accept(self) -> None:
        while True:
            was_draining = self._is_draining
            try:  # Also those that wait as the drain begins, since they may have called already.
                self._add(self._listener.accept(timeout=0 if was_draining else _TICK_S))
            except TimeoutError:
                if was_draining:
                    return
                self._scheduler.sweep()

    def _add(self, channel: Channel) -> None:
        caller = Caller(channel)
        self._callers.add(caller)
        try:
            in_background(partial(self._read, caller))
        except RuntimeError as error:
            runs.log.warning("%s is turned away: %s", channel, error)
            self._callers.discard(caller)
            caller.close()

    def _finish_calls(self) -> None:
        for caller in self._callers.copy():
            if caller.hears_of_draining:
                in_background(caller.tell_of_draining)
        while (self._callers or self.busy_for) and time.monotonic() < self._drain_ends:
            # A service's client closes by itself, so that no request of its own is cut off on the way.
            for caller in self._callers.copy():
                if not (caller.hears_of_draining or caller.is_closing) and caller.is_idle:
                    caller.is_closing = True
                    in_background(caller.close)
            time.sleep(_DRAIN_TICK_S)


def serve(
    address: str | tuple[str, int],
    handler: Handler | Mapping[str, Handler],
    settings: Settings | None = None,
    *,
    concurrency: int = 1,
    max_queued: int = 1024,
    ready_when: Callable[[], object] | None = None,
    drain_timeout: float = 30,
) -> None:
    """Runs a `Server` in the foreground, until SIGTERM has drained it."""
    Server(
        address,
        handler,
        settings,
        concurrency=concurrency,
        max_queued=max_queued,
        ready_when=ready_when,
        drain_timeout=drain_timeout,
    ).run()
