"""Ray's object store: `put` in the driver, and a read-only view of the one copy in each actor.

    ray_store.py BUILT VARIANT TEST WORK BYTES WINDOW WARMUP_S SECONDS ADDRESS    # as ../native/workload.h
    ray_store.py BUILT model BYTES TENSORS READERS                                # as ../../model expects

BUILT holds fresh.so, so that the writing and reading is that of the native drivers.
"""

import importlib
import json
import os
import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy
from contents import Contents
from numpy.typing import NDArray

# Ray reads some of these as it is imported. The first keeps it from looking for a route to other hosts.
os.environ.update(
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO="0",
    RAY_TMPDIR="/dev/shm",
)
ray: Any = importlib.import_module("ray")  # By name, so that this file type-checks without Ray.

Bytes = NDArray[numpy.uint8]
MIN_ROUND_TRIPS, ACKS_PER_WINDOW = 10, 4


class End:
    """`put` copies at once, so new messages need only one buffer. Posted ones cost a second copy."""

    def __init__(self, built: str, work: str, size: int, window: int) -> None:
        self.contents = Contents(built, work == "fresh")
        self.out = [numpy.ones(size, numpy.uint8) for _ in range(window if work == "posted" else 1)]
        self.posted = [numpy.ones(size, numpy.uint8) for _ in range(window if work == "posted" else 0)]

    def produce(self, number: int) -> Bytes:
        return self.contents.write(self.out[number % len(self.out)], number)

    def consume(self, data: Bytes, number: int) -> None:
        if self.posted:
            numpy.copyto(inbox := self.posted[number % len(self.posted)], data)
            data = inbox
        self.contents.check(data, number)

    def echo(self, data: Bytes, number: int) -> Bytes:
        self.consume(data, number)
        return self.produce(number)


class Reader:
    def __init__(self, built: str) -> None:
        self.contents = Contents(built, fresh=True)
        self.model: list[Bytes] = []

    def hold(self, model: list[Bytes]) -> None:
        self.model = model

    def read(self, seed: int) -> None:
        for index, tensor in enumerate(self.model):
            self.contents.check(tensor, seed + index)


def start_ray(store_bytes: int) -> None:
    # Parts of Ray may listen on every address, or ask cloud metadata services about the host.
    if "PEERS_ISOLATED" not in os.environ:
        sys.exit("run this under ../isolate")
    ray.init(
        address="local",
        include_dashboard=False,
        log_to_driver=False,
        logging_level="error",
        object_store_memory=store_bytes + (256 << 20),
        _node_ip_address="127.0.0.1",
    )


def exchange(built: str, test: str, work: str, size: int, window: int, warmup_s: float, seconds: float) -> None:
    start_ray(4 * (window + 1) * size)
    here, there = End(built, work, size, window), ray.remote(End).remote(built, work, size, window)
    sent = 0

    def send(method: Any) -> Any:
        nonlocal sent
        data = here.produce(sent)
        sent += 1
        return method.remote(data, sent - 1)  # Ray sends a small argument with the call, and puts a large one.

    def pingpong(deadline_ns: int) -> dict[str, int]:
        times: list[int] = []
        while (start_ns := time.monotonic_ns()) < deadline_ns or len(times) < MIN_ROUND_TRIPS:
            here.consume(ray.get(send(there.echo)), sent - 1)
            times.append(time.monotonic_ns() - start_ns)
        times.sort()
        return {"messages": len(times), "p50_ns": times[len(times) // 2], "p99_ns": times[len(times) * 99 // 100]}

    def stream(deadline_ns: int) -> dict[str, int]:
        first, start_ns = sent, time.monotonic_ns()
        batch = range(window // ACKS_PER_WINDOW)
        unanswered = deque([send(there.consume) for _ in batch] for _ in range(ACKS_PER_WINDOW))
        while unanswered:
            ray.get(unanswered.popleft())
            if time.monotonic_ns() < deadline_ns:
                unanswered.append([send(there.consume) for _ in batch])
        return {"messages": sent - first, "ns": time.monotonic_ns() - start_ns}

    phase: Callable[[int], dict[str, int]] = stream if test == "stream" else pingpong
    phase(0)  # The actor's process starts meanwhile.
    phase(time.monotonic_ns() + int(warmup_s * 1e9))
    print(json.dumps(phase(time.monotonic_ns() + int(seconds * 1e9))), flush=True)


def share_models(built: str, size: int, tensors: int, reader_count: int) -> None:
    start_ray(2 * size)
    contents = Contents(built, fresh=True)
    readers = [ray.remote(num_cpus=0)(Reader).remote(built) for _ in range(reader_count)]
    for seed, command in enumerate(sys.stdin):
        if command == "drop\n":
            ray.get([reader.hold.remote([]) for reader in readers])
            print("{}", flush=True)
            continue
        start_ns = time.monotonic_ns()
        tensor_bytes = int(command) // tensors
        model = [contents.write(numpy.empty(tensor_bytes, numpy.uint8), seed + index) for index in range(tensors)]
        written_ns = time.monotonic_ns()
        stored = ray.put(model)
        ray.get([reader.hold.remote(stored) for reader in readers])
        shared_ns = time.monotonic_ns()
        ray.get([reader.read.remote(seed) for reader in readers])
        read_ns = time.monotonic_ns()
        del model, stored
        times = {"write_ns": written_ns - start_ns, "share_ns": shared_ns - written_ns, "read_ns": read_ns - shared_ns}
        print(json.dumps(times), flush=True)


if __name__ == "__main__":
    built, variant, *words = sys.argv[1:]
    if variant == "model":
        share_models(built, *map(int, words))
    else:
        exchange(built, words[0], words[1], int(words[2]), int(words[3]), float(words[4]), float(words[5]))
