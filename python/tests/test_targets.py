"""A receive into the user's arrays keeps every value, or writes nothing."""

import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy
import pytest
from numpy.lib.stride_tricks import as_strided
from support import Open, Pair

Cut = Callable[[Any], dict[str, Any]]

SHARING: dict[str, Cut] = {
    "tied": lambda grid: {"a": grid, "b": grid},
    "transposed": lambda grid: {"a": grid, "b": grid.T},
    "reversed": lambda grid: {"a": grid[::-1], "b": grid},
    "fused": lambda grid: {"a": grid[:2], "all": grid, "b": grid[2:]},
    "shifted": lambda grid: {"a": grid[:-1], "b": grid[1:]},
    "as bytes": lambda grid: {"a": grid, "b": grid.view("u1")},
    "swapped": lambda grid: {"a": grid, "b": grid.view(grid.dtype.newbyteorder())},
}


@pytest.mark.parametrize("budget", [0, 1 << 30])
@pytest.mark.parametrize("cut", SHARING.values(), ids=list(SHARING))
def test_arrays_that_share_memory_take_only_values_that_agree(open_pair: Open, cut: Cut, budget: int) -> None:
    sender, receiver = open_pair(budget=budget)
    source, grid, apart = numpy.arange(600 * 600, dtype="f4").reshape(600, 600), numpy.zeros((600, 600), "f4"), [0]
    source[0, 0] = numpy.nan
    targets = {"apart": numpy.array(apart), **cut(grid)}
    agreeing = {"apart": numpy.array([7]), **cut(source)}
    differing = {**agreeing, "b": agreeing["b"].copy()}
    differing["b"][-2, -1] = 3

    with ThreadPoolExecutor() as pool, receiver:
        pool.submit(lambda: [sender.send(each) for each in (differing, agreeing)])  # type: ignore[func-returns-value]
        with pytest.raises(ValueError, match="shares memory"):
            receiver.receive(into=targets)
        assert not grid.any() and targets["apart"].tolist() == apart
        assert receiver.receive()["b"][-2, -1] == differing["b"][-2, -1]
        receiver.receive(into=targets)

    assert (grid.tobytes(), targets["apart"].tolist()) == (source.tobytes(), [7])


def test_interleaved_arrays_are_filled(pair: Pair) -> None:
    grid = numpy.zeros((2, 500), int)

    pair[0].send({str(index): numpy.array([index, -index]) for index in range(500)})
    pair[1].receive(into={str(index): grid[:, index] for index in range(500)})

    assert grid.tolist() == [list(range(500)), [-index for index in range(500)]]


def test_any_strides_are_filled_unless_elements_overlap(pair: Pair) -> None:
    chance = random.Random(3)
    refused = 0
    for _ in range(200):
        shape = [chance.randint(1, 3) for _ in range(chance.randint(1, 3))]
        strides = [chance.randint(-9, 9) for _ in shape]
        memory = numpy.zeros(100, "i2")
        target = as_strided(memory[50:], shape, strides)
        starts = sorted(int(numpy.dot(index, strides)) for index in numpy.ndindex(*shape))
        values = numpy.arange(1, target.size + 1, dtype="i2").reshape(shape) * 257
        pair[0].send({"x": values})

        if (numpy.diff(starts) < target.itemsize).any():
            with pytest.raises(ValueError, match="elements share memory"):
                pair[1].receive(into={"x": target})
            assert not memory.any()
            target = pair[1].receive()["x"]
            refused += 1
        else:
            pair[1].receive(into={"x": target})
        assert numpy.array_equal(target, values)

    assert 20 < refused < 180


class ImmutableBytes(bytes):
    """Its DLPack, of version 0, cannot say so."""

    def __dlpack__(self) -> object:
        return numpy.zeros(len(self), "u1").__dlpack__()


@pytest.mark.parametrize("target", [b"a", numpy.uint8(0), numpy.broadcast_to(numpy.zeros(1), 3), ImmutableBytes(1)])
def test_what_cannot_be_written_is_refused_at_once(pair: Pair, target: object) -> None:
    with pytest.raises(ValueError, match="'x': it is read-only"):
        pair[1].receive(into={"x": target})
