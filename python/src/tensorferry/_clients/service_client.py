"""The clients of a service, which spread calls over its replicas."""

import socket
import weakref
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from .._arrays.message import Message
from .._arrays.views import Tensors
from .._handles import Metadata
from .._transport.address import Address, Endpoint, parse
from .._transport.call import deadline_of
from .._values.errors import RequestError
from .._values.service_keys import SERVICE
from .._values.settings import Settings
from .calls import Calls
from .replica import ASIDE
from .replica_set import ReplicaSet
from .waiting import OnLoop, OnThreads, Waiting, check_is_own, finish

Replicas = Address | Iterable[Address] | Callable[[], Iterable[Address]]

_CLOSE_S = 1  # Nothing that is still wanted is left to deliver when a connection is closed.


class _Handle:
    _new_waiting: Callable[[], Waiting]

    def __init__(self, replicas: Replicas, settings: Settings | None = None) -> None:
        """`replicas` is a list of addresses, a function that lists them, or one name that stands for all it has."""
        settings = settings or Settings()
        settings = replace(settings, metadata={**settings.metadata, SERVICE: ""}, close_timeout=_CLOSE_S)
        if name := _one_address(replicas):
            replicas = partial(_addresses_of, name)
            if settings.tls_cert and not settings.tls_peer_names:
                settings = replace(settings, tls_peer_names=[name.host])
        self._waiting = type(self)._new_waiting()
        self._replicas = ReplicaSet(self._waiting, settings)
        self._calls = Calls(self._waiting, self._replicas)
        if callable(replicas):
            self._replicas.follow(replicas)
        else:
            self.set_replicas(replicas)  # type: ignore[arg-type]
        weakref.finalize(self, self._replicas.stop).atexit = False

    @property
    def available(self) -> list[str]:
        """The replicas that are connected and not set aside."""
        return [str(each.endpoint) for each in self._replicas.available()]

    def set_replicas(self, replicas: Iterable[Address]) -> None:
        """Replaces the list, or what listed it. A replica that leaves still answers its open calls."""
        if _one_address(replicas):
            raise TypeError(f"replicas must be a list of addresses, such as [{replicas!r}]")
        self._replicas.set(replicas)

    async def _wait_ready(self, timeout: float | None) -> None:
        check_is_own(self._waiting)
        replicas, deadline = self._replicas, deadline_of(timeout)
        if not await self._waiting.until(lambda: replicas.is_closed or replicas.best((), ASIDE, 0), deadline):
            raise TimeoutError(f"no replica could be reached in time: {replicas.why_none()}")
        if replicas.is_closed:
            raise RequestError("the client is closed", "unavailable")


class ServiceClient(_Handle):
    """Sends each call to the replica with the fewest open ones, and reconnects by itself. For any threads."""

    _new_waiting = OnThreads

    def call(
        self,
        tensors: Tensors,
        metadata: Metadata | None = None,
        *,
        timeout: float,
        method: str = "",
        idempotent: bool = False,
        give: bool = False,
    ) -> Message:
        """Returns the reply, or raises RequestError, TimeoutError, or ChannelError if its replica was lost.

        What certainly did not run is tried elsewhere, and what may have run only if it is `idempotent`.
        `give` is that of `Channel.ask`, but an idempotent call is copied all the same, unless it is sealed.
        """
        return finish(self._calls.call(tensors, metadata, timeout, method, idempotent, give))

    def wait_ready(self, timeout: float | None = None) -> None:
        """Waits until a replica is connected. Calls wait for that too, within their timeouts."""
        finish(self._wait_ready(timeout))

    def close(self) -> None:
        """Fails the calls that have no replica yet, and waits for the others."""
        finish(self._replicas.close())

    def __enter__(self) -> "ServiceClient":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncServiceClient(_Handle):
    """A `ServiceClient` for the running loop. Cancelling a call cancels it at the replica too."""

    _new_waiting = OnLoop

    async def call(
        self,
        tensors: Tensors,
        metadata: Metadata | None = None,
        *,
        timeout: float,
        method: str = "",
        idempotent: bool = False,
        give: bool = False,
    ) -> Message:
        """See `ServiceClient.call`."""
        return await self._calls.call(tensors, metadata, timeout, method, idempotent, give)

    async def wait_ready(self, timeout: float | None = None) -> None:
        """See `ServiceClient.wait_ready`."""
        await self._wait_ready(timeout)

    async def close(self) -> None:
        """See `ServiceClient.close`."""
        await self._replicas.close()

    async def __aenter__(self) -> "AsyncServiceClient":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def _one_address(replicas: object) -> Endpoint | None:
    is_pair = isinstance(replicas, tuple) and len(replicas) == 2 and isinstance(replicas[1], int)
    return parse(replicas) if isinstance(replicas, str) or is_pair else None  # type: ignore[arg-type]


def _addresses_of(name: Endpoint) -> list[Address]:
    return [(str(found[4][0]), name.port) for found in socket.getaddrinfo(*name, type=socket.SOCK_STREAM)]
