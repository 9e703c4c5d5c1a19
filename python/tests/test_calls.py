"""What calls tell and are told: progress, deadlines, codes and checksums."""

import asyncio
import random
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy
import pytest
from support import PATIENCE_S, PATIENT, SOON_S, Open, Pair, Start, await_true, noise, read_line

import tensorferry
from tensorferry import ChannelError, RequestError, SendError
from tensorferry._transport import call

MIB = 1 << 20
SIZES = (0, 1, 20_000, MIB, 40 * MIB + 1)


def test_progress_adds_up_to_the_bytes_on_the_callers_thread(pair: Pair, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(call, "_PROGRESS_S", 0.0001)
    steps: dict[str, list[int]] = {}

    def count(name: str) -> Any:
        caller, steps[name] = threading.get_ident(), []
        return lambda step: steps[name].append(step if threading.get_ident() == caller else -1)

    def answer() -> None:
        request = pair[1].receive(progress=count("receive"))
        pair[1].reply(request, {**request, "more": b"123"}, progress=count("reply"))

    with ThreadPoolExecutor() as pool:
        for size in SIZES:
            answered = pool.submit(answer)
            pair[0].ask({"x": bytes(size)}, timeout=None, progress=count("ask"))
            answered.result()
            pair[0].send({"x": bytes(size)}, progress=count("send"))
            pair[1].receive()

            totals = {"ask": 2 * size + 3, "receive": size, "reply": size + 3, "send": size}
            assert {name: sum(each) for name, each in steps.items()} == totals
            assert all(step > 0 for each in steps.values() for step in each)


def test_progress_under_asyncio(provider: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(call, "_PROGRESS_S", 0.0001)

    async def main() -> None:
        sent: list[int] = []
        received: list[int] = []
        async with (
            await tensorferry.listen_async(":0", replace(PATIENT, providers=[provider])) as listener,
            await tensorferry.connect_async(listener.address, PATIENT) as one,
            await listener.accept() as other,
        ):
            send = one.send({"x": bytes(40 * MIB)}, progress=sent.append)
            await asyncio.gather(send, other.receive(progress=received.append))
        assert sum(sent) == sum(received) == 40 * MIB

    asyncio.run(main())


def test_a_progress_function_that_raises_ends_its_receive_and_loses_nothing(pair: Pair) -> None:
    pair[0].send({"x": noise(MIB)})

    with pytest.raises(ZeroDivisionError):
        pair[1].receive(progress=lambda step: step / 0)

    assert numpy.array_equal(pair[1].receive(timeout=0)["x"], noise(MIB))


def test_connect_gives_up_at_its_timeout_and_hangs_up() -> None:
    with socket.create_server(("127.0.0.1", 0)) as silent:
        with pytest.raises(TimeoutError):
            tensorferry.connect(silent.getsockname(), PATIENT, timeout=SOON_S)
        with pytest.raises(TimeoutError):
            asyncio.run(tensorferry.connect_async(silent.getsockname(), PATIENT, timeout=SOON_S))
        silent.setblocking(False)
        with suppress(BlockingIOError):
            while True:
                with silent.accept()[0] as accepted, accepted.makefile("rb") as stream:
                    assert b"TFERRY".startswith(stream.read()[:6])


def test_closed_shows_the_peers_close_with_no_call(pair: Pair) -> None:
    pair[0].send({"last": b""})
    assert not pair[0].closed and not pair[1].closed

    pair[0].close()

    await_true(lambda: pair[0].closed and pair[1].closed)
    assert list(pair[1].receive()) == ["last"]


@pytest.fixture
def pool() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor()
    yield pool
    pool.shutdown(wait=False)


@pytest.mark.parametrize("timeout", [None, 1000])
def test_a_request_knows_its_time_left_and_the_end_of_its_channel(
    pair: Pair, pool: ThreadPoolExecutor, timeout: float | None
) -> None:
    pool.submit(pair[0].ask, {}, {"mine": "1"}, timeout=timeout)
    request = pair[1].receive()
    left = request.time_left

    assert not request.cancelled and "tensorferry.timeout" not in request.metadata
    assert left is None if timeout is None else left and timeout - PATIENCE_S < left <= timeout + 0.001
    pair[0].close()
    await_true(lambda: request.cancelled)
    assert request.time_left == (timeout and 0)


def test_an_ask_that_is_given_up_shows_as_cancelled_or_is_never_received(pair: Pair) -> None:
    taken = []

    def take_it_and_give_up(step: int) -> None:
        taken.append(pair[1].receive())
        assert not taken[0].cancelled
        raise KeyError

    with pytest.raises(KeyError):
        pair[0].ask({"x": b"1"}, timeout=None, progress=take_it_and_give_up)
    await_true(lambda: taken[0].cancelled)

    for size in SIZES[:-1]:
        with pytest.raises(TimeoutError):
            pair[0].ask({"x": bytes(size)}, timeout=SOON_S / 5)
    pair[0].send({"plain": b""})
    assert list(pair[1].receive()) == ["plain"]


def test_a_failure_brings_its_code_and_its_trace_as_plain_text(pair: Pair, pool: ThreadPoolExecutor) -> None:
    codes: list[Any] = ["overloaded", "deadline", "invalid", "unavailable", "internal"]
    for code in codes:
        ask = pool.submit(pair[0].ask, {}, timeout=None)
        request = pair[1].receive()
        with pytest.raises(ValueError, match="code must be one of"):
            pair[1].fail(request, "no", code=code.upper())
        pair[1].fail(request, "no\x1b[2J", code=code, trace="first\nsecond\x1b[2J")

        error = ask.exception()
        assert isinstance(error, RequestError) and error.code == code
        assert error.trace and error.trace.startswith("first\nsecond") and "\x1b" not in f"{error}{error.trace}"


@pytest.mark.parametrize("budget", [0, 256 * MIB])
def test_checksums_cover_messages_of_every_size(open_pair: Open, pool: ThreadPoolExecutor, budget: int) -> None:
    pytest.importorskip("crc32c")
    pair = open_pair(checksums=True, budget=budget)
    for (one, other), size in [(each, size) for each in (pair, pair[::-1]) for size in (*SIZES[:-1], 9 * MIB)]:
        tensors = {"x": noise(size), "y": noise(size // 3, 1)}
        sent = pool.submit(one.send, tensors)

        assert all(map(numpy.array_equal, other.receive().values(), tensors.values())) and sent.result() is None
    assert all(each.provider == "tcp" or "checksums" in each.provider_reason for each in pair)


@pytest.mark.parametrize("size", [100, 100_000, 5 * MIB], ids=["inline", "pushed", "granted"])
def test_a_changed_byte_is_never_delivered(pool: ThreadPoolExecutor, size: int) -> None:
    pytest.importorskip("crc32c")
    settings = replace(PATIENT, providers=["tcp"], checksums=True)

    def relay(source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(MIB):
                target.sendall(data.replace(b"~" * 10, b"~~~~~!~~~~", 1))
            target.shutdown(socket.SHUT_WR)

    with tensorferry.listen(":0", settings) as listener, socket.create_server(("127.0.0.1", 0)) as middle:
        dialled = pool.submit(tensorferry.connect, middle.getsockname(), PATIENT)
        host, port = listener.address.split(":")
        with middle.accept()[0] as near, socket.create_connection((host, int(port))) as far:
            relays = [pool.submit(relay, near, far), pool.submit(relay, far, near)]
            receiver = listener.accept()

            with pytest.raises(SendError):
                dialled.result().send({"x": b"~" * size})
            with pytest.raises(ChannelError) as failure:
                receiver.receive()
            assert not any(each.result() for each in relays)

    assert failure.value.kind == "CORRUPTED"


def test_without_the_package_checksums_are_refused_with_the_remedy(start: Start) -> None:
    pytest.importorskip("crc32c")
    program = """
import sys
sys.modules["crc32c"] = None
import tensorferry
for checksums in (False, True):
    try:
        tensorferry.connect(sys.argv[1], tensorferry.Settings(checksums=checksums))
    except Exception as error:
        print(getattr(error, "kind", type(error).__name__), error)
"""
    with tensorferry.listen(":0", replace(PATIENT, checksums=True)) as listener:
        process = start("-c", program, listener.address)
        refusal, own = read_line(process), read_line(process)

    assert refusal.startswith("INCOMPATIBLE") and "checksums" in refusal
    assert "crc32c" in refusal and "crc32c" in own


def test_messages_that_are_laid_out_alike_are_not_taken_for_each_other(pair: Pair, pool: ThreadPoolExecutor) -> None:
    def echo() -> None:
        for message in pair[1]:
            if message.is_request:
                pair[1].reply(message, message, message.metadata)
            else:
                pair[1].send(message, message.metadata, confirm=False)

    pool.submit(echo)
    draw = random.Random(16)
    for seed in range(200):
        size, name, dtype = draw.choice([8, 8, 20_000, 40_000]), draw.choice("xy"), draw.choice(["u1", "i1"])
        shape, key, asks = draw.choice([(2, -1), (-1, 2)]), draw.choice(["", "a", "b"]), draw.random() < 0.5
        for repeat in range(5):
            x = noise(size, 5 * seed + repeat).view(dtype).reshape(shape)
            metadata = {key: draw.choice(["ab", "cd", "é"])} if key else {}
            if asks:
                back = pair[0].ask({name: x}, metadata, timeout=PATIENCE_S)
            else:
                pair[0].send({name: x}, metadata, confirm=False)
                back = pair[0].receive(timeout=PATIENCE_S)

            assert list(back) == [name] and back[name].dtype == x.dtype and numpy.array_equal(back[name], x)
            assert {each: text for each, text in back.metadata.items() if "." not in each} == metadata
