"""A recorded conversation, which RecordedConversationTest reads in Java. It pins the wire format."""

from pathlib import Path
from unittest.mock import Mock

import pytest

import tensorferry
from tensorferry._wire import bootstrap, control_frames, descriptors, handshake, tcp_framing
from tensorferry._wire.control_frames import fields
from tensorferry._wire.descriptors import Limits

RECORDINGS = Path(__file__).parents[2] / "protocol/src/test/resources/recorded"
SIDES = ("jvm-dialler", "python-listener")


def read(side: str) -> list[tuple[str, bytes]]:
    """Each entry is a line that says what it holds, and then its bytes in hexadecimal."""
    entries = (each.split("\n", 1) for each in (RECORDINGS / f"{side}.txt").read_text("utf-8").split("\n\n")[1:])
    return [(meaning, bytes.fromhex(data)) for meaning, data in entries]


class Narrator:
    """Says what the package's parsers find, and checks that its writers give the same bytes."""

    frame_limit = 2048

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._described = ""

    def on_preamble(self, version: int, role: int) -> None:
        self.lines.append(f"preamble {version} {role}")

    def on_foreign_start(self, first_byte: int) -> None:
        raise AssertionError

    def message_limit(self) -> int:
        return 1 << 20

    def on_message(self, data: bytes) -> None:
        self.lines.append(bootstrap.decode(data).text("type"))

    def on_frame(self, data: bytes, immediate: int) -> None:
        if not data:
            self.lines.append("send 0 of 0 bytes")
            return
        parsed, again = control_frames.parse(data), control_frames.FrameBuilder(2048)
        header, records = parsed[:3], parsed[3]
        assert all(again.add(control_frames.record(*each)) for each in records) and again.finish(*header) == data
        told = [line for each in records if (line := self._tell(*each))]
        self.lines.append("; ".join(["frame {} received {} settled {}".format(*header), *told]))

    def on_chunk_start(self, length: int, immediate: int) -> None:
        self.lines.append(f"send {immediate} of {length} bytes")

    def chunk_space(self, offset: int) -> list[memoryview]:
        return []

    def on_chunk_end(self) -> None:
        pass

    def _tell(self, kind: int, body: bytes, is_flagged: bool) -> str:
        flag = str(is_flagged).lower()
        match kind:
            case control_frames.DESCRIPTOR:
                descriptor = descriptors.Decoder(Limits()).decode(body)
                specs, metadata = descriptor.specs, descriptor.metadata
                assert descriptors.encode(tuple(specs.items()), metadata)[0] == body
                self._described = " ".join(f"{key}={value}" for key, value in (*specs.items(), *metadata.items()))
                return ""
            case control_frames.INLINE:
                return f"inline {flag} {self._described}"
            case control_frames.ANNOUNCE:
                return f"announce {fields(control_frames.U32, body)[0]} {self._described}"
            case control_frames.READY:
                return "ready " + " ".join(map(str, fields(control_frames.GRANT, body)))
            case control_frames.DECLINED:
                return f"declined {fields(control_frames.U64, body)[0]} {flag} {body[8:].decode()}"
            case control_frames.CANCEL:
                return f"cancel {fields(control_frames.U64, body)[0]}"
        return {control_frames.CONFIRM_ALL: "confirmAll", control_frames.GOODBYE: "goodbye"}[kind]


def narrate(stream: bytes, step: int) -> list[str]:
    narrator = Narrator()
    parser = tcp_framing.Parser(narrator)
    parser.sends = narrator
    while stream:
        space = parser.space()[0]
        count = min(step, len(space), len(stream))
        space[:count], stream = stream[:count], stream[count:]
        parser.advance(count)
    return narrator.lines


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("step", [1, 7, 1 << 20])
def test_the_stream_means_what_was_recorded_however_it_is_cut(side: str, step: int) -> None:
    meanings, frames = zip(*read(side), strict=True)

    assert narrate(b"".join(frames), step) == list(meanings)


def test_the_listener_still_answers_the_handshake_with_the_same_bytes(monkeypatch: pytest.MonkeyPatch) -> None:
    heard, said = (read(side)[1:] for side in SIDES)
    monkeypatch.setattr("secrets.token_bytes", lambda count: bootstrap.decode(said[0][1][16:]).octets("nonce"))
    terms = handshake.Handshake._terms  # The recorded end had no features.
    monkeypatch.setattr(
        handshake.Handshake,
        "_terms",
        lambda self, providers: {key: each for key, each in terms(self, providers).items() if key != "features"},
    )
    written = bytearray()
    settings = tensorferry.Settings(providers=["tcp"], peer_timeout=240, metadata={"role": "trainér"})
    steps = handshake.Handshake(settings, [b"recorded"], 32, written.extend, Mock()).accept(lambda: None)

    next(steps)
    with pytest.raises(StopIteration) as finished:
        for meaning, frame in heard:
            if meaning in handshake.STEP_TYPES:
                steps.send(bootstrap.decode(frame[16:]))

    last = [meaning for meaning, _ in said].index("controlPair")
    assert written == b"".join(frame for _, frame in said[: last + 1])
    agreement = finished.value.value
    assert (agreement.peer.metadata, agreement.peer.declines) == ({"role": "störe"}, True)
    assert agreement.sizes == (16, 2048, 32, 4096)
