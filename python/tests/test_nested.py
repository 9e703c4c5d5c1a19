"""Nested state arrives as it was, and a peer's is checked."""

import json
import math
import random
from collections import Counter, OrderedDict, namedtuple
from typing import Any

import numpy
import pytest
from support import Pair

import tensorferry
from tensorferry._arrays import structure
from tensorferry._arrays.message import check
from tensorferry._arrays.views import prepare
from tensorferry._wire.descriptors import Limits

X = numpy.arange(3, dtype="f4")
PLAIN = [
    None,
    True,
    False,
    0,
    -1,
    1 << 100,
    1.0,
    -0.0,
    1e-300,
    math.nan,
    math.inf,
    -math.inf,
    "",
    "nan",
    '\\"[{é\ud800',
]


def assert_same(left: Any, right: Any) -> None:
    assert type(left) is type(right)
    if isinstance(left, dict):
        assert_same(list(left.items()), list(right.items()))
    elif isinstance(left, list | tuple):
        for pair in zip(left, right, strict=True):
            assert_same(*pair)
    else:
        assert repr(left) == repr(right)


def random_tree(chance: random.Random, depth: int) -> Any:
    kind = chance.choice([dict, OrderedDict, list, tuple, None] if depth else [None])
    if kind is None:
        return chance.choice([*PLAIN, *(X + chance.random() for _ in range(8))])
    values = [random_tree(chance, depth - 1) for _ in range(chance.randrange(4))]
    keys = chance.sample([-3, 0, 7, "tensor", "dict", "é", '"[', ""], len(values))
    return kind(values if kind in (list, tuple) else zip(keys, values, strict=True))


def nest(levels: int) -> dict[str, Any]:
    return {"a": nest(levels - 1)} if levels > 1 else {"a": X}


def test_any_tree_arrives_as_it_was_and_can_be_sent_on(pair: Pair) -> None:
    chance = random.Random(16)
    trees: list[Any] = [{"root": random_tree(chance, 4), 1: None} for _ in range(60)]
    trees += [{"all": PLAIN}, {"milestones": Counter([3, 3, 9])}, OrderedDict(a={}), nest(31)]
    for tree in trees:
        pair[0].send(tree, {"step": "1"})
        message = pair[1].receive()
        pair[1].send(message)
        pair[1].send({"inner": message})

        assert message.metadata == {"step": "1"}
        assert_same(message.to_numpy(), tree)
        assert_same(pair[0].receive().to_numpy(), tree)
        assert_same(pair[0].receive().to_numpy(), {"inner": tree})


def test_the_deepest_tree_arrives(pair: Pair) -> None:
    pair[0].send(nest(32))

    assert_same(pair[1].receive().to_numpy(), nest(32))


def test_tensors_are_named_by_their_paths(pair: Pair) -> None:
    point = namedtuple("point", "x y")
    pair[0].send({"optimizer": {"state": {0: {"exp_avg": X}}}, "at": [point(b"a", numpy.float64(2))], "epoch": 3})
    message = pair[1].receive()

    assert list(message) == ["optimizer.state.0.exp_avg", "at.0.0", "at.0.1"]
    assert message.to_numpy()["optimizer"]["state"][0]["exp_avg"] is message["optimizer.state.0.exp_avg"]
    assert_same(message.to_numpy()["at"], [(numpy.array([97], "u1"), numpy.array(2.0))])


@pytest.mark.parametrize("kind", [dict, OrderedDict])
def test_a_flat_mapping_travels_with_no_copy_and_no_further_metadata(kind: Any) -> None:
    grid = numpy.ones((2, 2))
    specs, buffers, sources, metadata = prepare(kind(x=X, grid=grid), {"k": "v", structure.KEY: "?"}, ties=True)

    assert [f"{name} {spec}" for name, spec in specs] == ["x F32[3]", "grid F64[2, 2]"]
    assert [(each.ctypes.data, each.shape) for each in buffers] == [(X.ctypes.data, (12,)), (grid.ctypes.data, (32,))]
    assert sources[0] is X and sources[1] is grid and metadata == {"k": "v"}


def test_a_nested_target_is_filled(pair: Pair) -> None:
    target = {"state": {0: [numpy.zeros(3, "f4")]}, "lr": 0.1}
    pair[0].send({"state": {0: [X]}, "lr": 0.5})

    with pytest.raises(ValueError, match=r"'state.0.0' is F32\[3\], but what was given for it is no array"):
        pair[1].receive(into={"state.0.0": [0, 0, 0]})
    message = pair[1].receive(into=target)

    assert_same(target, {"state": {0: [X]}, "lr": 0.1})
    assert_same(message.to_numpy(), {"state": {0: [X]}, "lr": 0.5})


def test_a_reply_with_the_requests_metadata_has_its_own_structure(pair: Pair) -> None:
    pair[0].send({"x": X, "scale": 2})
    pair[1].send({"x": X}, pair[1].receive().metadata)

    assert_same(pair[0].receive().to_numpy(), {"x": X})


@pytest.mark.parametrize("names", [["y"], [], ["x", "y"]])
def test_a_structure_that_was_passed_on_with_other_tensors_is_ignored(names: list[str]) -> None:
    tensors = dict.fromkeys(names, X)

    assert_same(tensorferry.Message(tensors, prepare({"x": X, "n": 1}, {}, ties=False).metadata).to_numpy(), tensors)


def cycle() -> dict[str, Any]:
    tree: dict[str, Any] = {}
    tree["self"] = [tree]
    return tree


@pytest.mark.parametrize(
    ("tree", "error", "complaint"),
    [
        ({"a.b": X, "a": {"b": X}}, ValueError, "named 'a.b'.*rename"),
        ({0: X, "0": X}, ValueError, "named '0'"),
        ({"a": {(1, 2): X}}, TypeError, r"a.\(1, 2\) is tuple"),
        ({True: X}, TypeError, "is bool"),
        ({1 << 63: X}, TypeError, "64-bit"),
        ({"a": [object()]}, TypeError, "'a.0': object has neither"),
        (nest(33), ValueError, "over 32 levels"),
        (cycle(), ValueError, "contains itself"),
        ({"text": "a" * (8 << 20)}, ValueError, "over 8388608 bytes"),
        ({"list": [0] * (5 << 20)}, ValueError, "make long lists into arrays"),
        ({"k" * (1 << 20): [0] * (1 << 20)}, ValueError, "keys shorter"),
    ],
    ids=range(11),
)
def test_a_tree_that_cannot_travel_is_refused(pair: Pair, tree: Any, error: Any, complaint: str) -> None:
    with pytest.raises(error, match=complaint):
        pair[0].send(tree)


def under_a_key(value: str) -> str:
    return '{"dict":[["a",' + value + "]]}"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "Expecting value"),
        ("[]", "no mapping"),
        ('{"tensor":"x"}', "no mapping"),
        ('{"dict":[["a",1],["a",2]]}', "new key"),
        ('{"dict":[[[],1]]}', "new key"),
        ('{"dict":[[9223372036854775808,1]]}', "new key"),
        ('{"dict":["ab"]}', "new key"),
        (under_a_key("{}"), "one member"),
        (under_a_key('{"list":[]}'), "no known kind"),
        (under_a_key('{"tensor":[]}'), "no known kind"),
        (under_a_key('{"float":"1"}'), "no known kind"),
        (under_a_key("9" * 5000), "digits"),
        (under_a_key("[" * 32 + "]" * 32), "too deeply"),
        ('["\\\\",' * 100_000, "too deeply"),
        (under_a_key(json.dumps("é" * (4 << 20), ensure_ascii=False)), "over 8388608 bytes"),
    ],
    ids=range(15),
)
def test_a_peers_bad_structure_is_refused(text: str, complaint: str) -> None:
    with pytest.raises(ValueError, match=f"structure is bad: .*{complaint}"):
        check({}, {structure.KEY: text}, Limits())


def test_brackets_in_strings_are_no_levels(pair: Pair) -> None:
    tree = {"a": "\\", "b": '"' + "[" * 500}
    pair[0].send(tree)

    assert pair[1].receive().to_numpy() == tree
