"""What is known of a channel's other end."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, eq=False)
class Peer:
    """The other end of a channel. `name` and `metadata` are only its claims."""

    address: str
    name: str
    metadata: Mapping[str, str]
    identity: str | None
    """With TLS, the first name in its certificate."""
