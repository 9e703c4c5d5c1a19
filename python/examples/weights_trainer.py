"""Trains one linear layer, and publishes each version through the weights example's gateway at HOST:PORT.

It trains with PyTorch if that is installed, and with NumPy otherwise.
"""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy

import tensorferry

try:
    import torch
except ImportError:
    torch = None

WIDTH = 1024
VERSIONS = 3
LEARNING_RATE = 1e-4


def train_with_pytorch() -> Iterator[Mapping[str, Any]]:
    model = torch.nn.Linear(WIDTH, WIDTH)
    optimizer = torch.optim.SGD(model.parameters(), lr=LEARNING_RATE)
    for _ in range(VERSIONS):
        optimizer.zero_grad()
        model(torch.ones(WIDTH)).square().sum().backward()
        optimizer.step()
        yield model.state_dict()


def train_with_numpy() -> Iterator[Mapping[str, Any]]:
    weight = numpy.random.default_rng().normal(0, 0.02, (WIDTH, WIDTH)).astype(numpy.float32)
    bias = numpy.zeros(WIDTH, numpy.float32)
    for _ in range(VERSIONS):
        step = LEARNING_RATE * 2 * (weight.sum(axis=1) + bias)
        weight -= step[:, None]
        bias -= step
        yield {"weight": weight, "bias": bias}


def main(address: str) -> None:
    train = train_with_pytorch if torch else train_with_numpy
    settings = tensorferry.Settings(name="trainer", handshake_timeout=60, peer_timeout=60)
    with tensorferry.connect(address, settings) as channel:
        for version, state_dict in enumerate(train(), start=1):
            served = channel.ask(state_dict, {"version": str(version)}, timeout=120)

            expected = numpy.asarray(state_dict["weight"].sum(1) + state_dict["bias"])
            if not numpy.allclose(served["output"], expected, atol=1e-3):
                sys.exit(f"the replicas' prediction is not that of version {version}")
            print(f"the replicas predict as version {version} does")


if __name__ == "__main__":
    main(sys.argv[1])
