"""What may be sent, and how it arrives."""

import array
import contextlib
import ctypes
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy
import pytest
from support import Open, Pair, held_as, noise, through

import tensorferry
from tensorferry._arrays import dlpack
from tensorferry._arrays.dtypes import Array

GRID = numpy.arange(24, dtype=numpy.float32).reshape(4, 6)


class OnlyDLPack:
    def __init__(self, source: Any, code: int | None = None, device: int = 1) -> None:
        self.source, self.code, self.device = source, code, device

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device, 0

    def __dlpack__(self) -> object:
        capsule = self.source.__dlpack__()
        if self.code is not None:  # What an exporter of that dtype would write.
            dlpack._open(capsule)[0].code = self.code
        return capsule


@pytest.mark.parametrize(
    "value",
    [
        GRID.T,
        GRID[::-1, ::2],
        GRID.astype(">f4"),
        GRID.astype(">c16").T,
        numpy.asfortranarray(GRID),
        numpy.broadcast_to(numpy.float16(1.5), (3, 2)),
        numpy.frombuffer(b"\0" + GRID.tobytes(), numpy.float32, offset=1),
        numpy.array(7, ">i8"),
        numpy.float32(2.5),
        numpy.array(5, numpy.longlong),
        numpy.empty((0, 3), numpy.int16),
        GRID > 9,
        numpy.arange(1 << 20, dtype=">u4").reshape(1024, -1).T,
    ],
)
def test_any_layout_arrives_with_its_values(pair: Pair, value: Array) -> None:
    arrived = through(pair, value)

    assert (arrived.shape, arrived.dtype) == (value.shape, value.dtype.newbyteorder("<"))
    assert numpy.array_equal(arrived, value)
    assert arrived.flags.c_contiguous and arrived.flags.writeable and arrived.flags.aligned


@pytest.mark.parametrize(
    ("value", "dtype", "values"),
    [
        (b"ab", "uint8", [97, 98]),
        (bytearray(), "uint8", []),
        (memoryview(b"abcd")[::2], "uint8", [97, 99]),
        (array.array("d", [1.5, 2]), "float64", [1.5, 2]),
        ((ctypes.c_int16.__ctype_be__ * 2)(1, 2), "int16", [1, 2]),  # type: ignore[attr-defined]
        (OnlyDLPack(GRID[1:3, ::-3]), "float32", [[11, 8], [17, 14]]),
        (OnlyDLPack(numpy.array(3)), "int64", 3),
        (OnlyDLPack(numpy.empty(0, "c8")), "complex64", []),
        (OnlyDLPack(numpy.array([1, 0], "u1"), code=6), "bool", [True, False]),
    ],
)
def test_buffers_and_dlpack_are_taken(pair: Pair, value: object, dtype: str, values: object) -> None:
    arrived = through(pair, value)

    assert (arrived.dtype.name, arrived.tolist()) == (dtype, values)


@pytest.mark.parametrize(
    ("name", "code"),
    [("BF16", 4), ("F8_E4M3", 10), ("F8_E4M3FNUZ", 11), ("F8_E5M2", 12), ("F8_E5M2FNUZ", 13), ("F8_E8M0", 14)],
)
def test_small_floats_keep_their_bits_and_dtype_there_and_back(pair: Pair, name: str, code: int) -> None:
    dtype = held_as(name)
    bits = numpy.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").reshape(16, -1)

    arrived = through(pair, OnlyDLPack(bits.T, code))
    returned = through((pair[1], pair[0]), arrived.T)

    assert arrived.dtype == returned.dtype == dtype
    assert numpy.array_equal(returned.view(bits.dtype), bits)


@pytest.mark.parametrize("size", [3, 1 << 20])
def test_an_array_arrives_with_the_buffer_format_of_a_native_one(pair: Pair, size: int) -> None:
    arrived = through(pair, numpy.ones(size, "f4"))

    assert (arrived.data.format, arrived.data[0]) == ("f", 1)


def test_packed_dtypes_keep_their_shape(pair: Pair) -> None:
    pair[0].send({"x": noise(6).view(tensorferry.dtype("F6_E2M3[2, 4]"))})
    message = pair[1].receive()

    assert "F6_E2M3[2, 4]" in repr(message)
    assert message["x"].tobytes() == noise(6).tobytes()


def test_a_dlpack_tensor_is_freed_after_the_send(pair: Pair) -> None:
    source = noise(100_000)
    alive = weakref.ref(source)

    through(pair, OnlyDLPack(source))
    del source
    through(pair, b"")
    gc.collect()

    assert alive() is None


def test_a_call_that_fails_leaves_no_array_to_the_collector(pair: Pair) -> None:
    given = {"x": noise(10)}
    alive = weakref.ref(given["x"])
    gc.disable()
    try:
        with contextlib.suppress(TimeoutError):
            pair[1].receive(into=given, timeout=0)
        del given

        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        (numpy.array([object()]), "dtype is object"),
        (numpy.array(["a"]), "put text in the metadata"),
        ({1, 2}, "numpy.asarray"),
        (numpy.zeros(1, "i4,f4"), "each field"),
        (numpy.zeros(1, "datetime64[s]"), "astype"),
        (numpy.ma.masked_array([1], [True]), "mask"),  # type: ignore[no-untyped-call]
        (noise(5).view(tensorferry.dtype("F4[4]")), "not the size of F4"),
        (OnlyDLPack(GRID, device=2), "copy it to the CPU"),
        (OnlyDLPack(noise(1), code=3), "DLPack dtype"),
    ],
)
def test_what_cannot_travel_is_refused_by_name(pair: Pair, value: object, complaint: str) -> None:
    with pytest.raises(TypeError, match=f"tensor 'bad'.*{complaint}"):
        pair[0].send({"good": GRID, "bad": value})

    assert through(pair, b"a").tolist() == [97]


@pytest.mark.parametrize(
    ("tensors", "metadata", "error", "complaint"),
    [
        (GRID, None, TypeError, "mapping of names"),
        ({1.5: GRID}, None, TypeError, "name must be str"),
        ({}, {"step": 1}, TypeError, "metadata must be str"),
        ({}, 5, TypeError, "metadata must be a mapping"),
        ({"n" * 65_536: GRID}, None, ValueError, "limit is 65535"),
        ({}, {"k": "v" * (16 << 20)}, ValueError, "split it"),
    ],
    ids=range(6),
)
def test_a_bad_message_is_refused(pair: Pair, tensors: Any, metadata: Any, error: Any, complaint: str) -> None:
    with pytest.raises(error, match=complaint):
        pair[0].send(tensors, metadata)


@pytest.mark.parametrize("budget", [0, 1 << 30])
@pytest.mark.parametrize("rows", [2, 100_000])
def test_given_arrays_are_filled(open_pair: Open, budget: int, rows: int) -> None:
    sender, receiver = open_pair(budget=budget)
    values = numpy.arange(rows * 3, dtype="f4").reshape(rows, 3)
    plain, strided, swapped = numpy.zeros_like(values), numpy.zeros((3, rows), "f4").T, numpy.zeros((rows, 3), ">f4")
    given = {"plain": plain, "strided": strided, "swapped": swapped, "buffer": bytearray(2)}
    sent = {"plain": values, "other": values, "strided": values, "swapped": values, "buffer": b"ok"}

    with ThreadPoolExecutor() as pool:
        pool.submit(sender.send, sent)
        message = receiver.receive(into=given)

    assert message["plain"] is plain
    assert given.pop("buffer") == b"ok"
    assert all(numpy.array_equal(each, values) for each in (*given.values(), message["other"]))  # type: ignore[arg-type]


def test_a_message_that_does_not_fit_the_given_arrays_is_kept(pair: Pair) -> None:
    pair[0].send({"x": GRID})

    with pytest.raises(ValueError, match=r"F32\[4, 6\], but the array for it is F32\[6, 4\]"):
        pair[1].receive(into={"x": numpy.zeros((6, 4), "f4")})
    with pytest.raises(ValueError, match="no tensor 'y'"):
        pair[1].receive(into={"y": GRID.copy()})
    with pytest.raises(ValueError, match="read-only"):
        pair[1].receive(into={"x": b"abc"})
    assert numpy.array_equal(pair[1].receive()["x"], GRID)


def test_memory_is_reused_only_after_its_last_view(pair: Pair) -> None:
    size = 2 << 20
    view = through(pair, noise(size, 1))[5:].data
    addresses = [through(pair, noise(size, 2)).ctypes.data for _ in range(6)]

    assert view.tobytes() == noise(size, 1)[5:].tobytes()
    assert len(set(addresses)) <= 2
