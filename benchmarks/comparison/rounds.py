"""Runs us and the peers in turn, in groups of cells that differ only in size."""

import json
import os
import platform
import re
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby, product
from pathlib import Path
from typing import NamedTuple

from .targets import OTHER_BUILD, PINGPONG, POSTED, SIZES, TARGETS, Cell, Line, Results, is_peer, our_name, targets_of

ROOT = Path(__file__).resolve().parents[2]
PEERS = str(ROOT / "benchmarks/peers/run")


class Turn(NamedTuple):
    name: str
    cells: list[Cell]
    launcher: str = ""  # A peer has none.
    dispatcher: str = "loop"


def launcher_of(checkout: Path) -> str:
    return str(checkout.resolve() / "bin/tensorferry")


LAUNCHER = launcher_of(ROOT)


def output(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def java() -> str:
    return str(Path(home, "bin/java")) if (home := os.environ.get("JAVA_HOME")) else "java"


def known_peers() -> dict[str, str]:
    """Each peer's medium."""
    return dict(line.split() for line in output(PEERS, "--list").splitlines())


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} CPUs, {gibibytes:.0f} GiB, "
        f"Linux {platform.release()}, {output(java(), '--version').splitlines()[0]}; "
        f"load average {os.getloadavg()[0]:.1f} at the start, {datetime.now(UTC):%Y-%m-%d}"
    )


def cells(args: Namespace) -> list[Cell]:
    """Those that the options select, with the cells of a group next to each other and the smallest first."""
    if args.every_cell:
        return sorted(map(Cell._make, product(args.media, args.works, args.tests, set(args.sizes or SIZES))))
    return [
        cell
        for cell in sorted({target.cell for target in TARGETS})
        if cell.medium in args.media
        and cell.work in args.works
        and cell.test in args.tests
        and (not args.sizes or cell.size in args.sizes)
    ]


def peers_in(cell: Cell, media: dict[str, str], args: Namespace, first_round: Results) -> list[str]:
    def wanted(name: str) -> bool:
        if args.peers:
            return name in args.peers
        if name.endswith("-one-receive") and (cell.test == PINGPONG or cell.work == POSTED):
            return False  # It differs from its namesake only in a stream of new messages.
        return (args.every_cell and is_peer(name)) or any(target.faces(name) for target in targets_of(cell))

    dropped = {*args.without, *(() if args.all else first_round.outclassed(cell))}
    return [name for name, medium in media.items() if medium == cell.medium and wanted(name) and name not in dropped]


def schedule(group: list[Cell], media: dict[str, str], args: Namespace, first_round: Results) -> list[Turn]:
    """Ours are in the middle, so that no peer runs long before or after them."""
    medium = group[0].medium
    peers = [Turn(name, [cell]) for cell in group for name in peers_in(cell, media, args, first_round)]
    ours = [Turn(our_name(medium, "loop"), group, LAUNCHER)]
    for target in (target for cell in group for target in targets_of(cell) if target.against == OTHER_BUILD):
        ours.append(Turn(our_name(medium, target.dispatcher), [target.cell], LAUNCHER, target.dispatcher))
        if args.against:
            name = our_name(medium, target.dispatcher, OTHER_BUILD[0])
            ours.append(Turn(name, [target.cell], launcher_of(args.against), target.dispatcher))
    return peers[: len(peers) // 2] + ours + peers[len(peers) // 2 :]


def bench(turn: Turn, options: list[str]) -> str:
    """One fresh pair of JVMs serves all of a turn's cells."""
    command = [turn.launcher, "bench", f"--provider={turn.cells[0].medium}"]
    with subprocess.Popen([*command, "--listen=127.0.0.1:0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            address = server.stdout.readline().removeprefix("listening on ").strip()
            return output(*command, f"--to={address}", "--json", f"--dispatchers={turn.dispatcher}", *options)
        finally:
            server.kill()


def measure(turn: Turn, args: Namespace) -> list[Line]:
    medium, work, test, _ = turn.cells[0]
    sizes = [cell.size for cell in turn.cells]
    options = [f"--tests={test}", f"--sizes={','.join(map(str, sizes))}", f"--seconds={args.seconds}"]
    # Another build may know no --work, and spell --warmup otherwise. It keeps its default, and so do we against it.
    options += [] if work == POSTED else [f"--work={work}"]
    options += [f"--warmup={args.warmup}s"] if turn.launcher and turn.dispatcher == "loop" else []
    named = {"peer": turn.name, "medium": medium, "work": work, "test": test}
    try:
        text = bench(turn, options) if turn.launcher else output(PEERS, turn.name, *options)
        return [{**json.loads(line), **named} for line in text.split("\n")]
    except (subprocess.CalledProcessError, ValueError) as why:
        return [{**named, "bytes": size, "failure": str(why)} for size in sizes]


def build(args: Namespace) -> None:
    """Builds all that will run, so that nothing fails for that later, or compiles amid the measurements."""
    media = known_peers()
    if peers := {name for cell in cells(args) for name in peers_in(cell, media, args, Results([]))}:
        output(PEERS, "--build", *sorted(peers))
    for launcher in [LAUNCHER, *([launcher_of(args.against)] if args.against else [])]:
        output(launcher, "--help")


def run(args: Namespace) -> Iterator[Line]:
    media = known_peers()
    first_round: list[Line] = []
    for number in range(1, args.rounds + 1):
        so_far = Results(first_round)
        for _, group in groupby(cells(args), key=lambda cell: cell._replace(size=0)):
            turns = schedule(list(group), media, args, so_far)
            # Reversed every other round, so that nobody always runs after the same neighbour.
            for turn in turns if number % 2 else reversed(turns):
                for measured in measure(turn, args):
                    line = {"round": number, **measured}
                    print(json.dumps(line), file=sys.stderr)
                    if number == 1:
                        first_round.append(line)
                    yield line
