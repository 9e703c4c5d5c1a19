"""BF16, FP8 and the packed dtypes give their values or an error, with ml_dtypes and without."""

import importlib.util
import io
import pickle
from collections.abc import Callable
from typing import Any

import numpy
import pytest
from support import Pair, held_as, through

import tensorferry

HAS_ML_DTYPES = importlib.util.find_spec("ml_dtypes") is not None
BITS = {
    "BF16": ([0x3F80, 0xC000], [1, -2]),
    "F8_E4M3": ([0x38, 0xC0], [1, -2]),
    "F8_E4M3FNUZ": ([0x40, 0xC8], [1, -2]),
    "F8_E5M2": ([0x3C, 0xC0], [1, -2]),
    "F8_E5M2FNUZ": ([0x40, 0xC4], [1, -2]),
    "F8_E8M0": ([0x7F, 0x80], [1, 2]),
}
REFUSALS = (TypeError, ValueError, BufferError)


def assigned(x: Any) -> Any:
    target = numpy.zeros(x.shape, "f4")
    target[:] = x
    return target


def saved(x: Any) -> Any:
    file = io.BytesIO()
    numpy.save(file, x)
    return numpy.load(io.BytesIO(file.getvalue()))


CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "astype": lambda x: x.astype("f4"),
    "astype int": lambda x: x.astype("i8"),
    "asarray": lambda x: numpy.asarray(x, "f8"),
    "array": lambda x: numpy.array(x, "f4"),
    "scalar type": numpy.float32,
    "ufunc": lambda x: x * numpy.float32(1),
    "unsafe ufunc": lambda x: numpy.multiply(x, 1, dtype="f4", casting="unsafe"),
    "reduction": lambda x: x[None].sum(0, dtype="f4"),
    "assignment": assigned,
    "concatenate": lambda x: numpy.concatenate([x, numpy.ones(0, "f4")]),
    "unsafe concatenate": lambda x: numpy.concatenate([x], dtype="f4", casting="unsafe"),
    "tolist": lambda x: numpy.array(x.tolist(), "f4"),
    "item": lambda x: [float(x.item(index)) for index in range(x.size)],
    "float": lambda x: [float(each) for each in x],
    "int": lambda x: [int(each) for each in x],
    "objects": lambda x: x.astype(object).astype("f4"),
    "views": lambda x: x[::-1].reshape(-1, 1).T[0, ::-1].astype("f4"),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)).astype("f4"),
}
# ml_dtypes refuses these as well.
EXPORTS: dict[str, Callable[[Any], Any]] = {
    "save": lambda x: saved(x).astype("f4"),
    "buffer": lambda x: numpy.asarray(memoryview(x)).astype("f4"),
    "dlpack": lambda x: numpy.from_dlpack(x).astype("f4"),
}


def outcomes(ways: dict[str, Callable[[Any], Any]], x: Any) -> dict[str, object]:
    """What each way that does not refuse gives."""
    given: dict[str, object] = {}
    for way, convert in ways.items():
        try:
            result = convert(x)
        except REFUSALS:
            continue
        given[way] = numpy.asarray(result).tolist()
    return given


@pytest.mark.parametrize("name", BITS)
def test_a_conversion_gives_the_values_or_an_error(pair: Pair, name: str) -> None:
    bits, values = BITS[name]
    dtype = held_as(name)
    arrived = through(pair, numpy.array(bits, f"u{dtype.itemsize}").view(dtype))

    assert outcomes(CONVERSIONS, arrived) == (dict.fromkeys(CONVERSIONS, values) if HAS_ML_DTYPES else {})
    assert outcomes(EXPORTS, arrived) == {}


@pytest.mark.parametrize("name", ["F4[6]", "F6_E2M3[4]", "F6_E3M2[2, 2]"])
def test_packed_bytes_never_pass_for_numbers(pair: Pair, name: str) -> None:
    arrived = through(pair, numpy.frombuffer(b"123", tensorferry.dtype(name)))

    assert outcomes(CONVERSIONS | EXPORTS, arrived) == {}
    assert through(pair, saved(arrived))[name].tobytes() == b"123"
    with pytest.raises(TypeError, match="unpack to convert"):
        arrived.astype("f4")


@pytest.mark.parametrize("name", BITS)
def test_numbers_are_never_taken_for_bits(pair: Pair, name: str) -> None:
    bits, values = BITS[name]
    if HAS_ML_DTYPES:
        converted = numpy.array(values, "f4").astype(tensorferry.dtype(name))
        assert through(pair, converted).view(f"u{converted.itemsize}").tolist() == bits
    else:
        with pytest.raises(ImportError, match="without ml_dtypes"):
            tensorferry.dtype(name)
        with pytest.raises(TypeError, match="install ml_dtypes"):
            numpy.zeros(1, held_as(name)).astype("f4")


@pytest.mark.parametrize("order", "<>")
def test_a_record_of_bits_is_sent_and_filled_in_either_byte_order(pair: Pair, order: str) -> None:
    source, target = numpy.array([(0x3F80,)], [("BF16", order + "u2")]), numpy.zeros(1, [("BF16", order + "u2")])

    assert through(pair, source).view("<u2").tolist() == [0x3F80]
    pair[0].send({"x": source})
    pair[1].receive(into={"x": target})
    assert target["BF16"].tolist() == [0x3F80]


def test_the_arrays_of_ml_dtypes_are_sent_and_filled(pair: Pair) -> None:
    ml_dtypes = pytest.importorskip("ml_dtypes")
    values = numpy.array([1, 9, -2])
    bf16, target = values.astype(ml_dtypes.bfloat16), numpy.zeros(6, ml_dtypes.bfloat16)

    assert through(pair, bf16[::2]).view("<u2").tolist() == [0x3F80, 0xC000]
    assert through(pair, values.astype(ml_dtypes.float8_e4m3fn)).view("u1").tolist() == [0x38, 0x51, 0xC0]
    assert through(pair, bf16.view("u2").byteswap().view(bf16.dtype.newbyteorder())).tolist() == [1, 9, -2]
    pair[0].send({"x": bf16})
    pair[1].receive(into={"x": target[::2]})
    assert target.tolist() == [1, 0, 9, 0, -2, 0]
    with pytest.raises(TypeError, match="float4_e2m1fn"):
        through(pair, values.astype(ml_dtypes.float4_e2m1fn))
