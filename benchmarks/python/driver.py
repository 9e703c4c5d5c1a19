"""One contender's two processes. It runs under ../peers/isolate, which ends them and all that they started.

driver.py BUILT MODULE MEDIUM SECONDS WORK:BYTES... [-- JVM_COMMAND...]    # prints a line of JSON for each cell
driver.py BUILT MODULE MEDIUM                                               # the echo, which prints its address
"""

import importlib
import json
import os
import subprocess
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

from work import DTYPE, End, Exchange

ROW = 8  # elements
LEAST_TRIPS, LEAST_WARM_UP_TRIPS = 5, 2
WARM_UP_S, IDLE_COMPILERS = 0.1, 0.05
# A JVM's passes, and how many at most. Its compilers also idle between their tiers, so the first cell's are long.
JVM_FIRST_WARM_UP, JVM_WARM_UP = (1.25, 4), (0.3, 3)
ANSWERS = os.fdopen(os.dup(1), "w", buffering=1)


def round_trips(exchange: Exchange, end: End, name: str, size: int, seconds: float, least: int) -> list[int]:
    """The nanoseconds of each, sorted. They include writing the request, and reading and dropping the reply."""
    shape = (size // DTYPE.itemsize // ROW, ROW)
    times: list[int] = []
    deadline_ns = time.perf_counter_ns() + seconds * 1e9
    while (start_ns := time.perf_counter_ns()) < deadline_ns or len(times) < least:
        its_name, reply = exchange(name, end.write(name, shape))
        if its_name != name or reply.shape != shape:
            raise ValueError(f"{name} {shape} was answered with {its_name} {reply.shape}")
        end.read(name, reply)
        del reply
        times.append(time.perf_counter_ns() - start_ns)
    return sorted(times)


def compiler_seconds(echo: subprocess.Popen[str] | None) -> float:
    """The CPU time of a JVM's compiler threads. Other processes have none."""
    total = 0.0
    for thread in Path(f"/proc/{echo.pid}/task").iterdir() if echo else ():
        with suppress(OSError):  # It has ended.
            if "Compiler" in (thread / "comm").read_text():
                total += int((thread / "schedstat").read_text().split()[0]) / 1e9
    return total


def measure(built: str, library: str, medium: str, *words: str) -> None:
    seconds, *cells = words[: words.index("--")] if "--" in words else words
    jvm = words[len(cells) + 2 :]
    command = jvm or [sys.executable, __file__, built, library, medium]
    # Ray starts its own. The others' imports overlap with ours.
    echo = None if library == "ray_actor" else subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    module = importlib.import_module(f"contenders.{library}")
    address = echo.stdout.readline().strip() if echo and echo.stdout else ""
    end = End(built)
    exchange = module.connect(medium, address, end)
    for cell in cells:
        name, size = cell.split(":")
        pass_s, passes = (WARM_UP_S, 1) if not jvm else JVM_FIRST_WARM_UP if cell == cells[0] else JVM_WARM_UP
        for _ in range(passes):
            before = compiler_seconds(echo)
            round_trips(exchange, end, name, int(size), pass_s, LEAST_WARM_UP_TRIPS)
            if abs(compiler_seconds(echo) - before) < IDLE_COMPILERS * pass_s:
                break
        times = round_trips(exchange, end, name, int(size), float(seconds), LEAST_TRIPS)
        p50, p99 = (times[len(times) * percent // 100] / 1e3 for percent in (50, 99))
        line = {"work": name, "bytes": int(size), "rtt_p50_us": p50, "rtt_p99_us": p99, "samples": len(times)}
        print(json.dumps(line), file=ANSWERS)
    os._exit(0)  # Not every library would let go of a call that is still open.


def serve(built: str, library: str, medium: str) -> None:
    module = importlib.import_module(f"contenders.{library}")
    module.serve(medium, End(built), lambda address: print(address, file=ANSWERS))


if __name__ == "__main__":
    os.dup2(2, 1)  # Gloo prints there.
    os.chdir("/dev/shm")  # It is isolate's own, so sockets and files there need no names of their own.
    try:
        measure(*sys.argv[1:]) if len(sys.argv) > 4 else serve(*sys.argv[1:])
    except Exception:
        traceback.print_exc()
        os._exit(1)
