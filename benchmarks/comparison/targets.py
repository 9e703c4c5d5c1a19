"""The speed targets, and how a run's lines are judged against them."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median
from typing import Any, NamedTuple

KIB, MIB = 1 << 10, 1 << 20
SIZES = (64, 64 * KIB, MIB, 64 * MIB)
MEDIA = ("shm", "tcp")
PINGPONG, STREAM = TESTS = ("pingpong", "stream")
DROP_FACTOR = 1.5

# What a target compares with: one of these, or the best peer whose name starts with the given text.
BEST, OWN_LOOP, OWN_P50 = "best", "on the loop", "own p50"
ARTERY = "artery-tcp"

Line = dict[str, Any]


class Cell(NamedTuple):
    test: str
    size: int
    medium: str

    @property
    def figure(self) -> str:
        return "rtt_p50_us" if self.test == PINGPONG else "msgs_per_s"

    def cost(self, value: float) -> float:
        """Lower is better, whichever the test."""
        return value if self.test == PINGPONG else 1 / value


class Target(NamedTuple):
    cell: Cell
    against: str
    limit: float | None  # None: only reported
    dispatcher: str = "loop"

    @property
    def peer_cell(self) -> Cell:
        """Artery has no shared memory, so both of our providers face its TCP figure."""
        return self.cell._replace(medium="tcp") if self.against == ARTERY else self.cell


def _targets() -> Iterable[Target]:
    limits = {
        (PINGPONG, "shm"): (0.1, 0.8, 1.0, 0.85),
        (PINGPONG, "tcp"): (1.0, 0.5, 1.0, 0.95),
        (STREAM, "shm"): (12, 1.1, 1.1, 1.15),
        (STREAM, "tcp"): (2, 1.2, 1.0, 1.0),
    }
    for medium, artery_limit in zip(MEDIA, (0.33, 0.6), strict=True):
        for test in TESTS:
            for size, limit in zip(SIZES, limits[test, medium], strict=True):
                cell = Cell(test, size, medium)
                if (size, medium) == (64, "shm"):
                    yield Target(cell, "tensorpipe", limit)
                    yield Target(cell, "ucx", None)
                else:
                    yield Target(cell, BEST, limit)
        small = Cell(PINGPONG, 64, medium)
        yield Target(small, OWN_P50, 4)
        yield Target(small, ARTERY, artery_limit, "default")
        yield Target(small, OWN_P50, 4, "default")
        yield Target(Cell(STREAM, 64 * MIB, medium), OWN_LOOP, 0.9, "default")


TARGETS = tuple(_targets())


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


def our_name(medium: str, dispatcher: str) -> str:
    return f"tensorferry-{medium}" + ("" if dispatcher == "loop" else "-default-dispatcher")


def is_peer(name: str) -> bool:
    return not name.startswith(("tensorferry-", "limit-"))


def is_named(peer: str, cell: Cell, media: Iterable[str] = MEDIA) -> bool:
    """Whether a target for one of our media needs this peer's figure, best or not."""
    return any(t.peer_cell == cell and t.cell.medium in media and peer.startswith(t.against) for t in TARGETS)


class Results:
    """A run's measured lines, by cell and name."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self.cells: dict[Cell, dict[str, list[Line]]] = defaultdict(lambda: defaultdict(list))
        for line in lines:
            if "peer" in line and "failure" not in line:
                self.cells[Cell(line["test"], line["bytes"], line["medium"])][line["peer"]].append(line)

    def median(self, cell: Cell, name: str, figure: str | None = None) -> float | None:
        lines = self.cells.get(cell, {}).get(name)
        return median(float(line[figure or cell.figure]) for line in lines) if lines else None

    def peers(self, cell: Cell) -> dict[str, float]:
        """Each real peer's median, the best first."""
        medians = {
            name: value for name in self.cells.get(cell, {}) if is_peer(name) and (value := self.median(cell, name))
        }
        return dict(sorted(medians.items(), key=lambda peer: cell.cost(peer[1])))

    def outclassed(self, cell: Cell) -> set[str]:
        """The peers that later rounds can do without."""
        costs = {name: cell.cost(value) for name, value in self.peers(cell).items()}
        return {
            name
            for name, cost in costs.items()
            if cost > DROP_FACTOR * min(costs.values()) and not is_named(name, cell)
        }

    def judge(self, target: Target) -> Verdict:
        cell = target.cell
        us = our_name(cell.medium, target.dispatcher)
        ours = self.median(cell, us)
        if target.against == OWN_P50:
            return Verdict(target, self.median(cell, us, "rtt_p99_us"), OWN_P50, ours)
        if target.against == OWN_LOOP:
            return Verdict(target, ours, OWN_LOOP, self.median(cell, our_name(cell.medium, "loop")))
        for name, value in self.peers(target.peer_cell).items():
            if target.against == BEST or name.startswith(target.against):
                return Verdict(target, ours, name, value)
        return Verdict(target, ours, target.against, None)
