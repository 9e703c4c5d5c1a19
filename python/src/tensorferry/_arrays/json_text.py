"""The JSON in a message's metadata."""

import json
from typing import Any

import numpy

_STEPS = bytes(1 if each in b"[{" else 255 for each in range(256))
_NOT_BRACKETS = bytes(each for each in range(256) if each not in b"[]{}")


def write(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), check_circular=False)


def read(text: str, levels: int) -> Any:
    """Raises ValueError. It counts the levels first, since the parser recurses on the C stack."""
    if text.count("[") + text.count("{") > levels:
        outside_strings = "".join(text.replace("\\\\", "").replace('\\"', "").split('"')[::2])
        steps = numpy.frombuffer(outside_strings.encode().translate(_STEPS, _NOT_BRACKETS), numpy.int8)
        if steps.cumsum(dtype=numpy.int32).max(initial=0) > levels:
            raise ValueError("it is nested too deeply")
    return json.loads(text)
