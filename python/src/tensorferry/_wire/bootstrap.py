"""Bootstrap messages: CBOR maps, with each field checked as it is read."""

from typing import Any, TypeVar

import cbor2

from .._values.errors import violation

_T = TypeVar("_T")

_MAX_LEVELS = 16
_MAX_ITEMS = 65_536
_BYTES, _TEXT, _LIST, _MAP, _TAG = range(2, 7)
_INDEFINITE = 31
_BREAK = 0xFF


class Fields:
    """A map from the peer."""

    def __init__(self, values: object, what: str) -> None:
        if not isinstance(values, dict):
            raise violation(f"{what} is not a map")
        self._values = values

    def text(self, key: str) -> str:
        return self._get(key, "")

    def octets(self, key: str) -> bytes:
        return self._get(key, b"")

    def flag(self, key: str) -> bool:
        return self._get(key, False)

    def number(self, key: str, low: int = 0, high: int = (1 << 63) - 1, *, default: int | None = None) -> int:
        value = self._values.get(key)
        value = default if value is None else value
        if type(value) is not int or not low <= value <= high:
            raise violation(f"{key} is not a number from {low} to {high}")
        return value

    def child(self, key: str) -> "Fields":
        return Fields(self._get(key, dict[object, object]()), key)

    def children(self, key: str) -> list["Fields"]:
        return [Fields(each, f"an item of {key}") for each in self._get(key, list[object]())]

    def texts(self, key: str) -> list[str]:
        values = self._get(key, list[Any]())
        if not all(isinstance(each, str) for each in values):
            raise violation(f"{key} is not a list of text")
        return values

    def text_map(self, key: str, max_entries: int) -> dict[str, str]:
        values = self._get(key, dict[Any, Any]())
        if len(values) > max_entries or not all(isinstance(each, str) for entry in values.items() for each in entry):
            raise violation(f"{key} is not a map of at most {max_entries} texts")
        return values

    def _get(self, key: str, missing: _T) -> _T:
        value = self._values.get(key)
        if value is None:
            return missing
        if not isinstance(value, type(missing)):
            raise violation(f"{key} is not of the type {type(missing).__name__}")
        return value


def encode(kind: str, **fields: object) -> bytes:
    data: bytes = cbor2.dumps(dict(type=kind, **fields))
    return data


def decode(data: bytes) -> Fields:
    try:
        if _Scanner(data).skip_item(0) != len(data):
            raise ValueError("it is not exactly one item")
        values = cbor2.loads(data)
    except (IndexError, ValueError, TypeError, cbor2.CBORDecodeError) as error:
        cause = "it is cut short" if isinstance(error, IndexError) else error
        raise violation(f"a bootstrap message is not valid CBOR: {cause}") from None
    return Fields(values, "a bootstrap message")


class _Scanner:
    """Enforces the limits before cbor2 sees a stranger's bytes: it has none, and runs a decoder for each tag."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._items = 0

    def skip_item(self, offset: int, levels: int = 0) -> int:
        self._items += 1
        major, extra = divmod(self._data[offset], 32)
        if self._items > _MAX_ITEMS or levels + (major in (_LIST, _MAP)) > _MAX_LEVELS:
            raise ValueError(f"it has over {_MAX_ITEMS} items or {_MAX_LEVELS} levels")
        if major == _TAG:
            raise ValueError("it has a tag")
        offset += 1
        if extra == _INDEFINITE and _BYTES <= major <= _MAP:
            while self._data[offset] != _BREAK:
                if major <= _TEXT and self._data[offset] % 32 == _INDEFINITE:
                    raise ValueError("a part of a string has no length")
                offset = self.skip_item(offset, levels + (major >= _LIST))
            return offset + 1
        if extra > 27:
            raise ValueError("an item's first byte is reserved")
        width = 1 << (extra - 24) if extra >= 24 else 0
        count = int.from_bytes(self._data[offset : offset + width], "big") if width else extra
        offset += width
        if major in (_LIST, _MAP):
            for _ in range(count * 2 if major == _MAP else count):
                offset = self.skip_item(offset, levels + 1)
        return offset + count if major in (_BYTES, _TEXT) else offset
