"""Frames that repeat take a short path, which must give just what the usual one does."""

import random
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy
import pytest
from support import Pair, noise, through

from tensorferry._session.short_path import ShortPath
from tensorferry._wire import control_frames, descriptors, tcp_framing
from tensorferry._wire.control_frames import DESCRIPTOR, INLINE, record
from tensorferry._wire.frame_layouts import FrameLayout
from tensorferry._wire.specs import BY_NAME, Spec

# Neighbours have frames of one length, and differ only in a name, a dtype or a shape.
KINDS: list[dict[str, tuple[str, tuple[int, ...]]]] = [
    {"x": ("f4", (2, 8))},
    {"y": ("f4", (2, 8))},
    {"x": ("i4", (2, 8))},
    {"x": ("f4", (8, 2))},
    {"a": ("u1", (3,)), "none": ("f8", (0, 2)), "b": ("f8", ())},
    {"x": ("u1", (20_000,))},
    {"x": ("u2", (40_000,))},
    {"x": ("u1", (80_000,))},
    {},
]


def content(message: Any, metadata: Any) -> object:
    own = {key: value for key, value in metadata.items() if not key.startswith("tensorferry.")}
    return [(name, each.dtype, each.shape, each.tobytes()) for name, each in message.items()], own


@pytest.mark.parametrize("asks", [True, False])
def test_runs_of_alike_messages_keep_their_own_values(pair: Pair, asks: bool, monkeypatch: pytest.MonkeyPatch) -> None:
    client, server = pair
    receive, taken = ShortPath._receive, []
    monkeypatch.setattr(ShortPath, "_receive", lambda *each: taken.append(receive(*each)) or taken[-1])  # type: ignore[func-returns-value]

    def echo() -> None:
        for message in server:
            if asks:
                server.reply(message, message, message.metadata)
            else:
                server.send(message, message.metadata, confirm=False)

    chance = random.Random(1)
    with ThreadPoolExecutor() as pool, client:
        pool.submit(echo)
        for run in range(60):
            kind, key = chance.choice(KINDS), chance.choice(["", "k", "é"])
            for number in range(chance.randint(1, 8)):
                tensors = {
                    name: noise(numpy.empty(shape, dtype).nbytes, 8 * run + number).view(dtype).reshape(shape)
                    for name, (dtype, shape) in kind.items()
                }
                metadata = {key: chance.choice(["ab", "cd", "é"])} if key else {}
                if asks:
                    answer = client.ask(tensors, metadata, timeout=120)
                else:
                    client.send(tensors, metadata, confirm=False)
                    answer = client.receive()
                assert content(answer, answer.metadata) == content(tensors, metadata)

    assert any(taken)


def frame(*records: bytes) -> bytes:
    data = control_frames.HEADER.pack(0, 0, 0) + b"".join(records)
    return tcp_framing.send_header(tcp_framing.CONTROL_PAIR, len(data)) + data


DATA = descriptors.encode((("x", Spec(BY_NAME["U8"], (2,))),), {"k": "v"})[0]


@pytest.mark.parametrize(
    ("data", "described"),
    [
        (tcp_framing.send_header(tcp_framing.CONTROL_PAIR, 0) + frame(record(INLINE, b"ab")), DATA),
        (frame(record(INLINE, b"abc")), DATA),
        (frame(record(INLINE, b"ab"), record(INLINE, b"ab")), DATA),
        (frame(record(INLINE, b"ab"), record(DESCRIPTOR, DATA, True)), DATA),
        (frame(record(INLINE, b"ab"), record(control_frames.GOODBYE)), DATA),
        (frame(record(DESCRIPTOR, DATA + b"v", True), record(INLINE, b"ab")), DATA + b"v"),
        (frame(record(INLINE, b"ab"))[:-1], DATA),
    ],
    ids=["probe", "other size", "two", "next descriptor", "goodbye", "extra bytes", "cut"],
)
def test_only_a_frame_of_one_whole_message_has_a_layout(data: bytes, described: bytes) -> None:
    with pytest.raises(ValueError):
        FrameLayout(data, descriptors.Decoder(descriptors.Limits()).decode(described))


def test_arrays_that_only_resemble_the_last_ones_are_sent_as_they_are(pair: Pair) -> None:
    square = numpy.arange(9, dtype="i4").reshape(3, 3)
    other = square + 1
    alike = [
        square,
        square.T,
        square.astype(">i4"),
        square.view("f4"),
        square[::-1],
    ]
    for array in alike:
        for _ in range(3):
            assert numpy.array_equal(through(pair, array), array)
    for second in (other, other, other, square):
        pair[0].send({"a": square, "b": second})
        message = pair[1].receive()
        assert numpy.array_equal(message["b"], second) and (message["a"] is message["b"]) == (second is square)
    with pytest.raises(TypeError, match="mask"):
        through(pair, square.view(numpy.ma.MaskedArray))
