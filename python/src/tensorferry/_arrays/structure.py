"""Nested state as named tensors and a text. See "Nested state" in docs/contributing/protocol.md."""

import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy

from . import json_text

KEY = "tensorferry.structure"
MAX_DEPTH = 32
MAX_BYTES = 8 << 20

_MAPPINGS: dict[str, Any] = {"dict": dict, "ordered": OrderedDict, "counter": Counter}
_TAGS = {kind: tag for tag, kind in _MAPPINGS.items()}
_NOT_FINITE = ("nan", "inf", "-inf")


class Flattened:
    """The tensors of a tree, each named by its path. Whatever is no container and no plain value counts as one."""

    def __init__(self, tree: Mapping[Any, object]) -> None:
        self.tensors: dict[str, object] = {}
        self.others: list[str] = []
        """The paths of the mappings' values that are no tensors."""
        self._values = self._path_chars = 0
        self._root = self._visit(tree, "", 0)

    def text(self) -> str:
        text = json_text.write(self._root)
        if len(text) > MAX_BYTES:
            raise _too_large()
        return text

    def _visit(self, value: Any, path: str, depth: int) -> object:
        if not is_structure(value):
            if path in self.tensors:
                raise ValueError(f"two tensors would be named {path!r}, as names are keys joined by dots: rename a key")
            self.tensors[path] = value
            return {"tensor": path}
        if not isinstance(value, Mapping | list | tuple):
            return {"float": float.__repr__(value)} if isinstance(value, float) and not math.isfinite(value) else value
        if depth == MAX_DEPTH:
            raise ValueError(f"the state is nested over {MAX_DEPTH} levels deep, or contains itself, at {path!r}")
        self._values += len(value)
        self._path_chars += len(value) * len(path)  # A long key is repeated in each path below it.
        if 2 * self._values > MAX_BYTES or self._path_chars > 8 * MAX_BYTES:
            raise _too_large()
        prefix = f"{path}." if depth else ""
        if not isinstance(value, Mapping):
            items = [self._visit(each, f"{prefix}{index}", depth + 1) for index, each in enumerate(value)]
            return {"tuple": items} if isinstance(value, tuple) else items
        value = unwrapped(value)
        pairs = []
        for key, each in value.items():
            if not _is_key(key):
                raise TypeError(f"a name must be str or a 64-bit int, but {prefix}{key!r} is {type(key).__name__}")
            name = prefix + (key if isinstance(key, str) else int.__repr__(key))
            pairs.append((key, self._visit(each, name, depth + 1)))
            if name not in self.tensors:
                self.others.append(name)
        return {_TAGS.get(type(value), "dict"): pairs}


def is_structure(value: object) -> bool:
    """Whether it travels in the text. NumPy's float64 is a float, but a tensor like its other scalars."""
    if isinstance(value, numpy.ndarray | numpy.generic):
        return False
    return value is None or isinstance(value, str | int | float | list | tuple | Mapping)


def unwrapped(tree: Any) -> Mapping[Any, object]:
    """A received message as the tree that it carries."""
    return tree._tree() if hasattr(type(tree), "_tree") else tree  # type: ignore[no-any-return]


def build(text: str, tensor: Callable[[str], object]) -> dict[Any, Any]:
    """Raises ValueError for a bad text."""
    if len(text) > MAX_BYTES or len(text.encode()) > MAX_BYTES:
        raise ValueError(f"it has over {MAX_BYTES} bytes")
    tree = _build(json_text.read(text, levels=3 * MAX_DEPTH + 1), tensor, 0)
    if not isinstance(tree, dict):
        raise ValueError("its root is no mapping")
    return tree


def describes(text: str, names: Collection[str]) -> bool:
    """A peer may pass metadata on with other tensors, which the text then says nothing of."""
    named: list[str] = []
    build(text, named.append)
    return len(named) == len(names) and set(named) == set(names)


def _build(node: Any, tensor: Callable[[str], object], depth: int) -> object:
    content: Any
    if type(node) is list:
        tag, content = "list", node
    elif type(node) is not dict:
        return node
    elif len(node) == 1:
        ((tag, content),) = node.items()
    else:
        raise ValueError("an object has not exactly one member")
    if tag == "tensor" and type(content) is str:
        return tensor(content)
    if tag == "float" and content in _NOT_FINITE:
        return float(content)
    if type(content) is not list or not (content is node or tag == "tuple" or tag in _MAPPINGS):
        raise ValueError("a value is of no known kind")
    if depth == MAX_DEPTH:
        raise ValueError("it is nested too deeply")
    if tag not in _MAPPINGS:
        items = [_build(each, tensor, depth + 1) for each in content]
        return tuple(items) if tag == "tuple" else items
    mapping = _MAPPINGS[tag]()
    for pair in content:
        if type(pair) is not list or len(pair) != 2 or not _is_key(pair[0]) or pair[0] in mapping:
            raise ValueError("a mapping's entry is not a new key and a value")
        mapping[pair[0]] = _build(pair[1], tensor, depth + 1)
    return mapping


def _is_key(key: object) -> bool:
    """Longer integers could be chosen to share one hash."""
    return isinstance(key, str) or (isinstance(key, int) and not isinstance(key, bool) and -(1 << 63) <= key < 1 << 63)


def _too_large() -> ValueError:
    return ValueError(
        f"the state's keys and plain values take over {MAX_BYTES} bytes: make long lists into arrays, or keys shorter"
    )
