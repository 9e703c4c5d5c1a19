"""HOST:PORT, and what it resolves to."""

import ipaddress
import re
from typing import Any, NamedTuple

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
