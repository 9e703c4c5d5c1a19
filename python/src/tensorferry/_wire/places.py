"""The hand-over's records: where a payload lies in shared files, and how it comes back."""

import struct
from typing import Any

from .._values.errors import violation
from . import control_frames
from .specs import Spec

LENT, GIVEN, SEALED = range(3)
DONE, IN_USE_FOR_EVER, NOT_WANTED, NOT_POSSIBLE = range(4)
"""How a message is returned."""

MAX_PLACES = 16_384
MAX_HOPS = 256
PLACE = struct.Struct("<QQQIHH")
_KIND_OFFSET = 28
RETURNED = struct.Struct("<QB")


Place = tuple[int, int, int, int, int, int]
"""The file's id, the offset, the length, the file's descriptor, the kind and the hops."""


def alignment(spec: Spec, size: int) -> int:
    """What the offset of a given or sealed tensor is a multiple of."""
    return 64 if size >= 4096 else max(1, spec.dtype.bits // 8)


def records(data: bytes, longest_body: int) -> list[bytes]:
    step = longest_body // PLACE.size * PLACE.size
    return [
        control_frames.record(control_frames.PLACES, data[start : start + step], start == 0)
        for start in range(0, len(data), step)
    ]


def are_lent(data: bytes) -> bool:
    return data[_KIND_OFFSET : _KIND_OFFSET + 2] == b"\0\0"


def decode(data: bytes, payload_bytes: int) -> list[Place]:
    places: list[Any] = [*PLACE.iter_unpack(data)]
    is_lent = places[0][4] == LENT
    for _, _, length, _, kind, _ in places:
        if not length or kind > SEALED or (kind == LENT) != is_lent:
            raise violation("a place is empty, of an unknown kind, or lent beside one that is not")
        payload_bytes -= length
    if payload_bytes:
        raise violation("a message's places do not add up to its payload")
    return places


def returned(message: int, how: int) -> bytes:
    return control_frames.record(control_frames.RETURN, RETURNED.pack(message, how))
