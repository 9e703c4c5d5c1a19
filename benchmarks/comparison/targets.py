"""The speed targets, and how a run's lines are judged against them."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median
from typing import Any, NamedTuple

KIB, MIB = 1 << 10, 1 << 20
SIZES = (64, 64 * KIB, MIB, 64 * MIB)
GIVEN_SIZES = (MIB, 16 * MIB, 64 * MIB, 256 * MIB)
MEDIA = ("shm", "tcp")
PINGPONG, STREAM = TESTS = ("pingpong", "stream")
POSTED, GIVEN, FRESH = WORKS = ("posted", "given", "fresh")
DROP_FACTOR = 1.5

# What a target compares with: one of these, or the best of those whose names start with the given texts.
BEST, OWN_SMALL, OWN_FASTEST, OTHER_BUILD = ("best",), ("own 64 B",), ("own fastest size",), ("other-build",)
FLOOR, ICEORYX, UCX, COPIERS = ("limit-no-copy",), ("iceoryx",), ("ucx",), ("ucx", "tensorpipe")

Line = dict[str, Any]


class Cell(NamedTuple):
    medium: str
    work: str
    test: str
    size: int

    @property
    def figure(self) -> str:
        return "rtt_p50_us" if self.test == PINGPONG else "msgs_per_s"

    def cost(self, value: float) -> float:
        """Lower is better, whichever the test."""
        return value if self.test == PINGPONG else 1 / value


def cell_of(line: Line) -> Cell:
    return Cell(line["medium"], line["work"], line["test"], line["bytes"])


class Target(NamedTuple):
    cell: Cell
    against: tuple[str, ...]
    limit: float | None  # None: only reported
    dispatcher: str = "loop"

    def faces(self, name: str) -> bool:
        return is_peer(name) if self.against == BEST else name.startswith(self.against)


def _targets() -> Iterable[Target]:
    for size in (MIB, 64 * MIB):
        for against, limit in ((FLOOR, 0.8), (COPIERS, 1.7), (ICEORYX, 0.9)):
            yield Target(Cell("shm", FRESH, STREAM, size), against, limit)
    yield Target(Cell("shm", GIVEN, PINGPONG, 64), ICEORYX, None)
    for size in GIVEN_SIZES:
        yield Target(Cell("shm", GIVEN, PINGPONG, size), OWN_FASTEST, 1.5)
        yield Target(Cell("shm", GIVEN, PINGPONG, size), OWN_SMALL, 3)
    yield Target(Cell("shm", POSTED, PINGPONG, 64), UCX, 2.5)
    yield Target(Cell("shm", POSTED, STREAM, 64), UCX, 0.5)
    yield Target(Cell("shm", POSTED, PINGPONG, 64), OTHER_BUILD, 0.5, "default")
    for test in TESTS:
        for size in SIZES:
            yield Target(Cell("tcp", FRESH, test, size), BEST, 1)


TARGETS = tuple(_targets())


def targets_of(cell: Cell) -> list[Target]:
    """A cell with no target is reported against its best peer."""
    return [target for target in TARGETS if target.cell == cell] or [Target(cell, BEST, None)]


class Verdict(NamedTuple):
    target: Target
    ours: float | None
    rival: str
    theirs: float | None

    @property
    def ratio(self) -> float | None:
        return None if self.ours is None or self.theirs is None else self.ours / self.theirs

    @property
    def margin(self) -> float | None:
        """How many times better than the target. Below 1 it is missed."""
        if self.ratio is None or self.target.limit is None:
            return None
        return self.target.cell.cost(self.target.limit) / self.target.cell.cost(self.ratio)

    @property
    def result(self) -> str:
        if self.ratio is None:
            return "not measured"
        return "reported" if self.margin is None else "met" if self.margin >= 1 else "missed"


def our_name(medium: str, dispatcher: str, build: str = "tensorferry") -> str:
    return f"{build}-{medium}" + ("" if dispatcher == "loop" else "-default-dispatcher")


def is_peer(name: str) -> bool:
    return not name.startswith(("tensorferry-", "limit-", *OTHER_BUILD))


class Results:
    """A run's measured lines, by cell and name."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self.cells: dict[Cell, dict[str, list[Line]]] = defaultdict(lambda: defaultdict(list))
        for line in lines:
            if "peer" in line and "failure" not in line:
                self.cells[cell_of(line)][line["peer"]].append(line)

    def median(self, cell: Cell, name: str, figure: str | None = None) -> float | None:
        lines = self.cells.get(cell, {}).get(name)
        return median(float(line[figure or cell.figure]) for line in lines) if lines else None

    def rivals(self, target: Target) -> dict[str, float]:
        """The median of each one that the target faces, the best first."""
        cell = target.cell
        medians = {n: value for n in self.cells.get(cell, {}) if target.faces(n) and (value := self.median(cell, n))}
        return dict(sorted(medians.items(), key=lambda rival: cell.cost(rival[1])))

    def outclassed(self, cell: Cell) -> set[str]:
        """The peers that later rounds can do without, since they are near the best for no target."""
        near: set[str] = set()
        for target in targets_of(cell):
            costs = {name: cell.cost(value) for name, value in self.rivals(target).items()}
            near |= {name for name, cost in costs.items() if cost <= DROP_FACTOR * min(costs.values())}
        return {name for name in self.cells.get(cell, {}) if is_peer(name)} - near

    def judge(self, target: Target) -> Verdict:
        cell = target.cell
        us = our_name(cell.medium, target.dispatcher)
        ours = self.median(cell, us)
        if target.against in (OWN_SMALL, OWN_FASTEST):
            sizes = [64] if target.against == OWN_SMALL else GIVEN_SIZES
            own = [value for size in sizes if (value := self.median(cell._replace(size=size), us))]
            return Verdict(target, ours, target.against[0], min(own) if len(own) == len(sizes) else None)
        for name, value in self.rivals(target).items():
            return Verdict(target, ours, name, value)
        return Verdict(target, ours, " or ".join(target.against), None)
