"""Runs us and the peers in turn, cell by cell."""

import json
import os
import platform
import re
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

from .targets import MEDIA, TARGETS, Cell, Line, Results, is_named, is_peer, our_name

ROOT = Path(__file__).resolve().parents[2]
PEERS = str(ROOT / "benchmarks/peers/run")
LAUNCHER = str(ROOT / "bin/tensorferry")


def output(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def known_peers() -> dict[str, str]:
    """Each peer's medium."""
    return dict(line.split() for line in output(PEERS, "--list").splitlines())


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    java = str(Path(home, "bin/java")) if (home := os.environ.get("JAVA_HOME")) else "java"
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} CPUs, {gibibytes:.0f} GiB, "
        f"Linux {platform.release()}, {output(java, '--version').splitlines()[0]}; "
        f"load average {os.getloadavg()[0]:.1f} at the start, {datetime.now(UTC):%Y-%m-%d}"
    )


def contestants(cell: Cell, media: dict[str, str], args: Namespace, first_round: Results) -> list[str]:
    """Who runs in a cell. Ours are in the middle, so that no peer runs long before or after them."""
    dropped = set() if args.all else first_round.outclassed(cell)
    wanted = cell.medium in args.media
    peers = [
        name
        for name, medium in media.items()
        if medium == cell.medium
        and (name in args.peers if args.peers else is_peer(name))
        and (wanted or is_named(name, cell, args.media))
        and name not in dropped
    ]
    dispatchers = {"loop"} | {target.dispatcher for target in TARGETS if target.cell == cell}
    ours = [our_name(cell.medium, each) for each in sorted(dispatchers, reverse=True) if wanted]
    return peers[: len(peers) // 2] + ours + peers[len(peers) // 2 :]


def measure(name: str, cell: Cell, args: Namespace) -> Line:
    command = [PEERS, name]
    if name.startswith("tensorferry-"):
        dispatcher = "loop" if name == our_name(cell.medium, "loop") else "default"
        command = [LAUNCHER, "bench", "--json", f"--provider={cell.medium}", f"--dispatchers={dispatcher}"]
        command += [] if args.warmup is None else [f"--warmup={args.warmup}s"]
    try:
        line: Line = json.loads(
            output(*command, f"--tests={cell.test}", f"--sizes={cell.size}", f"--seconds={args.seconds}")
        )
        return line
    except (subprocess.CalledProcessError, ValueError) as why:
        return {"peer": name, "medium": cell.medium, "test": cell.test, "bytes": cell.size, "failure": str(why)}


def run(args: Namespace) -> Iterator[Line]:
    media = known_peers()
    first_round: list[Line] = []
    for number in range(1, args.rounds + 1):
        so_far = Results(first_round)
        for cell in map(Cell._make, product(args.tests, args.sizes, MEDIA)):
            names = contestants(cell, media, args, so_far)
            # Reversed every other round, so that nobody always runs after the same neighbour.
            for name in names if number % 2 else reversed(names):
                line = {"round": number, **measure(name, cell, args)}
                print(json.dumps(line), file=sys.stderr)
                if number == 1:
                    first_round.append(line)
                yield line
