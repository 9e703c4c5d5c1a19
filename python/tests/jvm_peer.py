"""Python's half of each scenario in PythonInteropTest, which Maven runs.

Usage: jvm_peer.py SCENARIO (listen | HOST:PORT) [SETTING=VALUE...]. It prints nothing but its address if all is well.
"""

import ctypes
import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

import numpy
from remote import place_of, shared_files
from support import PATIENT, SOON_S, held_as

import tensorferry
from tensorferry import Channel, RequestError, SendError

_E = TypeVar("_E", bound=Exception)

# Written out, so that a slip in the package's own table shows.
NUMPY_DTYPES = {
    **{"BOOL": "?", "U8": "u1", "I8": "i1", "U16": "<u2", "I16": "<i2", "U32": "<u4", "I32": "<i4", "U64": "<u8"},
    **{"I64": "<i8", "F16": "<f2", "F32": "<f4", "F64": "<f8", "C64": "<c8", "C128": "<c16"},
}
OTHER_BITS = {
    **{"BF16": 16, "F8_E5M2": 8, "F8_E4M3": 8, "F8_E8M0": 8, "F8_E4M3FNUZ": 8, "F8_E5M2FNUZ": 8},
    **{"F6_E2M3": 6, "F6_E3M2": 6, "F4": 4},
}
MIB = 1 << 20


def raised(error: type[_E], call: Callable[[], object]) -> _E:
    try:
        call()
    except error as caught:
        return caught
    raise AssertionError(f"no {error.__name__}")


def pattern(name: str, rows: int) -> Any:
    bits = OTHER_BITS.get(name) or 8 * numpy.dtype(NUMPY_DTYPES[name]).itemsize
    data = (numpy.arange(rows * 4 * bits // 8) % (2 if name == "BOOL" else 251)).astype("u1")
    if bits < 8:
        return data.view(tensorferry.dtype(f"{name}[{rows}, 4]"))
    return data.view(NUMPY_DTYPES.get(name) or held_as(name)).reshape(rows, 4)


def dtypes(channel: Channel) -> None:
    """Checks each message against an array of its own, and sends both back."""
    seen = set()
    for _ in range(3 * (len(NUMPY_DTYPES) + len(OTHER_BITS))):
        message = channel.receive()
        theirs, ours = message["x"], pattern(message.metadata["dtype"], int(message.metadata["rows"]))
        assert (theirs.dtype, theirs.shape, theirs.tobytes()) == (ours.dtype, ours.shape, ours.tobytes()), message
        channel.send({"x": ours}, message.metadata)
        channel.send(message, message.metadata, confirm=False)
        seen.add(message.metadata["dtype"])
    assert seen == {*NUMPY_DTYPES, *OTHER_BITS}


def layouts(channel: Channel) -> None:
    grid = numpy.array([[1, 2, 3], [4, 5, 6]], "f4")
    channel.send(
        {
            "transposed": grid.T.copy().T,
            "big-endian": grid.astype(">f4"),
            "strided": grid.repeat(2, axis=1)[:, ::2],
            "0-d": numpy.array(0x3F80, "<u2").view(held_as("BF16")),
        }
    )


def nested(channel: Channel) -> None:
    weight = numpy.ones(MIB, "f4")
    optimizer = {"state": {0: {"exp_avg": numpy.arange(3)}}, "param_groups": [{"betas": (0.9, 0.99), "fused": None}]}
    channel.send({"model": {"embed": weight, "head": weight}, "optimizer": optimizer})
    state = channel.receive().to_numpy()
    assert state["model"]["embed"] is state["model"]["head"] and state["model"]["head"][:2].tolist() == [5, 1]
    assert repr(state["optimizer"]) == repr(optimizer)


def echo(channel: Channel) -> None:
    for _ in range(3):
        message = channel.receive()
        channel.send(message, message.metadata)


def echo_for_ever(channel: Channel) -> None:
    for message in channel:
        channel.send(message, confirm=False)


def holds_the_gil(channel: Channel) -> None:
    """While large messages are on their way in both directions."""
    channel.receive()
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(channel.send, {"x": bytes(64 * MIB)})
        channel.receive()
        ctypes.PyDLL(None).sleep(4)
        assert [channel.receive()["x"].size for _ in range(6)] == [16 * MIB] * 6
        sent.result()


def takes(channel: Channel) -> None:
    """What a JVM gives, seals and lends. It keeps the first of each while more come."""
    given, sealed, lent = (channel.receive()["x"] for _ in range(3))
    into = {"x": numpy.empty(20 * MIB, "u1")}
    channel.receive(into=into)
    for _ in range(20):
        assert (channel.receive()["x"] == 9).all()
        channel.send({})

    assert [(each.min(), each.max()) for each in (given, sealed, lent, into["x"])] == [(1, 1), (2, 2), (3, 3), (4, 4)]
    assert place_of(given) and place_of(sealed) and not place_of(lent)
    assert given.flags.writeable and lent.flags.writeable and not sealed.flags.writeable
    given += 4
    channel.send({"given": given, "sealed": sealed}, give=True)
    back = channel.receive()
    assert [*map(place_of, back.values())] == [place_of(given), place_of(sealed)]


def gives(channel: Channel) -> None:
    """The JVM sends each of the first three back, and keeps the next three while more come and this process dies."""

    def each_kind() -> list[Any]:
        given = tensorferry.empty(MIB, "u1")
        given[:] = 1
        return [given, tensorferry.seal({"x": numpy.full(MIB, 2, "u1")})["x"], numpy.full(MIB, 3, "u1")]

    for x in each_kind():
        channel.send({"x": x}, give=True)
        own_files = shared_files()
        back = channel.receive()["x"]
        place = place_of(back)
        assert numpy.array_equal(back, x)
        assert place and place[0] in own_files and place_of(x) in (place, None), channel.provider_reason
    for x in each_kind():
        channel.send({"x": x}, give=True)
    del x, back
    for _ in range(20):
        channel.ask({"x": numpy.full(MIB, 9, "u1")}, timeout=None)
    channel.send({})
    os.kill(os.getpid(), signal.SIGKILL)


def requests(channel: Channel) -> None:
    request = channel.receive()
    assert request.time_left and not request.cancelled
    channel.reply(request, {"x": request["x"] * 2})
    channel.fail(channel.receive(), "Python says no", code="invalid")

    def ask(value: int) -> object:
        try:
            return channel.ask({"x": numpy.array([value], "f4")}, timeout=None)["x"][0] / value
        except RequestError as error:
            return f"{error.code}: {error}"

    with ThreadPoolExecutor() as pool:
        assert set(pool.map(ask, (3, 4))) == {2, "overloaded: the peer failed the request: Java says no"}


def back_pressure(channel: Channel) -> None:
    large = {"x": bytes(MIB)}
    for number in "01":
        channel.send(large, {"n": number})
    raised(TimeoutError, lambda: channel.send(large, {"n": "2"}, timeout=4 * SOON_S))
    channel.send({}, {"n": "stalled"})

    channel.ask({}, timeout=None)
    assert [channel.receive()["x"].size for _ in range(3)] == [MIB] * 3


def declines(channel: Channel) -> None:
    for error in (
        raised(SendError, lambda: channel.send({"x": b"a"}, confirm=False)),
        raised(SendError, lambda: channel.send({"x": bytes(MIB)})),
    ):
        assert error.outcome == "DECLINED" and "not today" in str(error)
    assert channel.receive()["x"].size == 100


def crash(channel: Channel) -> None:
    for size in (MIB, 1):
        channel.send({"x": bytes(size)}, confirm=False)
    sys.exit(1)


def main(scenario: str, address: str, *assignments: str) -> None:
    given: dict[str, Any] = dict(each.split("=", 1) for each in assignments)
    given = {key: int(value) if value.isdigit() else value for key, value in given.items()}
    settings = replace(PATIENT, **given | ({"providers": [given["providers"]]} if "providers" in given else {}))
    if address == "listen":
        with tensorferry.listen(":0", settings) as listener:
            print(listener.address)
            channel = listener.accept()
    else:
        try:
            channel = tensorferry.connect(address, settings)
        except tensorferry.ChannelError as error:
            sys.exit(f"{error.kind}: {error}")
    with channel:
        globals()[scenario](channel)
        if address == "listen":  # The dialler closes.
            assert list(channel) == []


if __name__ == "__main__":
    main(*sys.argv[1:])
