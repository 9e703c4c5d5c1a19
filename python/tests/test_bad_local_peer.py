"""A peer on this host that the test steps by hand, and that gets the token, places, returns or pushes wrong."""

import ctypes
import fcntl
import os
import random
import socket
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy
import pytest
from raw_peer import (
    ANNOUNCE,
    CANCEL,
    CANCEL_REQUEST,
    CANNOT_MAP,
    CELL,
    DECLINED,
    DESCRIPTOR,
    GOODBYE,
    INLINE,
    PLACES,
    PUSH,
    READY,
    RETURN,
    LocalPeer,
    announce,
    describe,
    grant,
    record,
)
from remote import place_of
from support import PATIENCE_S, PATIENT, noise

import tensorferry
from tensorferry import Channel, ChannelError
from tensorferry._session import inbound

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="shm needs Linux")

LENT, GIVEN, SEALED = range(3)
SIZE, FILE_ID = 1 << 16, 0xABC
BYTES = noise(2 * SIZE).tobytes()
Meet = Callable[..., tuple[LocalPeer, Channel]]
Make = Callable[..., int]


@pytest.fixture
def meet() -> Iterator[Meet]:
    accepted: list[Channel] = []  # A channel that is dropped would close.
    with ExitStack() as stack:

        def meet_(**settings: int) -> tuple[LocalPeer, Channel]:
            with tensorferry.listen(":0", replace(PATIENT, **settings)) as listener:
                peer = stack.enter_context(closing(LocalPeer(listener.address)))
                peer.link()
                accepted.append(listener.accept())
                return peer, accepted[-1]

        yield meet_


@pytest.fixture
def make_file() -> Iterator[Make]:
    with ExitStack() as stack:

        def make(file_id: int = FILE_ID, seals: int = 6, data: bytes = BYTES) -> int:
            descriptor: int = ctypes.CDLL(None).memfd_create(b"tensorferry-pool-%016x" % file_id, 3)
            stack.callback(os.close, descriptor)
            os.write(descriptor, data)
            fcntl.fcntl(descriptor, 1033, seals)  # F_ADD_SEALS: 2 is against shrinking, 4 growing and 8 writing.
            return descriptor

        yield make


def place(descriptor: int, offset: int = 0, length: int = SIZE, kind: int = GIVEN, hops: int = 0) -> bytes:
    return struct.pack("<QQQIHH", FILE_ID, offset, length, descriptor, kind, hops)


def placed(places: bytes, descriptor: bytes = describe(SIZE)) -> bytes:
    return descriptor + record(PLACES, places, 1) + record(ANNOUNCE, struct.pack("<I", SIZE), 1)


def returned(message: int, how: int) -> bytes:
    return struct.pack("<QB", message, how)


def records_until(peer: LocalPeer, settled: int) -> list[tuple[int, bytes]]:
    records = []
    while peer.settled < settled:
        records += peer.next_frame()
    return records


def test_only_the_token_opens_the_unix_socket() -> None:
    with tensorferry.listen(":0", PATIENT) as listener, closing(LocalPeer(listener.address)) as peer:
        token = peer.address["token"]
        silent = [peer.call(b"TFERRY")]
        for said in (b"TFERRY\1\1" + bytes(16), b"TFERRY\1\0" + token, b"TFERRY\2\1" + token, token + token):
            with suppress(ConnectionResetError):
                assert peer.call(said).recv(1) == b""

        peer.link()

        channel = listener.accept()
        peer.frame(describe(1) + record(INLINE, b"a"))
        assert channel.receive()["x"].tobytes() == b"a" and silent[0].recv(1) == b""
        with pytest.raises(ConnectionRefusedError):
            peer.call(b"TFERRY\1\1" + token)


def test_a_peer_that_never_calls_on_the_unix_socket_gets_no_channel() -> None:
    with tensorferry.listen(":0", PATIENT) as listener, closing(LocalPeer(listener.address)) as peer:
        peer.say("connected", pairs=[CELL])
        peer.get_ready()

        assert "never called" in peer.expect("abort")["reason"]


BAD_RECORDS: list[tuple[Callable[[int], bytes], str]] = [
    (lambda file: placed(place(file)[:-1]), "cut short"),
    (lambda file: placed(b""), "does not fit"),
    (lambda file: placed(place(file, length=SIZE - 1)), "add up"),
    (lambda file: placed(place(file) + place(file, length=0)), "empty"),
    (lambda file: placed(place(file, kind=3)), "unknown kind"),
    (lambda file: placed(place(file, 0, 64) + place(file, 64, SIZE - 64, LENT)), "lent beside"),
    (lambda file: placed(place(file, SIZE + 64)), "outside its file"),
    (lambda file: placed(place(file, (1 << 64) - 64, kind=LENT)), "outside its file"),
    (lambda file: placed(place(file, 8)), "not aligned"),
    (lambda file: placed(place(file, 0, 64) + place(file, 64, SIZE - 64)), "crosses"),
    (lambda file: record(RETURN, returned(0, 0)), "never sent"),
    (lambda file: record(RETURN, bytes(8)), "cut short"),
    (lambda file: record(PUSH), "no descriptor"),
    (lambda file: describe(0) + record(PUSH), "pushed"),
    (lambda file: describe((1 << 20) + 1) + record(PUSH), "pushed"),
    (lambda file: describe(1 << 20) + 3 * record(PUSH), "window"),
]


@pytest.mark.parametrize(("records", "complaint"), BAD_RECORDS)
def test_a_bad_record_ends_the_channel(
    meet: Meet, make_file: Make, records: Callable[[int], bytes], complaint: str
) -> None:
    peer, channel = meet()

    peer.frame(records(make_file()))

    with pytest.raises(ChannelError, match=complaint) as failure:
        channel.receive()
    assert failure.value.kind == "PROTOCOL_ERROR"


def test_places_without_end_end_the_channel(meet: Meet) -> None:
    peer, channel = meet()
    with suppress(OSError):
        for _ in range(65):
            peer.frame(record(PLACES, 255 * place(0)))
            if peer.frames_sent % 32 == 0:
                peer.next_frame()

    with pytest.raises(ChannelError, match="over 16384"):
        channel.receive()


@pytest.mark.parametrize(("number", "size"), [(1, 100), (0, 99)])
def test_a_pushed_chunk_must_match_its_record(meet: Meet, number: int, size: int) -> None:
    peer, channel = meet()
    peer.frame(describe(100) + record(PUSH))
    peer.chunk(number, bytes(size))

    with pytest.raises(ChannelError, match="does not match"):
        channel.receive()


def test_pushes_wait_for_room_in_order_and_an_empty_one_cancels(meet: Meet) -> None:
    peer, channel = meet(budget=1)
    for number, payload in enumerate((BYTES[:SIZE], b"", BYTES[SIZE:])):
        peer.frame(describe(SIZE) + record(PUSH))
        peer.chunk(number, payload)

    assert channel.receive()["x"].tobytes() + channel.receive()["x"].tobytes() == BYTES
    assert [(kind, body[:8]) for kind, body in records_until(peer, 3)] == [(DECLINED, struct.pack("<Q", 1))]


@pytest.mark.parametrize("flaw", ["another id", "may shrink", "read-only", "empty", "plain file", "pipe", "closed"])
def test_a_file_that_is_not_what_was_named_is_not_mapped(
    meet: Meet, make_file: Make, tmp_path: Path, flaw: str
) -> None:
    peer, channel = meet()
    with open(tmp_path / "plain", "wb+") as plain, ExitStack() as stack:
        plain.truncate(SIZE)
        pipe = os.pipe()
        for end in pipe:
            stack.callback(os.close, end)
        descriptors = {"another id": make_file(1), "may shrink": make_file(seals=4), "read-only": make_file(seals=14)}
        descriptors |= {"empty": make_file(data=b""), "plain file": plain.fileno(), "pipe": pipe[0], "closed": 1 << 31}

        peer.frame(placed(place(descriptors[flaw])))

        records: dict[int, bytes] = {}
        while not {READY, CANNOT_MAP} <= set(records):
            records.update(peer.next_frame())
    peer.chunk(0, BYTES[SIZE:])
    assert records[RETURN] == returned(0, 3)
    assert channel.receive()["x"].tobytes() == BYTES[SIZE:]


def test_each_message_that_is_not_lent_is_returned_once(meet: Meet, make_file: Make) -> None:
    peer, channel = meet(budget=1)
    file = make_file()
    no_array = b"\2\0\0\0" + struct.pack("<HsBBQHsBB3QI", 1, b"x", 2, 1, SIZE, 1, b"y", 2, 3, 0, 1 << 62, 4, 0)
    peer.frame(placed(place(file, kind=SEALED, hops=65_535)))
    peer.frame(placed(place(file, SIZE)) + record(CANCEL, struct.pack("<Q", 1)))
    peer.frame(placed(place(file, SIZE), describe(SIZE, key=b"tensorferry.reply")))
    peer.frame(placed(place(file, SIZE), record(DESCRIPTOR, no_array, 1)))
    peer.frame(placed(place(file, SIZE + 1, 7, LENT) + place(file, 1, SIZE - 7, LENT)))
    records = records_until(peer, 2)

    assert channel.receive()["x"].tobytes() == BYTES[:SIZE]
    assert channel.receive()["x"].tobytes() == BYTES[SIZE + 1 :][:7] + BYTES[1:][: SIZE - 7]
    records += records_until(peer, 5)
    while (RETURN, returned(0, 0)) not in records:
        records += peer.next_frame()
    returns = sorted(body for kind, body in records if kind == RETURN)
    assert returns == [returned(0, 0), returned(1, 2), returned(2, 0), returned(3, 2)]


def test_lent_bytes_are_not_delivered_once_their_sender_has_left(
    meet: Meet, make_file: Make, monkeypatch: pytest.MonkeyPatch
) -> None:
    peer, channel = meet()
    copy_some = inbound.Inbound.copy_some

    def leave_and_copy(self: inbound.Inbound) -> None:
        peer.socket.shutdown(socket.SHUT_RDWR)
        copy_some(self)

    monkeypatch.setattr(inbound.Inbound, "copy_some", leave_and_copy)
    peer.frame(placed(place(make_file(), kind=LENT)))

    with pytest.raises(ChannelError):
        channel.receive()


@pytest.mark.parametrize(("how", "is_reused"), [(0, True), (1, False), (200, False)])
def test_a_block_is_reused_only_if_its_return_allows_it(meet: Meet, how: int, is_reused: bool) -> None:
    peer, channel = meet()
    x = tensorferry.empty(11 * SIZE, "u1")
    was_at = place_of(x)
    channel.send({"x": x}, give=True, confirm=False)
    del x
    peer.await_record(ANNOUNCE)

    peer.frame(2 * record(RETURN, returned(0, how)) + describe(0) + record(INLINE), settled=1)

    channel.receive()
    assert (place_of(tensorferry.empty(11 * SIZE, "u1")) == was_at) == is_reused


def test_a_peer_that_cannot_map_gets_the_bytes_as_they_were_and_no_more_places(meet: Meet) -> None:
    peer, channel = meet()
    tensors = {"a": noise(3), "sealed": tensorferry.seal({"x": noise(SIZE, 1)})["x"], "b": noise(SIZE, 2)}
    payload = b"".join(each.tobytes() for each in tensors.values())
    channel.send(tensors, confirm=False)
    tensors["b"][:] = 0
    peer.await_record(ANNOUNCE)

    peer.frame(record(CANNOT_MAP, b"no\x1b[2J") + record(RETURN, returned(0, 3)) + grant(0, 0, len(payload), 0))

    assert peer.next_chunk() == payload
    peer.frame(describe(0) + record(INLINE), settled=1)
    channel.receive()
    channel.send(tensors, confirm=False)
    assert peer.await_record(PUSH) == b"" and peer.next_chunk()[:-SIZE] == payload[:-SIZE]
    assert "since no" in channel.provider_reason and "\x1b" not in channel.provider_reason


def test_random_records_end_in_messages_or_a_protocol_error(make_file: Make, caplog: pytest.LogCaptureFixture) -> None:
    draw, file, kinds = random.Random(16), make_file(), set()

    def number(usual: int) -> int:
        return usual if draw.random() < 0.95 else draw.choice([0, 1, 63, usual + 1, SIZE, 1 << 40, (1 << 64) - 1])

    def act(peer: LocalPeer, message: int) -> None:
        size, kind = draw.choice([64, 4096, SIZE]), draw.randrange(3)
        descriptor = describe(number(size), key=draw.choice([b"", b"", b"tensorferry.reply", b"tensorferry.request"]))
        places = place(file, number(64), number(size), kind, number(0) & 0xFFFF)
        records = bytearray(draw.choice([placed(places, descriptor)] * 3 + [descriptor + record(PUSH), announce(size)]))
        is_pushed = records.endswith(record(PUSH))
        records += draw.choice(
            [b"", b"", record(CANCEL, struct.pack("<Q", number(message))), record(CANCEL_REQUEST, draw.randbytes(1))]
            + [record(RETURN, returned(number(0), draw.randrange(5))), record(CANNOT_MAP, draw.randbytes(3))]
        )
        if draw.random() < 0.1:  # But for the place, whose descriptor must stay the test's own.
            index = draw.randrange(len(records))
            records[index] ^= 0 if 0 <= index - records.find(places) < len(places) else 1 << draw.randrange(8)
        peer.frame(bytes(records))
        if is_pushed:
            peer.chunk(number(message) & 0xFFFF_FFFF, bytes(draw.choice([size, size, 0])))

    with tensorferry.listen(":0", replace(PATIENT, budget=2 * SIZE)) as listener:
        for _ in range(150):
            with closing(LocalPeer(listener.address)) as peer:
                peer.link()
                channel = listener.accept()
                channel.send({"x": numpy.zeros(SIZE, "u1")}, confirm=False)
                with suppress(OSError):
                    for message in range(6):
                        act(peer, message)
                    peer.frame(record(GOODBYE))
                try:
                    while True:
                        channel.receive(timeout=PATIENCE_S)
                except (EOFError, ChannelError) as error:
                    kinds.add(getattr(error, "kind", "CLOSED"))
                with suppress(tensorferry.SendError):
                    channel.close()

    assert kinds == {"CLOSED", "PROTOCOL_ERROR"} and "unexpectedly" not in caplog.text
