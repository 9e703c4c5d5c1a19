"""Authentication and the handshake, for an end with one NIC and only the tcp provider. No I/O."""

import hmac
import secrets
from collections.abc import Callable, Generator
from typing import NamedTuple, TypeVar

from .._values.errors import ChannelError, printable, violation
from .._values.settings import CHECKS_PER_TIMEOUT, Settings
from . import bootstrap, tcp_framing
from .bootstrap import Fields
from .control_frames import MIN_CHUNK_BYTES
from .descriptors import Limits

_T = TypeVar("_T")
Steps = Generator[None, Fields, _T]
"""Takes the peer's handshake messages, one at each yield."""

STEP_TYPES = ("challenge", "proof", "hello", "welcome", "numNics", "setupInfo", "connected", "ready", "controlPair")
WINDOW_BYTES = 2 << 20

_VERSION = 1
_PROVIDER = "tcp"
_CELL: dict[str, object] = {"local": 0, "remote": 0}
_NONCE_BYTES = 32
_MAX_NICS = 32
_MAX_DEPTH = 1024
_MAX_INT = (1 << 31) - 1
_MIN_HEARTBEAT_MS = 10


class Sizes(NamedTuple):
    """The fields are named as on the wire. The defaults are the most that this end takes."""

    frames: int = 64
    frameBytes: int = 64 << 10
    chunks: int = 32
    chunkBytes: int = tcp_framing.MAX_SEND_BYTES


class Terms(NamedTuple):
    name: str
    features: list[str]
    providers: list[str]
    metadata: dict[str, str]
    window_bytes: int
    heartbeat_ms: int
    declines: bool
    limits: Limits


class Agreement(NamedTuple):
    peer: Terms
    sizes: Sizes
    limits: Limits
    """This end's."""
    heartbeat_s: float
    control_pair: int
    bulk_pair: int
    """The peer's numbers."""


def read_terms(fields: Fields) -> Terms:
    stated = fields.child("limits")
    return Terms(
        fields.text("name"),
        fields.texts("features"),
        fields.texts("providers"),
        fields.text_map("metadata", 128),
        fields.number("windowBytes", 1, _MAX_INT),
        fields.number("heartbeatMs", 1),
        fields.flag("declines"),
        Limits(*(min(most, stated.number(key, default=most)) for key, most in Limits()._asdict().items())),
    )


def mac(key: bytes, role: bytes, dialler_nonce: bytes, listener_nonce: bytes) -> bytes:
    return hmac.digest(key, b"tensorferry " + role + dialler_nonce + listener_nonce, "sha256")


class Handshake:
    def __init__(self, settings: Settings, keys: list[bytes], max_rank: int, write: Callable[[bytes], None]) -> None:
        self._settings = settings
        self._keys = keys
        self._write = write
        self._limits = Limits(rank=max_rank, payloadBytes=settings.max_message_size)
        self._heartbeat_ms = max(_MIN_HEARTBEAT_MS, round(settings.peer_timeout * 1000 / CHECKS_PER_TIMEOUT))
        self.is_authenticated = False
        self.agreement: Agreement | None = None
        """Set once the peer may send probes, and then frames."""

    def dial(self, admit: Callable[[], None]) -> Steps[Agreement]:
        """`admit` raises if the authenticated peer is not wanted."""
        if self._keys:
            yield from self._prove_as_dialler()
        admit()
        self.is_authenticated = True
        self._say("hello", minVersion=_VERSION, maxVersion=_VERSION, terms=self._terms())
        welcome = yield from _expect("welcome")
        welcome.number("version", _VERSION, _VERSION)
        return (yield from self._set_up(_agreeable(read_terms(welcome.child("terms")))))

    def accept(self, admit: Callable[[], None]) -> Steps[Agreement]:
        first = yield
        if self._keys and first.text("type") == "hello":
            raise ChannelError("the listener needs a shared secret, and the dialler has none", "UNAUTHENTICATED")
        if not self._keys and first.text("type") == "challenge":
            raise ChannelError("the dialler has a shared secret, and the listener has none", "UNAUTHENTICATED")
        if self._keys:
            yield from self._prove_as_listener(_check_type(first, "challenge"))
            first = yield
        hello = _check_type(first, "hello")
        admit()
        self.is_authenticated = True
        lowest, highest = hello.number("minVersion"), hello.number("maxVersion")
        if not lowest <= _VERSION <= highest:
            raise ChannelError(
                f"the dialler speaks versions {lowest} to {highest}, and the listener only {_VERSION}", "INCOMPATIBLE"
            )
        peer = _agreeable(read_terms(hello.child("terms")))
        self._say("welcome", version=_VERSION, terms=self._terms())
        return (yield from self._set_up(peer))

    def _prove_as_dialler(self) -> Steps[None]:
        ours = secrets.token_bytes(_NONCE_BYTES)
        self._say("challenge", nonce=ours)
        theirs = _nonce((yield from _expect("challenge")))
        self._say("proof", mac=mac(self._keys[0], b"dialler", ours, theirs))
        proof = yield from _expect("proof")
        if not hmac.compare_digest(proof.octets("mac"), mac(self._keys[0], b"listener", ours, theirs)):
            raise ChannelError("the listener did not prove the shared secret", "UNAUTHENTICATED")

    def _prove_as_listener(self, challenge: Fields) -> Steps[None]:
        theirs, ours = _nonce(challenge), secrets.token_bytes(_NONCE_BYTES)
        self._say("challenge", nonce=ours)
        proof = (yield from _expect("proof")).octets("mac")
        matching = [key for key in self._keys if hmac.compare_digest(proof, mac(key, b"dialler", theirs, ours))]
        if not matching:
            raise ChannelError("the two ends' shared secrets differ", "UNAUTHENTICATED")
        self._say("proof", mac=mac(matching[0], b"listener", theirs, ours))

    def _set_up(self, peer: Terms) -> Steps[Agreement]:
        self._say("numNics", provider=_PROVIDER, nics=1)
        count = yield from _expect("numNics")
        if count.text("provider") != _PROVIDER:
            raise violation("numNics names a provider that was not agreed")
        if count.number("nics", 0, _MAX_NICS) == 0:
            raise _no_cell(count)

        cell = dict(_CELL, control=_address(tcp_framing.CONTROL_PAIR), bulk=_address(tcp_framing.BULK_PAIR))
        self._say("setupInfo", sizes=Sizes()._asdict(), pairs=[cell])
        agreement = self.agreement = self._agree(peer, (yield from _expect("setupInfo")))
        self._say("connected", pairs=[_CELL])
        _first_cell((yield from _expect("connected")))

        # The cell is the bootstrap connection itself, which is known to work. So the peer's probes need no wait.
        for pair in (agreement.control_pair, agreement.bulk_pair):
            self._write(tcp_framing.send_header(pair, 0))
        self._say("ready", pairs=[_CELL])
        _first_cell((yield from _expect("ready")))
        self._say("controlPair", pair=_CELL, nextFrame=0)
        control = yield from _expect("controlPair")
        if not _is_first(control.child("pair")) or control.number("nextFrame") != 0:
            raise violation("controlPair does not name the start of the only cell")
        return agreement

    def _agree(self, peer: Terms, setup: Fields) -> Agreement:
        cell, stated, ours = _first_cell(setup), setup.child("sizes"), Sizes()
        addresses = [cell.child("control"), cell.child("bulk")]
        longest = min(each.number("maxMessageBytes", MIN_CHUNK_BYTES) for each in addresses)
        sizes = Sizes(
            min(ours.frames, stated.number("frames", 4, _MAX_DEPTH)),
            min(ours.frameBytes, stated.number("frameBytes", MIN_CHUNK_BYTES), longest),
            min(ours.chunks, stated.number("chunks", 1, _MAX_DEPTH)),
            min(ours.chunkBytes, stated.number("chunkBytes", MIN_CHUNK_BYTES), longest),
        )
        heartbeat_ms = max(_MIN_HEARTBEAT_MS, min(self._heartbeat_ms, peer.heartbeat_ms))
        control, bulk = (each.number("qpn", 0, (1 << 24) - 1) for each in addresses)
        return Agreement(peer, sizes, self._limits, heartbeat_ms / 1000, control, bulk)

    def _terms(self) -> dict[str, object]:
        return {
            "name": self._settings.name,
            "features": ["ties"],
            "providers": [_PROVIDER],
            "metadata": self._settings.metadata,
            "windowBytes": WINDOW_BYTES,
            "heartbeatMs": self._heartbeat_ms,
            "limits": self._limits._asdict(),
        }

    def _say(self, kind: str, **fields: object) -> None:
        self._write(tcp_framing.message(bootstrap.encode(kind, **fields)))


def _expect(kind: str) -> Steps[Fields]:
    return _check_type((yield), kind)


def _check_type(message: Fields, kind: str) -> Fields:
    if message.text("type") != kind:
        raise violation(f"{message.text('type')} came in place of {kind}")
    return message


def _nonce(challenge: Fields) -> bytes:
    nonce = challenge.octets("nonce")
    if len(nonce) != _NONCE_BYTES:
        raise violation(f"a nonce is not {_NONCE_BYTES} bytes long")
    return nonce


def _agreeable(peer: Terms) -> Terms:
    if _PROVIDER not in peer.providers:
        raise ChannelError("the Python end has only the provider tcp: allow it at the other end", "INCOMPATIBLE")
    if "crc32c-required" in peer.features:
        raise ChannelError("the Python end has no checksums: turn them off, or use TLS instead", "INCOMPATIBLE")
    return peer


def _address(number: int) -> dict[str, int]:
    return {"lid": 0, "qpn": number, "psn": 0, "mtu": 4096, "maxMessageBytes": tcp_framing.MAX_SEND_BYTES}


def _is_first(cell: Fields) -> bool:
    return (cell.number("local"), cell.number("remote")) == (0, 0)


def _first_cell(message: Fields) -> Fields:
    for cell in message.children("pairs"):
        if _is_first(cell):
            return cell
    raise _no_cell(message)


def _no_cell(message: Fields) -> ChannelError:
    return ChannelError(f"the provider tcp does not work: {printable(message.text('problem'))}", "INCOMPATIBLE")
