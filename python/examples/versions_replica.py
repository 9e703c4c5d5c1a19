"""Serves the model of the trainer at HOST:PORT, on each version that it gets, up to the number LAST."""

import sys

import torch

import tensorferry

WIDTH = 1024


def main(address: str, last: int) -> None:
    model = torch.nn.Linear(WIDTH, WIDTH)
    with tensorferry.Subscriber.follow(address, "policy", subscriber="python replica") as subscriber:
        live = tensorferry.LiveModel(subscriber, model)
        while True:
            with live.use(timeout=120) as version, torch.no_grad():
                loss = model(torch.ones(WIDTH)).square().sum()
            print(f"python replica: version {version.number}, loss {loss:.2f}", flush=True)
            if version.number == last:
                return
            subscriber.next(version, timeout=120)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
