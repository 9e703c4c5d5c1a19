"""The Python end of the conversation that Peer.java describes. It dials `ENDPOINT,ENDPOINT_WITH_SECRET`."""

import itertools
import sys

import numpy
from numpy.typing import NDArray

import tensorferry

MESSAGES: list[list[int]] = [[], [0], [1], [25], [1024, 0, 3], [16_385], [75_000, 25, 1 << 18], [(6 << 20) + 1], [2]]
REQUEST = [300]
VERDICT = [7]
DIALLER = 1000
LISTENER = 2000
PATIENCE = 120
SETTINGS = [tensorferry.Settings(), tensorferry.Settings(secret="known to every peer of this test")]


def contents(seed: int, lengths: list[int]) -> tuple[dict[str, NDArray[numpy.int32]], dict[str, str]]:
    tensors = {
        f"t{i}": numpy.arange(length, dtype=numpy.int32) * numpy.int32(1_000_003) + numpy.int32(seed + i)
        for i, length in enumerate(lengths)
    }
    return tensors, {"seed": f"\u2116{seed}"}


def check(message: tensorferry.Message, seed: int, lengths: list[int]) -> None:
    tensors, metadata = contents(seed, lengths)
    assert message.metadata["seed"] == metadata["seed"]
    assert list(message) == list(tensors)
    for name, expected in tensors.items():
        assert message[name].dtype == expected.dtype
        assert numpy.array_equal(message[name], expected), f"{name} of message {seed} is wrong"


def send_all(channel: tensorferry.Channel, seed: int) -> None:
    for i, lengths in enumerate(MESSAGES):
        channel.send(*contents(seed + i, lengths), timeout=PATIENCE)
    check(channel.ask(*contents(seed, REQUEST), timeout=PATIENCE), seed + 1, REQUEST)


def receive_all(channel: tensorferry.Channel, seed: int) -> None:
    for i, lengths in enumerate(MESSAGES):
        check(channel.receive(timeout=PATIENCE), seed + i, lengths)
    request = channel.receive(timeout=PATIENCE)
    check(request, seed, REQUEST)
    channel.reply(request, *contents(seed + 1, REQUEST), timeout=PATIENCE)


def listen() -> None:
    listeners = [tensorferry.listen("127.0.0.1:0", settings) for settings in SETTINGS]
    print("listening on", ",".join(str(listener.address) for listener in listeners), flush=True)
    for listener in itertools.cycle(listeners):
        with listener.accept() as channel:
            receive_all(channel, DIALLER)
            send_all(channel, LISTENER)
            channel.send(*contents(LISTENER, VERDICT), timeout=PATIENCE)


def dial(target: str) -> None:
    for endpoint, settings in zip(target.split(","), SETTINGS, strict=True):
        with tensorferry.connect(endpoint, settings) as channel:
            send_all(channel, DIALLER)
            receive_all(channel, LISTENER)
            check(channel.receive(timeout=PATIENCE), LISTENER, VERDICT)
            assert not list(channel), "one message too many"
        # The release has only tcp, and does not say so.
        assert "shm is not used" in getattr(channel, "provider_reason", "shm is not used")
        print("checked", endpoint, "over", getattr(channel, "provider", "tcp"))


if __name__ == "__main__":
    if len(sys.argv) == 1:
        listen()
    for target in sys.argv[1:]:
        dial(target)
