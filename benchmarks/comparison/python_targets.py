"""The contenders and targets of python/run, and the table that judges a run by them."""

from collections.abc import Iterator
from typing import NamedTuple

from .report import cell_label, figure, number, row
from .targets import KIB, MIB, PINGPONG, Cell, Results

HOST, TCP = MEDIA = ("host", "tcp")
PLAIN, SHAREABLE, GIVEN = WORKS = ("plain", "shareable", "given")
SIZES = (64, 64 * KIB, MIB, 64 * MIB)
OURS = ("tensorferry-python", "tensorferry-jvm")


class Contender(NamedTuple):
    name: str
    medium: str
    module: str  # in python/contenders
    works: tuple[str, ...] = (PLAIN,)


# Ours are amid their peers, so that none runs long before or after them.
CONTENDERS = (
    Contender("ray", HOST, "ray_actor"),
    Contender("flight", HOST, "flight"),
    Contender("shared-memory", HOST, "shared_memory", (PLAIN, SHAREABLE)),
    *(Contender(name, HOST, "ours", WORKS) for name in OURS),
    Contender("pyzmq", HOST, "pyzmq"),
    Contender("grpc", HOST, "grpcio"),
    Contender("grpc", TCP, "grpcio"),
    Contender("pyzmq", TCP, "pyzmq"),
    *(Contender(name, TCP, "ours") for name in OURS),
    Contender("gloo", TCP, "gloo"),
    Contender("flight", TCP, "flight"),
)
TCP_PEERS = tuple(each.name for each in CONTENDERS if each.medium == TCP and each.name not in OURS)


class Target(NamedTuple):
    cell: Cell
    against: tuple[str, ...]  # The best of these. With none, our own figure at 64 B.
    limit: float | None  # None: only reported


def targets(sizes: list[int]) -> Iterator[Target]:
    def cell(work: str, size: int, medium: str = HOST) -> Cell:
        return Cell(medium, work, PINGPONG, size)

    for size, peer, limit in (
        (64, "pyzmq", 0.6),
        (64, "flight", 0.25),
        (64, "grpc", 0.25),
        (MIB, "pyzmq", 0.5),
        (64 * MIB, "pyzmq", 0.2),
        (64 * MIB, "shared-memory", 1.2),
    ):
        yield Target(cell(PLAIN, size), (peer,), limit)
    for size in sizes:
        if size != 64:
            yield Target(cell(GIVEN, size), (), 2)
            yield Target(cell(SHAREABLE, size), (), None)
            yield Target(cell(SHAREABLE, size), ("shared-memory",), None)
    for size in sizes:
        yield Target(cell(PLAIN, size, TCP), TCP_PEERS, 1)


def rivals(results: Results, target: Target, us: str) -> dict[str, float]:
    """The medians that we are compared with."""
    cell = target.cell
    if target.against:
        return {name: median for name in target.against if (median := results.median(cell, name))}
    # A shareable array of 64 B may cost more than a plain one, which must not make the target easier.
    small = {f"own {work} 64 B": results.median(cell._replace(work=work, size=64), us) for work in (PLAIN, cell.work)}
    return {name: median for name, median in small.items() if median}


def table(results: Results) -> list[str]:
    text = [row("Cell", "To", "Tensorferry", "Against", "Its figure", "Ratio", "Target", "Result")]
    text += ["|---|---|--:|---|--:|--:|--:|---|"]
    for target in targets(sorted({cell.size for cell in results.cells})):
        for us, far_end in zip(OURS, ("Python", "JVM"), strict=True):
            cell, limit = target.cell, target.limit
            ours, others = results.median(cell, us), rivals(results, target, us)
            if ours and others:
                rival, theirs = min(others.items(), key=lambda each: each[1])
                if len(others) < len(target.against):
                    rival += f" (of {len(others)} of the {len(target.against)})"
                ratio = ours / theirs
                verdict = (f"≤ {limit:g}", "met" if ratio <= limit else "**missed**") if limit else ("", "")
                figures = (figure(cell, ours), rival, figure(cell, theirs), number(ratio))
                text.append(row(cell_label(cell), far_end, *figures, *verdict))
    return text
