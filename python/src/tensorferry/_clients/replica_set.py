"""A client's replicas and their connections, and the choice among them."""

import contextlib
import logging
import math
import time
from collections.abc import Callable, Collection, Iterable

from .._transport.address import Address, Endpoint, parse
from .._transport.call import deadline_of
from .._values.errors import ChannelError, Error
from .._values.service_keys import DRAINING
from .._values.settings import Settings
from .backoff import Backoff
from .replica import ASIDE, Connection, Replica
from .waiting import Waiting, check_is_own, is_inherited

# A `receive` that waited would do the I/O of every call, at two thread hops each. A draining server serves meanwhile.
_LOOK_S = 0.1
_LIST_S = 1
_MIN_REDIAL_S = 0.05
_MAX_REDIAL_S = 1  # A rolling restart goes on to the next replica soon after this one is back.

_log = logging.getLogger("tensorferry")


class ReplicaSet:
    def __init__(self, waiting: Waiting, settings: Settings) -> None:
        self.is_closed = False
        self._waiting = waiting
        self._settings = settings
        self._replicas: list[Replica] = []
        self._connections: set[Connection] = set()
        self._source: Callable[[], Iterable[Address]] | None = None
        self._list_problem = "the list of replicas is empty"
        self._next = 0

    def set(self, addresses: Iterable[Address]) -> None:
        check_is_own(self._waiting)
        endpoints = [parse(each) for each in addresses]
        with self._waiting.lock:
            self._source = None
            self._change(endpoints)

    def follow(self, source: Callable[[], Iterable[Address]]) -> None:
        self._source = source
        self._list_problem = "the replicas have yet to be listed"
        self._waiting.spawn(self._keep_listing(source))

    def stop(self) -> None:
        self.is_closed = True
        if not is_inherited(self._waiting):
            self.set([])

    async def close(self) -> None:
        self.stop()
        if not is_inherited(self._waiting):
            await self._waiting.until(lambda: not self._connections, math.inf)

    def available(self) -> list[Replica]:
        now = time.monotonic()
        return [each for each in self._replicas if _usable(each) and each.standing(now) != ASIDE]

    def best(self, tried: Collection[Connection], worst: int, now: float) -> Connection | None:
        """The untried one of the best standing with the fewest open calls. Equals take turns."""
        best, best_rank, replicas = None, (worst, math.inf), self._replicas
        for step in range(len(replicas)):
            connection = _usable(replicas[(self._next + step) % len(replicas)])
            if connection and connection not in tried:
                rank = connection.replica.standing(now), connection.open_calls
                if rank < best_rank:
                    best, best_rank = connection, rank
        return best

    def begin(self, tried: Collection[Connection], worst: int, now: float) -> Connection | None:
        with self._waiting.lock:
            if connection := self.best(tried, worst, now):
                connection.open_calls += 1
                self._next = self._replicas.index(connection.replica) + 1
            return connection

    def end(self, connection: Connection) -> None:
        with self._waiting.lock:
            connection.open_calls -= 1
            if connection.replica.connection is not connection:
                self._waiting.changed()

    def on_silence(self, connection: Connection, now: float) -> None:
        replica = connection.replica
        with self._waiting.lock:
            replica.set_aside(now)
            # A new handshake shows when it runs again, and unlike a trial that costs no call.
            if replica.connection is connection and self.available():
                replica.connection, replica.problem = None, f"{replica.endpoint} has stopped answering"
                self._waiting.changed()

    def why_none(self) -> str:
        return "; ".join(each.problem for each in self._replicas[:3]) or self._list_problem

    def _change(self, endpoints: list[Endpoint]) -> None:
        known = {each.endpoint: each for each in self._replicas}
        wanted = [] if self.is_closed else dict.fromkeys(endpoints)
        self._replicas = [known.pop(each) if each in known else self._add(each) for each in wanted]
        self._list_problem = "the list of replicas is empty"
        for replica in known.values():
            replica.is_listed, replica.connection = False, None
        self._waiting.changed()

    def _add(self, endpoint: Endpoint) -> Replica:
        replica = Replica(endpoint)
        self._waiting.spawn(self._keep_dialling(replica))
        return replica

    async def _keep_listing(self, source: Callable[[], Iterable[Address]]) -> None:
        while self._source is source:
            try:
                endpoints = await self._waiting.off_loop(lambda: [parse(each) for each in source()])
            except Exception as error:
                if self._list_problem != (problem := f"the replicas could not be listed: {error}"):
                    _log.warning("%s; the last list stands", problem)
                self._list_problem = problem
            else:
                with self._waiting.lock:
                    if self._source is source:
                        self._change(endpoints)
            await self._waiting.until(lambda: self._source is not source, deadline_of(_LIST_S))

    async def _keep_dialling(self, replica: Replica) -> None:
        backoff = Backoff(_MIN_REDIAL_S, _MAX_REDIAL_S)
        while replica.is_listed:
            up_s, problem = 0.0, replica.problem
            try:
                connection = Connection(replica, await self._waiting.connect(replica.endpoint, self._settings))
            except Exception as error:
                replica.problem = str(error)
                if replica.problem != problem and replica.is_listed:
                    _log.warning("a replica gets no calls until it can be reached: %s", error)
            else:
                since = time.monotonic()
                await self._use(connection)
                up_s = time.monotonic() - since
            await self._waiting.until(lambda: not replica.is_listed, deadline_of(backoff.next(up_s)))

    async def _use(self, connection: Connection) -> None:
        replica = connection.replica
        with self._waiting.lock:
            self._connections.add(connection)
            replica.connection = connection if replica.is_listed else None
        self._waiting.changed()
        try:
            while not await self._waiting.until(lambda: not _usable(replica), deadline_of(_LOOK_S)):
                if await self._has_ended(connection):
                    break
            else:
                await self._has_ended(connection)
        finally:
            with self._waiting.lock:
                replica.connection = None
        self._waiting.spawn(self._close_when_unused(connection))

    async def _has_ended(self, connection: Connection) -> bool:
        """Whether it takes no more calls. If so, its replica has the reason."""
        try:
            while DRAINING not in (await self._waiting.result(connection.channel.receive(timeout=0))).metadata:
                pass
            connection.replica.problem = f"{connection.replica.endpoint} is draining"
        except (EOFError, ChannelError) as end:
            connection.replica.problem = str(end)
        except TimeoutError:
            return False
        return True

    async def _close_when_unused(self, connection: Connection) -> None:
        try:
            await self._waiting.until(lambda: not connection.open_calls, math.inf)
            with contextlib.suppress(Error):  # Each call has had its own failure.
                await self._waiting.close(connection.channel)
        finally:
            self._connections.discard(connection)
            self._waiting.changed()


def _usable(replica: Replica) -> Connection | None:
    connection = replica.connection
    return connection if connection and not connection.channel.closed else None
