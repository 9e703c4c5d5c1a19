"""The hand-over's records: where a payload lies in shared files, and how it comes back."""

import struct
from typing import NamedTuple

from .._values.errors import violation
from . import control_frames
from .specs import Spec

LENT, GIVEN, SEALED = range(3)
DONE, IN_USE_FOR_EVER, NOT_WANTED, NOT_POSSIBLE = range(4)
"""How a message is returned."""

MAX_PLACES = 16_384
MAX_HOPS = 256
PLACE = struct.Struct("<QQQIHH")
RETURNED = struct.Struct("<QB")


class Place(NamedTuple):
    file: int
    offset: int
    length: int
    descriptor: int
    kind: int
    hops: int


def alignment(spec: Spec, size: int) -> int:
    """What the offset of a given or sealed tensor is a multiple of."""
    return 64 if size >= 4096 else max(1, spec.dtype.bits // 8)


def encode(places: list[Place], longest_body: int) -> list[bytes]:
    data, step = b"".join([PLACE.pack(*each) for each in places]), longest_body // PLACE.size * PLACE.size
    return [
        control_frames.record(control_frames.PLACES, data[start : start + step], start == 0)
        for start in range(0, len(data), step)
    ]


def decode(data: bytes, payload_bytes: int) -> list[Place]:
    places = [*map(Place._make, PLACE.iter_unpack(data))]
    total = 0
    for place in places:
        if not place.length or place.kind > SEALED or (place.kind == LENT) != (places[0].kind == LENT):
            raise violation("a place is empty, of an unknown kind, or lent beside one that is not")
        total += place.length
    if total != payload_bytes:
        raise violation("a message's places do not add up to its payload")
    return places


def returned(message: int, how: int) -> bytes:
    return control_frames.record(control_frames.RETURN, RETURNED.pack(message, how))
