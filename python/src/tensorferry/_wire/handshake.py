"""Authentication and the handshake, for an end with one NIC. No I/O."""

import hmac
import secrets
import sys
from collections.abc import Callable, Generator
from typing import NamedTuple, Protocol, TypeVar

from .._values.errors import ChannelError, printable, violation
from .._values.settings import CHECKS_PER_TIMEOUT, SHM, TCP, Settings
from . import bootstrap, checksums, tcp_framing
from .bootstrap import Fields
from .control_frames import MIN_CHUNK_BYTES
from .descriptors import Limits

_T = TypeVar("_T")
Steps = Generator[None, Fields, _T]
"""Takes the peer's handshake messages, one at each yield."""

STEP_TYPES = ("challenge", "proof", "hello", "welcome", "numNics", "setupInfo", "connected", "ready", "controlPair")
WINDOW_BYTES = 2 << 20
PUSH, HAND_OVER, MAY_PAUSE = "push", "hand-over", "may-pause"

_VERSION = 1
_CELL: dict[str, object] = {"local": 0, "remote": 0}
_NONCE_BYTES = 32
_TOKEN_BYTES = 16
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
    provider: str
    passed_over: list[str]
    """Why other providers are not used."""
    features: list[str]
    """This end's."""
    checksum: checksums.Checksum | None


class Cells(Protocol):
    """Makes the one cell of a provider. Those that raise OSError leave `shm` out."""

    def bind_local(self) -> tuple[bytes, bytes]:
        """A listener's Unix socket: returns its gid and token."""

    def connect(self, agreement: Agreement, gid: bytes, token: bytes) -> None:
        """The peer may now send probes, and then frames."""

    def probe_local(self) -> None:
        """The peer has posted its receives. An earlier probe would fail its queue pair."""

    def drop_local(self) -> None: ...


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


def probes(agreement: Agreement) -> bytes:
    return tcp_framing.send_header(agreement.control_pair, 0) + tcp_framing.send_header(agreement.bulk_pair, 0)


def mac(key: bytes, role: bytes, dialler_nonce: bytes, listener_nonce: bytes) -> bytes:
    return hmac.digest(key, b"tensorferry " + role + dialler_nonce + listener_nonce, "sha256")


class Handshake:
    def __init__(
        self, settings: Settings, keys: list[bytes], max_rank: int, write: Callable[[bytes], None], cells: Cells
    ) -> None:
        self._settings = settings
        self._keys = keys
        self._write = write
        self._cells = cells
        self._limits = Limits(rank=max_rank, payloadBytes=settings.max_message_size)
        self._heartbeat_ms = max(_MIN_HEARTBEAT_MS, round(settings.peer_timeout * 1000 / CHECKS_PER_TIMEOUT))
        self._providers = [name for name in settings.providers if name == TCP or sys.platform == "linux"]
        self._features = _features(settings, self._providers)
        self._passed_over: list[str] = []
        self._is_dialler = False
        self.is_authenticated = False

    def dial(self, admit: Callable[[], None]) -> Steps[Agreement]:
        """`admit` raises if the authenticated peer is not wanted."""
        self._is_dialler = True
        if self._keys:
            yield from self._prove_as_dialler()
        admit()
        self.is_authenticated = True
        self._say("hello", minVersion=_VERSION, maxVersion=_VERSION, terms=self._terms(self._providers))
        welcome = yield from _expect("welcome")
        welcome.number("version", _VERSION, _VERSION)
        peer = read_terms(welcome.child("terms"))
        return (yield from self._set_up(peer, self._common_providers(peer)))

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
        peer = read_terms(hello.child("terms"))
        providers = self._common_providers(peer)
        self._say("welcome", version=_VERSION, terms=self._terms(providers))
        return (yield from self._set_up(peer, providers))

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

    def _common_providers(self, peer: Terms) -> list[str]:
        """Also raises if the ends cannot agree on checksums."""
        if "crc32c-required" in peer.features and "crc32c" not in self._features:
            raise ChannelError(f"the other end insists on checksums: {checksums.REMEDY}", "INCOMPATIBLE")
        if self._settings.checksums and "crc32c" not in peer.features:
            reason = f"one end insists on checksums, and the other cannot make them: upgrade it, or {checksums.REMEDY}"
            raise ChannelError(reason, "INCOMPATIBLE")
        common = [name for name in dict.fromkeys(peer.providers) if name in self._providers]
        if not common:
            raise ChannelError(
                f"the Python end has the providers {', '.join(self._providers)}: allow one at the other end",
                "INCOMPATIBLE",
            )
        if SHM not in self._providers:
            self._pass_over(SHM, "it needs Linux" if SHM in self._settings.providers else "this end does not allow it")
        elif SHM not in common:
            self._pass_over(SHM, "the peer does not offer it")
        return common

    def _set_up(self, peer: Terms, providers: list[str]) -> Steps[Agreement]:
        for provider in providers:
            if agreement := (yield from self._try(provider, peer)):
                self._say("controlPair", pair=_CELL, nextFrame=0)
                control = yield from _expect("controlPair")
                if not _is_first(control.child("pair")) or control.number("nextFrame") != 0:
                    raise violation("controlPair does not name the start of the only cell")
                return agreement
            self._cells.drop_local()
        raise ChannelError(f"no provider works: {'; '.join(self._passed_over)}", "INCOMPATIBLE")

    def _try(self, provider: str, peer: Terms) -> Steps[Agreement | None]:
        """Both ends go through every step, also once one has a problem."""
        problem, local = "", dict[str, bytes]()
        if provider == SHM and "shm-socket" not in peer.features:
            problem = "one end is Python, and the other's release has no Unix socket for it"
        elif provider == SHM and not self._is_dialler:
            try:
                local["gid"], local["token"] = self._cells.bind_local()
            except OSError as error:
                problem = f"cannot bind a Unix socket: {error}"
        self._say("numNics", provider=provider, nics=0 if problem else 1, **_stated(problem))
        count = yield from _expect("numNics")
        if count.text("provider") != provider:
            raise violation("numNics names a provider that was not agreed")
        if count.number("nics", 0, _MAX_NICS) == 0 or problem:
            self._pass_over(provider, problem or _problem_of(count))
            return None

        pairs = {"control": tcp_framing.CONTROL_PAIR, "bulk": tcp_framing.BULK_PAIR}
        cell = _CELL | {name: _address(number) | local for name, number in pairs.items()}
        self._say("setupInfo", sizes=Sizes()._asdict(), pairs=[cell])
        setup = yield from _expect("setupInfo")
        agreement = None
        if theirs := _first_cell(setup):
            agreement = self._agree(provider, peer, setup.child("sizes"), theirs)
            problem = self._connect(agreement, theirs.child("control"))
        else:
            problem = _problem_of(setup)

        # A socket that is connected is known to work. So the peer's probes need no wait.
        for step in ("connected", "ready"):
            if step == "ready" and agreement and not problem:
                if provider == TCP:
                    self._write(probes(agreement))
                else:
                    self._cells.probe_local()
            self._say(step, pairs=[] if problem else [_CELL], **_stated(problem))
            answer = yield from _expect(step)
            problem = problem or ("" if _first_cell(answer) else _problem_of(answer))
        if problem:
            self._pass_over(provider, problem)
        return None if problem else agreement

    def _connect(self, agreement: Agreement, address: Fields) -> str:
        gid, token = address.octets("gid"), address.octets("token")
        if agreement.provider == SHM and self._is_dialler and not len(gid) == len(token) == _TOKEN_BYTES:
            raise violation("the address of its Unix socket lacks a gid or a token")
        try:
            self._cells.connect(agreement, gid, token)
        except ConnectionRefusedError:
            return "the two ends are on different hosts, or in different network namespaces"
        except OSError as error:
            return f"cannot connect to a Unix socket: {error}"
        return ""

    def _agree(self, provider: str, peer: Terms, stated: Fields, cell: Fields) -> Agreement:
        addresses, ours = [cell.child("control"), cell.child("bulk")], Sizes()
        longest = min(each.number("maxMessageBytes", MIN_CHUNK_BYTES) for each in addresses)
        sizes = Sizes(
            min(ours.frames, stated.number("frames", 4, _MAX_DEPTH)),
            min(ours.frameBytes, stated.number("frameBytes", MIN_CHUNK_BYTES), longest),
            min(ours.chunks, stated.number("chunks", 1, _MAX_DEPTH)),
            min(ours.chunkBytes, stated.number("chunkBytes", MIN_CHUNK_BYTES), longest),
        )
        heartbeat_s = max(_MIN_HEARTBEAT_MS, min(self._heartbeat_ms, peer.heartbeat_ms)) / 1000
        control, bulk = (each.number("qpn", 0, (1 << 24) - 1) for each in addresses)
        checksum = checksums.function() if "crc32c-required" in peer.features + self._features else None
        return Agreement(
            peer, sizes, self._limits, heartbeat_s, control, bulk, provider, self._passed_over, self._features, checksum
        )

    def _pass_over(self, provider: str, problem: str) -> None:
        self._passed_over.append(f"{provider} is not used, since {problem}")

    def _terms(self, providers: list[str]) -> dict[str, object]:
        return {
            "name": self._settings.name,
            "features": self._features,
            "providers": providers,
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


def _features(settings: Settings, providers: list[str]) -> list[str]:
    features = ["ties", MAY_PAUSE]
    if settings.budget:  # With none, a message must wait at its sender.
        features.append(PUSH)
    if SHM in providers:
        features += ("shm-socket", "shm-socket-required", HAND_OVER)
    if checksums.function():
        features += ("crc32c", "crc32c-required") if settings.checksums else ("crc32c",)
    return features


def _address(number: int) -> dict[str, object]:
    return {"lid": 0, "qpn": number, "psn": 0, "mtu": 4096, "maxMessageBytes": tcp_framing.MAX_SEND_BYTES}


def _is_first(cell: Fields) -> bool:
    return (cell.number("local"), cell.number("remote")) == (0, 0)


def _first_cell(message: Fields) -> Fields | None:
    return next((cell for cell in message.children("pairs") if _is_first(cell)), None)


def _stated(problem: str) -> dict[str, str]:
    return {"problem": problem} if problem else {}


def _problem_of(message: Fields) -> str:
    return printable(message.text("problem")) or "the peer cannot use it"
