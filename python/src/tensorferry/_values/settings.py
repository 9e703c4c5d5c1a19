"""What a user may set for a channel or a listener."""

import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .errors import encode_text

Path = str | os.PathLike[str]

CHECKS_PER_TIMEOUT = 4
MAX_PAYLOAD_BYTES = 1 << 50
SHM, TCP = "shm", "tcp"

_MAX_METADATA_ENTRIES = 128
_MAX_METADATA_BYTES = 16 << 10
_MAX_NAME_BYTES = 256
_MAX_TIMEOUT_S = 1_000_000
_MAX_SPIN_S = 0.1
# Four of the shortest heartbeats. With less, a healthy peer would seem silent.
_MIN_PEER_TIMEOUT_S = 0.04


def is_seconds(value: object) -> bool:
    """NumPy's timedelta64 passes for an integer, but counts some other unit."""
    return isinstance(value, numbers.Real) and type(value).__name__ not in ("bool", "timedelta64")


@dataclass(frozen=True, kw_only=True, eq=False)
class Settings:
    """Options of a channel, or of all that a listener accepts. Times are in seconds, and sizes in bytes."""

    name: str = "python"
    """What this end calls itself."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    """Shown to the peer in the handshake."""
    secret: str | None = field(default=None, repr=False)
    """A secret that both ends must prove to hold."""
    secret_file: Path | None = None
    """A file that holds the secret."""
    second_secret_file: Path | None = None
    """Another secret that a listener accepts, for as long as this file exists and is not empty."""
    tls_cert: Path | None = None
    """This end's certificate and then its chain, in PEM."""
    tls_key: Path | None = None
    """Its unencrypted key."""
    tls_ca: Path | None = None
    """The certificates that this end trusts."""
    tls_peer_names: Sequence[str] = ()
    """The peer's certificate must have one of these. With none, a dialler demands the host that it dialled."""
    insecure: bool = False
    """Lets a listener with neither a secret nor TLS admit other users, and bind an address other than loopback."""
    providers: Sequence[str] = (SHM, TCP)
    """What may carry the tensors. The first in the dialler's order that works at both ends is used."""
    checksums: bool = False
    """Insists on a CRC32C of every byte, in both directions. It needs the package crc32c."""
    spin: float = 500e-6
    """How long a blocking call polls before it sleeps, for as long as answers come that soon."""
    budget: int = 256 << 20
    """What may arrive ahead of `receive`. With 0, a message waits at its sender until a `receive` asks for it."""
    max_message_size: int = 1 << 40
    """The largest message that this end takes."""
    handshake_timeout: float = 10
    """The longest wait in each step of the handshake."""
    peer_timeout: float = 10
    """A peer that is silent for this long has failed."""
    close_timeout: float = 30
    """How long a close waits for earlier sends to be delivered."""

    def __post_init__(self) -> None:
        self._check_introduction()
        self._check_credentials()
        self._check_transport()
        if type(self.budget) is not int or self.budget < 0:
            raise ValueError(f"budget must be a whole number of bytes, from 0, not {self.budget!r}")
        if type(self.max_message_size) is not int or not 1 <= self.max_message_size <= MAX_PAYLOAD_BYTES:
            raise ValueError(f"max_message_size must be a whole number from 1 to 2**50, not {self.max_message_size!r}")
        for name in ("handshake_timeout", "peer_timeout", "close_timeout"):
            seconds = getattr(self, name)
            if not is_seconds(seconds) or not 0 < seconds <= _MAX_TIMEOUT_S:
                raise ValueError(f"{name} must be above 0 and at most {_MAX_TIMEOUT_S} seconds, not {seconds!r}")
            object.__setattr__(self, name, seconds if isinstance(seconds, int) else float(seconds))
        if self.peer_timeout < _MIN_PEER_TIMEOUT_S:
            raise ValueError(f"peer_timeout must be at least {_MIN_PEER_TIMEOUT_S} seconds, not {self.peer_timeout!r}")

    def _check_introduction(self) -> None:
        object.__setattr__(self, "metadata", dict(self.metadata))
        if len(encode_text(self.name, "name")) > _MAX_NAME_BYTES:
            raise ValueError(f"name is longer than {_MAX_NAME_BYTES} bytes")
        size = sum(len(encode_text(text, "metadata")) for entry in self.metadata.items() for text in entry)
        if len(self.metadata) > _MAX_METADATA_ENTRIES or size > _MAX_METADATA_BYTES:
            raise ValueError("the handshake's metadata is limited to 128 entries and 16 KiB: send more in a message")

    def _check_transport(self) -> None:
        names = [self.providers] if isinstance(self.providers, str) else list(self.providers)
        if not names or not all(name in (SHM, TCP) for name in names):
            raise ValueError(f'providers must be a list of "{SHM}", "{TCP}" or both, not {self.providers!r}')
        object.__setattr__(self, "providers", tuple(dict.fromkeys(names)))
        if self.checksums not in (False, True):
            raise ValueError(f"checksums must be True or False, not {self.checksums!r}")
        if not is_seconds(self.spin) or not 0 <= self.spin <= _MAX_SPIN_S:
            raise ValueError(f"spin must be from 0 to {_MAX_SPIN_S} seconds, not {self.spin!r}")
        object.__setattr__(self, "spin", float(self.spin))

    def _check_credentials(self) -> None:
        if self.insecure not in (False, True):
            raise ValueError(f"insecure must be True or False, not {self.insecure!r}")
        if self.secret is not None and not isinstance(self.secret, str):
            raise TypeError("secret must be a str: put a binary one in secret_file")
        if self.secret is not None and self.secret_file is not None:
            raise ValueError("give secret or secret_file, not both")
        if self.second_secret_file is not None and self.secret is None and self.secret_file is None:
            raise ValueError("second_secret_file needs secret or secret_file")
        if [self.tls_cert, self.tls_key, self.tls_ca].count(None) not in (0, 3):
            raise ValueError("TLS needs all of tls_cert, tls_key and tls_ca")
        if isinstance(self.tls_peer_names, str):
            raise TypeError("tls_peer_names must be a list of names, not one str")
        object.__setattr__(self, "tls_peer_names", tuple(self.tls_peer_names))
        if self.tls_peer_names and self.tls_cert is None:
            raise ValueError("tls_peer_names needs tls_cert, tls_key and tls_ca")
