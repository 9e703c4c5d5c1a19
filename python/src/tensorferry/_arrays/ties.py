"""Further names for a tensor that travels once. See "Ties" in docs/contributing/protocol.md."""

import itertools
from collections.abc import Mapping
from typing import TypeVar

from .._wire.descriptors import Limits
from . import json_text

KEY = "tensorferry.ties"
FEATURE = "ties"

_T = TypeVar("_T")


def split(tensors: Mapping[str, _T]) -> tuple[dict[str, _T], str]:
    """Leaves each object under its first name, and gives the text that restores the others."""
    first: dict[str, _T] = {}
    indexes: dict[int, int] = {}
    entries = []
    for position, (name, tensor) in enumerate(tensors.items()):
        index = indexes.setdefault(id(tensor), len(first))
        if index == len(first):
            first[name] = tensor
        else:
            entries.append((position, name, index))
    return first, json_text.write(entries)


def join(tensors: Mapping[str, _T], text: str) -> dict[str, _T]:
    """Every name, in the sender's order. Raises ValueError for bad ties."""
    entries = json_text.read(text, levels=2)
    if type(entries) is not list or len(tensors) + len(entries) > Limits().tensors:
        raise ValueError(f"they are not a list, or make over {Limits().tensors} names")
    values, rest = list(tensors.values()), iter(tensors.items())
    joined: dict[str, _T] = {}
    for count, entry in enumerate(entries):
        if type(entry) is not list or list(map(type, entry)) != [int, str, int]:
            raise ValueError("a tie is not a position, a name and an index")
        position, name, index = entry
        if not len(joined) <= position <= len(values) + count:
            raise ValueError("a tie's position is out of order")
        if not 0 <= index < position - count:
            raise ValueError("a tie names no earlier tensor")
        if name in tensors or name in joined:
            raise ValueError("two tensors have one name")
        joined.update(itertools.islice(rest, position - len(joined)))
        joined[name] = values[index]
    joined.update(rest)
    return joined
