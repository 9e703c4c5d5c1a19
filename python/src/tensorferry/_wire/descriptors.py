"""A message's names, dtypes, shapes and metadata, as bytes."""

import itertools
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._values.errors import encode_text, violation
from .._values.settings import MAX_PAYLOAD_BYTES
from .specs import BY_CODE, Spec

REUSABLE_BYTES = 8192
MESSAGE_COST = 256

# What is remembered of repeated descriptors. Decoded, one takes up to 25 times its bytes.
_MAX_REMEMBERED_TENSORS = 4096
_MAX_REMEMBERED_SMALL = 8
_SMALL_BYTES = 1024
_U32 = struct.Struct("<I")
_length_at = _U32.unpack_from

Specs = tuple[tuple[str, Spec], ...]


class Limits(NamedTuple):
    """The fields are named as on the wire, and default to the protocol's own limits."""

    descriptorBytes: int = 16 << 20
    tensors: int = 262_144
    metadataEntries: int = 65_536
    nameBytes: int = 65_535
    rank: int = 64
    payloadBytes: int = MAX_PAYLOAD_BYTES

    def first_excess(self, needs: "Limits") -> str | None:
        for field, needed, limit in zip(self._fields, needs, self, strict=True):
            if needed > limit:
                return f"{field} is {needed}, and the limit is {limit}"
        return None


class Descriptor:
    """A peer's, decoded and within the limits."""

    __slots__ = ("data", "metadata", "objects", "payload_bytes", "specs")

    def __init__(self, data: bytes, specs: Mapping[str, Spec], metadata: dict[str, str], payload_bytes: int) -> None:
        self.data = data
        self.specs = specs
        self.metadata = metadata
        self.payload_bytes = payload_bytes
        self.objects = len(specs) + len(metadata)
        """How many names and entries its message has."""


class _Tensors(NamedTuple):
    """A descriptor's first part, which repeats also where the metadata does not."""

    data: bytes
    specs: Mapping[str, Spec]
    payload_bytes: int


_PROTOCOL_LIMITS = Limits()


def encode(specs: Specs, metadata: Mapping[str, str], added_entries: int = 0) -> tuple[bytes, Limits]:
    """Returns the bytes, and the lowest limits that let the message through. The caller appends the added entries."""
    parts = [_U32.pack(len(specs))]
    longest_name = rank = payload_bytes = 0
    for name, spec in specs:
        data = encode_text(name, "a tensor's name")
        if len(data) > _PROTOCOL_LIMITS.nameBytes:
            raise ValueError(f"a tensor's name has {len(data)} bytes, and the limit is {_PROTOCOL_LIMITS.nameBytes}")
        layout = f"<H{len(data)}sBB{len(spec.shape)}Q"
        parts.append(struct.pack(layout, len(data), data, spec.dtype.code, len(spec.shape), *spec.shape))
        longest_name, rank = max(longest_name, len(data)), max(rank, len(spec.shape))
        payload_bytes += spec.nbytes
    entries = len(metadata) + added_entries
    data = b"".join((*parts, _U32.pack(entries), *itertools.starmap(entry, metadata.items())))
    needs = Limits(len(data), len(specs), entries, longest_name, rank, payload_bytes)
    if excess := _PROTOCOL_LIMITS.first_excess(needs):
        raise ValueError(f"no peer takes this message, so split it: {excess}")
    return data, needs


def entry(key: str, value: str) -> bytes:
    return text(key) + text(value)


def text(value: str) -> bytes:
    """A metadata entry's key or value."""
    data = value.encode() if type(value) is str else encode_text(value, "metadata")
    return _U32.pack(len(data)) + data


class Decoder:
    """Checks a peer's descriptors, and remembers the tensors of the last few."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._max_entries, self._max_bytes = limits.metadataEntries, limits.descriptorBytes
        self._known: list[_Tensors] = []

    def decode(self, data: bytes) -> Descriptor:
        """Each request has its own metadata, so that part is read without the reader's calls."""
        for tensors in self._known:
            if data.startswith(tensors.data):
                break
        else:
            tensors = self._decode_tensors(data)
        metadata: dict[str, str] = {}
        offset = len(tensors.data) + 4
        try:
            (count,) = _length_at(data, offset - 4)
            if count > self._max_entries or len(data) > self._max_bytes:
                _counted(count, self._max_entries, "metadata entries")
                _counted(len(data), self._max_bytes, "bytes of descriptor")
            for _ in range(count):
                middle = offset + 4 + _length_at(data, offset)[0]
                end = middle + 4 + _length_at(data, middle)[0]
                metadata[data[offset + 4 : middle].decode()] = data[middle + 4 : end].decode()
                offset = end
        except struct.error:
            raise violation("a descriptor is cut short") from None
        except UnicodeDecodeError:
            raise violation("a descriptor's text is not UTF-8") from None
        if offset > len(data):
            raise violation("a descriptor is cut short")
        if len(metadata) < count:
            raise violation("two metadata entries have one key")
        return Descriptor(data, tensors.specs, metadata, tensors.payload_bytes)

    def _decode_tensors(self, data: bytes) -> _Tensors:
        reader = _Reader(data)
        specs: dict[str, Spec] = {}
        longest_name = payload_bytes = 0
        for _ in range(_counted(reader.unpack("<I")[0], self._limits.tensors, "tensors")):
            (name_bytes,) = reader.unpack("<H")
            name, spec = reader.text(name_bytes), reader.spec(self._limits.rank)
            if name in specs:
                raise violation("two tensors have one name")
            specs[name] = spec
            longest_name = max(longest_name, name_bytes)
            payload_bytes += spec.nbytes
        tensors = _Tensors(data[: reader.offset], specs, min(payload_bytes, 1 << 64))
        if excess := self._limits.first_excess(Limits(0, 0, 0, longest_name, 0, tensors.payload_bytes)):
            raise violation(f"a message's {excess}")
        small = [each for each in self._known if len(each.data) <= _SMALL_BYTES][:_MAX_REMEMBERED_SMALL]
        self._known = [tensors, *small] if len(specs) <= _MAX_REMEMBERED_TENSORS else small
        return tensors


def _counted(count: int, limit: int, what: str) -> int:
    if count > limit:
        raise violation(f"a message has {count} {what}, and the limit is {limit}")
    return count


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.offset = 0

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self._take(struct.calcsize(layout)))

    def text(self, length: int) -> str:
        try:
            return self._take(length).decode()
        except UnicodeDecodeError:
            raise violation("a descriptor's text is not UTF-8") from None

    def spec(self, max_rank: int) -> Spec:
        code, rank = self._take(2)
        if code not in BY_CODE:
            raise violation(f"dtype {code} is unknown")
        if rank > max_rank:
            raise violation(f"a tensor's rank is {rank}, and the limit is {max_rank}")
        spec = Spec(BY_CODE[code], self.unpack(f"<{rank}Q"))
        if any(dimension >> 63 for dimension in spec.shape):
            raise violation("a dimension is 2^63 or more")
        if spec.bits % 8:
            raise violation(f"{spec} is not a whole number of bytes")
        return spec

    def _take(self, length: int) -> bytes:
        start, self.offset = self.offset, self.offset + length
        if self.offset > len(self._data):
            raise violation("a descriptor is cut short")
        return self._data[start : self.offset]
