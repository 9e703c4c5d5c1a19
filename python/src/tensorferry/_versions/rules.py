"""Which tensors a subscriber wants, and along which dimension ranks have split them."""

import operator
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._values.errors import printable
from .._wire.specs import Spec
from .wire import MAX_COUNT

_MAX_CHARACTERS = 16_384
_MAX_LINES = 256
_MAX_DIMENSION = 63
_SELECTION = re.compile(r"([0-9]{1,18}) ([0-9]{1,18}) ([0-9]{1,18}) (.*)")
_SPLIT = re.compile(r"([0-9]{1,18}) (.*)")


class Rule(NamedTuple):
    literals: list[str]
    """What lies between the pattern's stars."""
    dimension: int
    part: int = 0
    parts: int = 1

    def matches(self, name: str) -> bool:
        """A regular expression could take exponential time."""
        if len(self.literals) == 1:
            return name == self.literals[0]
        first, *middle, last = self.literals
        start, stop = len(first), len(name) - len(last)
        if start > stop or not name.startswith(first) or not name.endswith(last):
            return False
        for literal in middle:
            if (found := name.find(literal, start, stop)) < 0:
                return False
            start = found + len(literal)
        return True


def write(lines: Iterable[tuple[Sequence[int], str]]) -> str:
    """Of each line's numbers and pattern."""
    written = []
    for numbers, pattern in lines:
        if not isinstance(pattern, str) or "\n" in pattern:
            raise ValueError(f"a pattern must be one line of text, not {pattern!r}")
        written.append(" ".join([*(str(operator.index(each)) for each in numbers), pattern]))
    return "\n".join(written)


def selection(text: str) -> list[Rule]:
    return _read(text, _SELECTION, "DIMENSION INDEX COUNT PATTERN") if text else [Rule(["", ""], 0)]


def split(text: str) -> list[Rule]:
    return _read(text, _SPLIT, "DIMENSION PATTERN") if text else []


def find(rules: list[Rule], name: str) -> Rule | None:
    return next((rule for rule in rules if rule.matches(name)), None)


def check_cut(name: str, spec: Spec, dimension: int) -> None:
    if dimension >= len(spec.shape) or spec.dtype.bits < 8:
        raise ValueError(
            f"tensor '{printable(name)}' is {spec}, which cannot be cut along dimension {dimension}: "
            "use a pattern that leaves it whole"
        )


def resized(spec: Spec, dimension: int, size: int) -> Spec:
    return Spec(spec.dtype, (*spec.shape[:dimension], size, *spec.shape[dimension + 1 :]))


def _read(text: str, form: re.Pattern[str], words: str) -> list[Rule]:
    if len(text) > _MAX_CHARACTERS or text.count("\n") >= _MAX_LINES:
        raise ValueError(f"patterns are limited to {_MAX_LINES}, and to {_MAX_CHARACTERS} characters: use * in them")
    rules = []
    for line in text.split("\n"):
        match = form.fullmatch(line)
        rule = match and Rule(match.groups()[-1].split("*"), *map(int, match.groups()[:-1]))
        if not rule or rule.dimension > _MAX_DIMENSION or not rule.part < rule.parts <= MAX_COUNT:
            raise ValueError(
                f"'{printable(line)}' is not {words}: a dimension is from 0 to {_MAX_DIMENSION}, "
                f"and an index from 0 to below its count, which is at most {MAX_COUNT}"
            )
        rules.append(rule)
    return rules
