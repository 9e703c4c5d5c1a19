"""A message's names, dtypes, shapes and metadata, as bytes."""

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._values.errors import encode_text, violation
from .._values.settings import MAX_PAYLOAD_BYTES
from .specs import BY_CODE, Spec

REUSABLE_BYTES = 8192
MESSAGE_COST = 256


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


class Descriptor(NamedTuple):
    specs: Mapping[str, Spec]
    metadata: Mapping[str, str]
    needs: Limits
    """The lowest limits that let this message through."""


def encode(specs: Mapping[str, Spec], metadata: Mapping[str, str]) -> tuple[bytes, Limits]:
    """Returns the bytes, and the lowest limits that let the message through."""
    parts = [struct.pack("<I", len(specs))]
    longest_name = rank = payload_bytes = 0
    for name, spec in specs.items():
        text = encode_text(name, "a tensor's name")
        if len(text) > Limits().nameBytes:
            raise ValueError(f"a tensor's name has {len(text)} bytes, and the limit is {Limits().nameBytes}")
        layout = f"<H{len(text)}sBB{len(spec.shape)}Q"
        parts.append(struct.pack(layout, len(text), text, spec.dtype.code, len(spec.shape), *spec.shape))
        longest_name, rank = max(longest_name, len(text)), max(rank, len(spec.shape))
        payload_bytes += spec.nbytes
    parts.append(struct.pack("<I", len(metadata)))
    for entry in metadata.items():
        for text in (encode_text(each, "metadata") for each in entry):
            parts += (struct.pack("<I", len(text)), text)
    data = b"".join(parts)
    needs = Limits(len(data), len(specs), len(metadata), longest_name, rank, payload_bytes)
    if excess := Limits().first_excess(needs):
        raise ValueError(f"no peer takes this message, so split it: {excess}")
    return data, needs


def decode(data: bytes, limits: Limits) -> Descriptor:
    reader = _Reader(data)
    specs: dict[str, Spec] = {}
    longest_name = rank = payload_bytes = 0
    for _ in range(reader.count(limits.tensors, "tensors")):
        (name_bytes,) = reader.unpack("<H")
        name, spec = reader.text(name_bytes), reader.spec(limits.rank)
        if name in specs:
            raise violation("two tensors have one name")
        specs[name] = spec
        longest_name, rank = max(longest_name, name_bytes), max(rank, len(spec.shape))
        payload_bytes += spec.nbytes
    metadata: dict[str, str] = {}
    for _ in range(reader.count(limits.metadataEntries, "metadata entries")):
        key, value = reader.text(*reader.unpack("<I")), reader.text(*reader.unpack("<I"))
        if key in metadata:
            raise violation("two metadata entries have one key")
        metadata[key] = value
    needs = Limits(len(data), len(specs), len(metadata), longest_name, rank, min(payload_bytes, 1 << 64))
    if excess := limits.first_excess(needs):
        raise violation(f"a message's {excess}")
    return Descriptor(specs, metadata, needs)


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._offset = 0

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self._take(struct.calcsize(layout)))

    def count(self, limit: int, what: str) -> int:
        count: int = self.unpack("<I")[0]
        if count > limit:
            raise violation(f"a message has {count} {what}, and the limit is {limit}")
        return count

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
        start, self._offset = self._offset, self._offset + length
        if self._offset > len(self._data):
            raise violation("a descriptor is cut short")
        return self._data[start : self._offset]
