"""A peer that the test steps by hand: one that is slow, stops half-way or breaks the rules."""

import socket
import struct
import tracemalloc
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

import numpy
import pytest
from raw_peer import (
    ANNOUNCE,
    CANCEL,
    CHUNK_BYTES,
    CONFIRM_ALL,
    DECLINED,
    DESCRIPTOR,
    INLINE,
    PUSH,
    READY,
    RawPeer,
    announce,
    describe,
    grant,
    record,
)
from support import PATIENT, SOON_S, noise

import tensorferry
from tensorferry import Channel, ChannelError, SendError
from tensorferry._session import acceptor, outbound
from tensorferry._wire import bootstrap

Meet = Callable[..., tuple[RawPeer, Channel]]


@pytest.fixture
def meet() -> Iterator[Meet]:
    accepted: list[Channel] = []  # A channel that is dropped would close.
    with ExitStack() as stack:

        def meet_(settings: tensorferry.Settings = PATIENT, **terms: Any) -> tuple[RawPeer, Channel]:
            with tensorferry.listen(":0", settings) as listener:
                peer = stack.enter_context(closing(RawPeer(listener.address)))
                peer.shake_hands(**terms)
                accepted.append(listener.accept())
                return peer, accepted[-1]

        yield meet_


@pytest.mark.parametrize(
    ("records", "complaint"),
    [
        (record(INLINE), "no descriptor"),
        (describe(2) + record(INLINE, b"a"), "does not fit"),
        (announce(0), "does not fit"),
        (describe(1) + record(DESCRIPTOR, b"part") + record(INLINE, b"a"), "no descriptor"),
        (describe(1, dtype=99), "dtype 99"),
        (describe(1, dtype=23), "whole number"),
        (describe(1, name=b"\xff"), "UTF-8"),
        (describe(1, count=2), "one name"),
        (describe(*[1] * 65), "rank"),
        (describe(1 << 40, 1 << 40), "payloadBytes"),
        (describe(0, 1 << 63), "dimension"),
        (record(DESCRIPTOR, b"\xff\xff\xff\xff", 1), "4294967295 tensors"),
        (record(DESCRIPTOR, b"\1\0\0\0", 1), "cut short"),
        (describe(9) + record(ANNOUNCE, bytes(4)), "chunks of 0"),
        (describe(CHUNK_BYTES + 1) + record(PUSH), "pushed"),
        (record(READY, b"a"), "cut short"),
        (grant(0, 0, 1, 0), "no announced message"),
        (record(DECLINED, bytes(8)), "no open message"),
        (record(CANCEL, bytes(8)), "never sent"),
        (struct.pack("<BBxxI", INLINE, 0, 9), "past its frame"),
        (bytes(8200), "8192 or fewer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_ends_the_channel(meet: Meet, records: bytes, complaint: str) -> None:
    peer, channel = meet()
    peer.frame(records)

    with pytest.raises(ChannelError, match=complaint) as failure:
        channel.receive()

    assert failure.value.kind == "PROTOCOL_ERROR"
    assert complaint in peer.expect("abort")["reason"]


@pytest.mark.parametrize(
    ("act", "complaint"),
    [
        (lambda peer: peer.frame(settled=1), "settled"),
        (lambda peer: peer.write(2, peer.pairs[0], struct.pack("<IIQ", 5, 0, 0)), "frame 5"),
        (lambda peer: peer.write(2, peer.pairs[0], struct.pack("<IIQ", 0, 5, 0)), "never sent"),
        (lambda peer: peer.write(2, peer.pairs[0], b"a"), "shorter"),
        (lambda peer: peer.chunk(0, b"a"), "grant"),
        (lambda peer: peer.write(3, 0, b""), "type 3"),
        (lambda peer: peer.socket.sendall(struct.pack("<4I", 1, 0, 1 << 30, 0)), "1073741824 bytes"),
        (lambda peer: peer.say("hello"), "out of turn"),
    ],
)
def test_a_bad_frame_ends_the_channel(meet: Meet, act: Callable[[RawPeer], None], complaint: str) -> None:
    peer, channel = meet()
    act(peer)

    with pytest.raises(ChannelError, match=complaint):
        channel.receive()


@pytest.mark.parametrize(
    ("records", "settled", "complaint"),
    [
        (grant(0, 9000, 2000, 0), 0, "outside"),
        (grant(0, 0, 4096, 0), 0, "too long"),
        (grant(0, 0, 1, 1), 0, "out of order"),
        (b"".join(grant(0, number, 1, number) for number in range(5)), 0, "too many"),
        (b"", 1, "not sent whole"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_answer_fails_the_send(meet: Meet, records: bytes, settled: int, complaint: str) -> None:
    peer, channel = meet()
    with ThreadPoolExecutor() as pool:
        send = pool.submit(channel.send, {"x": bytes(10_000)})
        peer.await_record(ANNOUNCE)
        peer.frame(records, settled)

        with pytest.raises(SendError, match=complaint):
            send.result()


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\x01",
        b"\xa0\x00",
        b"\xa1\x61a" + b"\x81" * 16 + b"\0",
        b"\xa1\x61a\x9f" + bytes(70_000) + b"\xff",
        b"\xa1\x61a\x9b" + b"\x7f" * 8,
        b"\xa1\x61a\x5b" + b"\x7f" * 8,
        b"\xa1\x61a\xd8\x23\x61(",
        b"\xa1\x61\xff\0",
        b"\xa1\x61a\xff",
        b"\x7f" * 5000,
    ],
    ids=range(11),
)
def test_bad_cbor_is_a_protocol_error(data: bytes) -> None:
    with pytest.raises(ChannelError, match="bootstrap message"):
        bootstrap.decode(data)


def test_what_later_releases_may_add_is_skipped(meet: Meet) -> None:
    peer, channel = meet()
    peer.write(2, 999, bytes(100_000))
    peer.frame(record(200, b"new") + describe(1) + record(INLINE, b"a", 0xFE))

    assert channel.receive()["x"].tolist() == [97]


def test_a_flood_past_the_window_ends_the_channel(meet: Meet) -> None:
    peer, _ = meet(replace(PATIENT, budget=0), frames=64)
    peer.frame(describe(0))
    for _ in range(9):
        peer.frame(record(INLINE) * 1000)

    assert "past the window" in peer.expect("abort")["reason"]


def test_a_flood_past_the_credits_ends_the_channel(meet: Meet) -> None:
    peer, _ = meet(frames=4)
    for _ in range(100):  # It never reads, so it never returns a credit either.
        peer.frame()

    assert "without a credit" in peer.expect("abort")["reason"]


def test_a_message_too_large_for_the_machine_is_declined(meet: Meet) -> None:
    peer, channel = meet(replace(PATIENT, max_message_size=1 << 50))
    peer.frame(announce(1 << 50) + describe(1) + record(INLINE, b"a"))

    assert b"out of memory" in peer.await_record(DECLINED)
    assert channel.receive()["x"].tolist() == [97]


def test_half_a_message_is_never_delivered(meet: Meet) -> None:
    peer, channel = meet()
    peer.frame(announce(2 * CHUNK_BYTES))
    peer.await_record(READY)
    peer.chunk(0, bytes(CHUNK_BYTES))
    peer.close()

    with pytest.raises(ChannelError) as failure:
        channel.receive()
    assert failure.value.kind == "PEER_LOST"


def test_bytes_go_straight_to_a_given_array_and_stop_when_its_receive_ends(meet: Meet) -> None:
    peer, channel = meet(replace(PATIENT, budget=0))
    source, target = noise(6 * CHUNK_BYTES), numpy.zeros(6 * CHUNK_BYTES, "u1")
    parts = [each.tobytes() for each in source.reshape(6, -1)]
    receive = channel._receive({"x": target})
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(receive.wait, None)
        peer.frame(announce(source.size))
        peer.await_record(READY)
        for number in (0, 1):
            peer.chunk(number, parts[number])
        peer.await_record(READY)
        assert target[: 2 * CHUNK_BYTES].tobytes() == parts[0] + parts[1]
        channel._session.reactor.run(receive._expire)  # Its timeout, at this very moment.
        assert isinstance(waiting.exception(), TimeoutError)
    target[:] = 0
    for number in range(2, 6):
        peer.chunk(number, parts[number])

    assert numpy.array_equal(channel.receive()["x"], source)
    assert not target.any()


def test_a_small_message_behind_a_reply_survives_the_end_of_its_receive(meet: Meet) -> None:
    peer, channel = meet(replace(PATIENT, budget=0))
    source, target = noise(100), numpy.zeros(100, "u1")
    receive = channel._receive({"x": target})
    channel._session.reactor.run(receive._begin)
    reply = describe(CHUNK_BYTES, key=b"tensorferry.reply") + record(ANNOUNCE, struct.pack("<I", CHUNK_BYTES))
    peer.frame(reply + describe(source.size) + record(INLINE, source.tobytes()))
    peer.await_record(READY)
    channel._session.reactor.run(receive._expire)
    peer.chunk(0, bytes(CHUNK_BYTES))

    assert numpy.array_equal(channel.receive()["x"], source)


def test_a_send_that_times_out_in_mid_chunk_sends_no_later_bytes(meet: Meet) -> None:
    chunk_bytes = 4 << 20
    peer, channel = meet(chunks=8, chunk_bytes=chunk_bytes)
    source = numpy.ones(8 * chunk_bytes, "u1")
    send = channel._send({"x": source}, None, True)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(send.wait, None)
        peer.await_record(ANNOUNCE)
        peer.frame(b"".join(grant(0, number * chunk_bytes, chunk_bytes, number) for number in range(8)))
        peer.socket.recv(1, socket.MSG_PEEK)
        channel._session.reactor.run(send._expire)
        assert isinstance(waiting.exception(), TimeoutError)
    source[:] = 2

    chunks = [peer.next_chunk() for _ in range(8)]

    assert set(chunks) == {b"\1" * chunk_bytes, b""}


def test_reused_memory_shows_nothing_of_an_earlier_message(meet: Meet) -> None:
    half = 1 << 20
    peer, channel = meet(chunk_bytes=half)
    offer = describe(2 * half) + record(ANNOUNCE, struct.pack("<I", half))
    for number, chunks in enumerate([(b"\1" * half, b"\1" * half), (b"\2" * half, b""), (bytes(half), bytes(half))]):
        peer.frame(offer)
        peer.await_record(READY)
        for index, chunk in enumerate(chunks):
            peer.chunk(2 * number + index, chunk)
        if number == 0:
            address = channel.receive()["x"].ctypes.data

    reused = channel.receive()["x"]

    assert reused.ctypes.data == address and not reused.any()


@contextmanager
def memory_taken() -> Iterator[Callable[[], int]]:
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_a_reply_that_nobody_asked_for_takes_no_memory(meet: Meet) -> None:
    peer, _ = meet(replace(PATIENT, budget=0))
    with memory_taken() as taken:
        peer.frame(describe(1 << 28, key=b"tensorferry.reply") + record(ANNOUNCE, struct.pack("<I", CHUNK_BYTES)))
        peer.await_record(READY)

        assert taken() < 1 << 20


def test_descriptors_that_wait_take_no_more_than_their_bytes(meet: Meet) -> None:
    peer, channel = meet(replace(PATIENT, budget=0), frames=64)
    messages = 40
    with memory_taken() as taken:
        for number in range(messages):
            tensors = b"".join(struct.pack("<H5sBBQ", 5, b"%05d" % (number + each), 2, 1, 0) for each in range(450))
            descriptor = struct.pack("<I", 450) + tensors + bytes(4)
            peer.frame(record(DESCRIPTOR, descriptor, 1) + record(INLINE))
        peer.frame(record(CANCEL, struct.pack("<Q", messages - 1)))
        peer.await_record(DECLINED)

        assert taken() < 2 * messages * len(descriptor)
    assert [next(iter(channel.receive())) for _ in range(3)] == ["00000", "00001", "00002"]


def test_a_huge_window_does_not_make_a_sender_keep_more(meet: Meet, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(outbound, "MAX_UNSETTLED_COST", 10_000)
    peer, channel = meet(windowBytes=(1 << 31) - 1, frames=64)
    for number in range(3):
        channel.send({}, {str(number): "v" * 4000}, confirm=False)

    with pytest.raises(TimeoutError):
        channel.send({}, confirm=False, timeout=SOON_S)
    for _ in range(3):
        peer.await_record(INLINE)
    assert peer.last_flag, "it must ask for the count that it waits for"
    peer.frame(settled=3)
    channel.send({}, confirm=False)


def test_a_block_that_fails_aborts_only_after_its_sends(meet: Meet) -> None:
    peer, channel = meet()

    def crash() -> None:
        with channel:
            channel.send({}, confirm=False)
            raise KeyError

    with ThreadPoolExecutor() as pool:
        crashed = pool.submit(crash)
        peer.await_record(CONFIRM_ALL)
        peer.frame(settled=1)
        abort = peer.expect("abort")

    assert (abort["code"], abort["reason"]) == ("failed", "the Python program failed with KeyError")
    assert isinstance(crashed.exception(), KeyError)


def test_a_silent_peer_is_given_up() -> None:
    with (
        tensorferry.listen(":0", replace(PATIENT, peer_timeout=SOON_S)) as listener,
        closing(RawPeer(listener.address)) as peer,
    ):
        peer.shake_hands()

        assert "silent" in peer.expect("abort")["reason"]


def test_heartbeats_go_on_while_the_main_thread_computes(meet: Meet) -> None:
    peer, channel = meet(heartbeatMs=10)
    with ThreadPoolExecutor() as pool:
        heard = pool.submit(lambda: [peer.expect("heartbeat") for _ in range(10)])
        while not heard.done():
            sum(range(1000))

    assert len(heard.result()) == 10


def test_strangers_cannot_keep_a_client_out(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(acceptor, "MAX_PENDING", 4)
    with tensorferry.listen(":0", PATIENT) as listener, ExitStack() as stack:
        silent, http, future = (stack.enter_context(closing(RawPeer(listener.address))) for _ in range(3))
        http.socket.sendall(b"GET / HTTP/1.1\r\n\r\n")
        future.socket.sendall(b"TFERRY\2\0")
        assert http.rest() == b""
        assert future.rest().startswith(b"TFERRY\1\0")
        for _ in range(8):
            stack.enter_context(closing(RawPeer(listener.address)))

        with tensorferry.connect(listener.address, replace(PATIENT, name="client")):
            assert listener.accept().peer.name == "client"
        assert silent.rest() == b""


def test_a_stranger_cannot_keep_the_background_thread_busy() -> None:
    with tensorferry.listen(":0", replace(PATIENT, secret="s")) as listener, closing(RawPeer(listener.address)) as peer:
        peer.greet()
        for _ in range(5):
            peer.say("aTypeAddedLater", items=[0] * 20_000)
        peer.say("hello")

        assert "without authenticating" in peer.expect("abort")["reason"]


def test_a_diallers_prompt_is_skipped_before_it_has_authenticated() -> None:
    with tensorferry.listen(":0", replace(PATIENT, secret="s")) as listener, closing(RawPeer(listener.address)) as peer:
        peer.greet()
        peer.write(2, 0, b"\r\n" * (32 << 10))
        peer.say("challenge", nonce=bytes(32))

        assert len(peer.expect("challenge")["nonce"]) == 32


def test_channels_that_nobody_accepts_are_bounded(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(acceptor, "MAX_UNACCEPTED", 1)
    with tensorferry.listen(":0", PATIENT) as listener, tensorferry.connect(listener.address, PATIENT):
        with pytest.raises(ChannelError) as failure:
            tensorferry.connect(listener.address, PATIENT)

        assert failure.value.kind == "REJECTED"
