"""Streams 64 MiB messages between Python and the JVM, against JVM to JVM on tcp, and prints a Markdown table."""

import argparse
import os
import statistics
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

import numpy
import tensorferry

ELEMENTS = (64 << 20) // 8
WARM_UP_ROUNDS = 2
TARGET = 0.8
BASELINE = "JVM to JVM"


class Jvm:
    """A StreamPeer process."""

    def __init__(self, stack: ExitStack) -> None:
        java = os.path.join(os.environ["JAVA_HOME"], "bin", "java") if "JAVA_HOME" in os.environ else "java"
        options = ["--enable-native-access=ALL-UNNAMED", "-XX:+UseSerialGC", "-Xmx512m"]
        command = [java, *options, "io.tensorferry.benchmarks.StreamPeer"]
        self._process = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        self.address = self._read()

    def stream(self, address: str, seconds: float) -> float:
        print(address, seconds, file=self._process.stdin, flush=True)
        return float(self._read())

    def _read(self) -> str:
        assert self._process.stdout is not None
        if line := self._process.stdout.readline().strip():
            return line
        raise SystemExit("a JVM has ended")


def stream(channel: tensorferry.Channel, source: object, seconds: float, *, confirm: bool) -> float:
    """Bytes per second, until the last message is delivered."""
    start, count, is_last = time.perf_counter(), 0, False
    while not is_last:
        is_last = time.perf_counter() - start >= seconds
        channel.send({"x": source}, confirm=confirm or is_last)
        count += 1
    return count * ELEMENTS * 8 / (time.perf_counter() - start)


def start_sink(settings: tensorferry.Settings, into: dict[str, object] | None) -> str:
    listener = tensorferry.listen(":0", settings)

    def drain() -> None:
        with listener.accept() as channel, suppress(EOFError, tensorferry.ChannelError):
            while True:
                values = channel.receive(into=into)["x"]
                if values[-1] != ELEMENTS - 1:
                    raise ValueError("a message is damaged")
                values[-1] = 0  # The memory is used again.

    threading.Thread(target=drain, daemon=True).start()
    return listener.address


def measure(rows: dict[str, Callable[[], float]], rounds: int) -> None:
    samples = [{name: sample() for name, sample in rows.items()} for _ in range(WARM_UP_ROUNDS + rounds)]
    rates = {name: [each[name] / 1e9 for each in samples[WARM_UP_ROUNDS:]] for name in rows}
    print(f"| 64 MiB stream | GB/s | Range | Of {BASELINE} | At least {TARGET} |\n|---|---|---|---|---|")
    for name, each in rates.items():
        ratio = statistics.median(each) / statistics.median(rates[BASELINE])
        verdict = "" if name == BASELINE else "met" if ratio >= TARGET else "missed"
        print(
            f"| {name} | {statistics.median(each):.2f} | {min(each):.2f} to {max(each):.2f} | {ratio:.2f} | {verdict} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/python/run", description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, choices=range(1, 100), metavar="N", help="default: 7")
    parser.add_argument("--seconds", type=float, default=1, metavar="S", help="the length of a sample (default: 1)")
    arguments = parser.parse_args()
    seconds = arguments.seconds
    source = numpy.arange(ELEMENTS, dtype=numpy.int64)
    new_arrays = start_sink(tensorferry.Settings(), None)
    given_array = start_sink(tensorferry.Settings(budget=0), {"x": numpy.empty_like(source)})
    with ExitStack() as stack:
        sender, receiver = Jvm(stack), Jvm(stack)
        channel = stack.enter_context(tensorferry.connect(receiver.address))
        rows = {
            BASELINE: lambda: sender.stream(receiver.address, seconds),
            "Python to JVM": lambda: stream(channel, source, seconds, confirm=True),
            "Python to JVM, `confirm=False`": lambda: stream(channel, source, seconds, confirm=False),
            "JVM to Python": lambda: sender.stream(new_arrays, seconds),
            "JVM to Python, `into` with `budget=0`": lambda: sender.stream(given_array, seconds),
        }
        measure(rows, arguments.rounds)


if __name__ == "__main__":
    main()
