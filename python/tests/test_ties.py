"""A tensor with several names travels once, and arrives as one."""

import random
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy
import pytest
from support import Open, Pair, noise

import tensorferry
from tensorferry._arrays import ties
from tensorferry._arrays.message import check
from tensorferry._arrays.targets import Targets
from tensorferry._arrays.views import prepare
from tensorferry._wire.descriptors import Limits

GRID = numpy.arange(16, dtype="f4").reshape(4, 4)


def test_the_format_is_as_documented() -> None:
    prepared = prepare({"a": GRID, "b": GRID, "c": GRID + 1}, {}, ties=True)

    assert [name for name, _ in prepared.specs] == ["a", "c"] and len(prepared.buffers) == 2
    assert prepared.metadata == {"tensorferry.ties": '[[1,"b",0]]'}


def test_a_peer_without_ties_gets_every_name() -> None:
    prepared = prepare({"a": GRID.T, "b": GRID.T}, {ties.KEY: '[[1,"c",0]]'}, ties=False)

    assert [name for name, _ in prepared.specs] == ["a", "b"] and prepared.metadata == {}
    assert [each.tobytes() for each in prepared.buffers] == [GRID.T.tobytes()] * 2


def test_names_arrive_in_order_and_tied_as_they_were_also_when_sent_on(pair: Pair) -> None:
    chance = random.Random(2)
    for _ in range(40):
        arrays = [noise(chance.choice([1, 1, 100_000]), seed) for seed in range(4)]
        picks = {f'"{number}é': chance.randrange(4) for number in range(chance.randrange(9))}
        pair[0].send({name: arrays[pick][:] for name, pick in picks.items()}, {"k": "v"})
        there = pair[1].receive()
        pair[1].send(there, there.metadata)

        for message in there, pair[0].receive():
            assert (list(message), message.metadata) == (list(picks), {"k": "v"})
            for name, pick in picks.items():
                assert numpy.array_equal(message[name], arrays[pick])
                assert [message[name] is each for each in message.values()] == [pick == each for each in picks.values()]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (GRID, GRID.T),
        (GRID, GRID[:2]),
        (GRID, GRID.reshape(-1)),
        (GRID, GRID.view("i4")),
        (GRID, GRID.view(">f4")),
        (GRID[:0], GRID[:0]),
    ],
)
def test_other_views_of_one_memory_arrive_apart(pair: Pair, first: Any, second: Any) -> None:
    pair[0].send({"a": first, "b": second})
    message = pair[1].receive()

    assert message["a"] is not message["b"]
    assert numpy.array_equal(message["a"], first) and numpy.array_equal(message["b"], second)


@pytest.mark.parametrize("budget", [0, 1 << 30])
@pytest.mark.parametrize("names", ["ab", "a", "b"])
@pytest.mark.parametrize("tied", [True, False])
def test_given_arrays_take_tied_tensors(open_pair: Open, budget: int, names: str, tied: bool) -> None:
    sender, receiver = open_pair(budget=budget)
    values, shared = noise(200_000), numpy.zeros(200_000, "u1")
    targets = {name: shared[:] if tied else shared.copy() for name in names}

    with ThreadPoolExecutor() as pool, receiver:
        pool.submit(sender.send, {"a": values, "b": values})
        message = receiver.receive(into=targets)

    assert all(numpy.array_equal(each, values) for each in (*targets.values(), message["a"], message["b"]))
    assert all(numpy.shares_memory(message[name], targets[name]) for name in names)


def test_tied_targets_are_lent_only_for_a_message_with_that_tie() -> None:
    target = numpy.zeros_like(GRID)
    tied, apart = (prepare({"a": GRID, "b": GRID}, {}, ties=each) for each in (True, False))
    targets = Targets({"a": target, "b": target[:]})

    assert {name: id(each) for name, each in targets.lend(dict(tied.specs), tied.metadata).items()} == {"a": id(target)}
    assert targets.lend(dict(apart.specs), apart.metadata) == {}


def test_every_name_counts_against_the_peers_limit(open_pair: Open) -> None:
    sender, receiver = open_pair(max_message_size=2 * GRID.nbytes)

    with pytest.raises(tensorferry.SendError, match="payloadBytes is 192") as failure:
        sender.send(dict.fromkeys("abc", GRID))
    sender.send(dict.fromkeys("ab", GRID))

    assert failure.value.outcome == "DECLINED" and list(receiver.receive()) == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "Expecting value"),
        ("{}", "not a list"),
        ("[" * 100_000, "too deeply"),
        ('[[1,"x"]]', "not a position"),
        ('[[true,"x",0]]', "not a position"),
        ('[[0,"x",0]]', "no earlier"),
        ('[[1,"x",1]]', "no earlier"),
        ('[[2,"x",2]]', "no earlier"),
        ('[[2,"x",-1]]', "no earlier"),
        ('[[3,"x",0]]', "out of order"),
        ('[[2,"x",0],[2,"y",0]]', "out of order"),
        ('[[1,"b",0]]', "one name"),
        ('[[1,"x",0],[2,"x",0]]', "one name"),
        ('[[1,"\\ud800",0]]', "surrogates"),
        ('[[1,"long",0]]', "nameBytes is 4"),
        ('[[1,"x",0],[2,"y",0],[3,"z",0]]', "tensors is 5"),
    ],
    ids=range(16),
)
def test_a_peers_bad_ties_are_refused(text: str, complaint: str) -> None:
    specs, limits = dict(prepare({"a": GRID, "b": GRID}, {}, ties=False).specs), Limits(tensors=4, nameBytes=3)

    assert check(specs, {ties.KEY: '[[1,"x",0],[3,"y",1]]'}, limits) == 2
    with pytest.raises(ValueError, match=complaint):
        check(specs, {ties.KEY: text}, limits)
