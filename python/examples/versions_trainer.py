"""Trains one linear layer, and publishes it at HOST:PORT after each step. A second replica joins after step 3."""

import sys
import time

import torch

import tensorferry

WIDTH = 1024
PATIENCE_S = 120


def main(address: str) -> None:
    model = torch.nn.Linear(WIDTH, WIDTH)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    def train() -> None:
        optimizer.zero_grad()
        model(torch.ones(WIDTH)).square().sum().backward()
        optimizer.step()

    with tensorferry.Publisher.listen(address) as publisher:
        print("listening on", publisher.address, flush=True)
        for step in range(1, 4):
            train()
            publisher.publish("policy", model.state_dict(), step)
            publisher.wait_held("policy", step, 1, timeout=PATIENCE_S)
        print("version 3 is on 1 replica, and another may join", flush=True)

        publisher.wait_held("policy", 3, 2, timeout=PATIENCE_S)
        for replica in publisher.subscribers("policy"):
            print(replica.name, "has version", replica.number)
        for step in (4, 5):
            train()
            publisher.publish("policy", model.state_dict(), step)

        while publisher.subscribers("policy"):  # They leave once they have version 5.
            time.sleep(0.1)
        print("both replicas have left with version 5")


if __name__ == "__main__":
    main(sys.argv[1])
