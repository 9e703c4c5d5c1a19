"""HOST:PORT, and its look-up, which may hang."""

import contextlib
import ipaddress
import re
import socket
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from .._values.errors import ChannelError
from .call import Call
from .reactor import get

_T = TypeVar("_T")
Address = str | tuple[str, int]

_FORM = re.compile(r"(?:(?:\[(?P<v6>[\w:.%-]+)\]|(?P<host>[\w.-]*)):)?(?P<port>[0-9]{1,5})")
_MAX_PORT = 65535


class Endpoint(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Route(NamedTuple):
    family: int
    address: tuple[Any, ...]

    def is_loopback(self) -> bool:
        ip = ipaddress.ip_address(self.address[0])
        return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback


def parse(address: Address) -> Endpoint:
    """With no host, it is the loopback address."""
    text = str(Endpoint(*address)) if isinstance(address, tuple) and len(address) == 2 else str(address)
    match = _FORM.fullmatch(text.strip())
    if not match or int(match["port"]) > _MAX_PORT:
        raise ValueError(f"{address!r} is not HOST:PORT, such as 127.0.0.1:7421 or [::1]:7421")
    return Endpoint(match["v6"] or match["host"] or "127.0.0.1", int(match["port"]))


def look_up(endpoint: Endpoint, seconds: float) -> Call[list[Route]]:
    def start(call: Call[list[Route]]) -> None:
        call.withdraw = lambda: TimeoutError(f"cannot look up {endpoint.host} in time")
        if route := _without_name(endpoint):
            call.succeed([route])
        else:
            late = _unreachable(endpoint, f"no answer came in {seconds} s (handshake_timeout)")
            get().later(seconds, partial(call.fail, late))
            _start_thread(partial(_resolve, endpoint), call)

    return Call(get(), start)


def in_thread(work: Callable[[], _T]) -> Call[_T]:
    return Call(get(), partial(_start_thread, work))


def _start_thread(work: Callable[[], _T], call: Call[_T]) -> None:
    """A daemon thread of its own: hung work would use a pool up, and delay the exit."""

    def run() -> None:
        try:
            answer = partial(call.succeed, work())
        except Exception as error:
            answer = partial(call.fail, error)
        with contextlib.suppress(ChannelError):  # The interpreter is exiting.
            get().post(answer)

    threading.Thread(target=run, name="tensorferry-lookup", daemon=True).start()


def _without_name(endpoint: Endpoint) -> Route | None:
    try:
        family = socket.AF_INET if ipaddress.ip_address(endpoint.host).version == 4 else socket.AF_INET6
    except ValueError:
        return None
    return None if "%" in endpoint.host else Route(family, tuple(endpoint))


def _resolve(endpoint: Endpoint) -> list[Route]:
    """IPv4 comes first, as on the JVM, so that both mean the same by `localhost`."""
    try:
        found = socket.getaddrinfo(*endpoint, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise _unreachable(endpoint, error) from None
    return sorted((Route(each[0], each[4]) for each in found), key=lambda route: route.family != socket.AF_INET)


def _unreachable(endpoint: Endpoint, problem: object) -> ChannelError:
    return ChannelError(f"cannot look up {endpoint.host}: {problem}", "UNREACHABLE")
