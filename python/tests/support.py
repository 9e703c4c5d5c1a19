"""What the tests share."""

import os
import subprocess
import time
from collections.abc import Callable
from typing import Any

import numpy

import tensorferry
from tensorferry._arrays.dtypes import STORAGE, Array
from tensorferry._wire.specs import BY_NAME

PATIENCE_S = 120
PATIENT = tensorferry.Settings(handshake_timeout=PATIENCE_S, peer_timeout=PATIENCE_S, close_timeout=PATIENCE_S)
SOON_S = 0.05
"""The timeout of a call that can never succeed."""

Pair = tuple[tensorferry.Channel, tensorferry.Channel]
Open = Callable[..., Pair]
Start = Callable[..., "subprocess.Popen[str]"]


def noise(size: int, seed: int = 0) -> Array:
    return numpy.random.default_rng(seed).integers(0, 256, size, dtype=numpy.uint8)


def held_as(name: str) -> numpy.dtype[Any]:
    """The dtype in which such a tensor arrives, with ml_dtypes or without."""
    return STORAGE[BY_NAME[name]]


def through(pair: Pair, value: object) -> Array:
    pair[0].send({"x": value})
    return pair[1].receive()["x"]


def read_line(process: "subprocess.Popen[str]") -> str:
    assert process.stdout is not None
    return process.stdout.readline().strip()


def await_true(holds: Callable[[], object]) -> None:
    """For the few things that raise no event."""
    deadline = time.monotonic() + PATIENCE_S
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def await_stopped(child: int) -> None:
    assert os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1])
