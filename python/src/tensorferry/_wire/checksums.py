"""CRC32C, from the optional package `crc32c`."""

import importlib
from collections.abc import Callable
from functools import cache

Checksum = Callable[[bytes | memoryview, int], int]
"""Takes more bytes, and the checksum of those before them."""

REMEDY = "install the Python package crc32c"


@cache
def function() -> Checksum | None:
    try:
        found: Checksum = importlib.import_module("crc32c").crc32c
    except ImportError:
        return None
    return found


def of_all(checksum: Checksum, views: list[memoryview]) -> int:
    value = 0
    for view in views:
        value = checksum(view, value)
    return value
