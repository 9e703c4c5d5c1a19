"""Runs the manual's code, and checks that each of its Python blocks is cut from something that runs."""

import asyncio
import re
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy
import pytest
from support import PATIENT, Open, Pair, Start, read_line

import tensorferry

PACKAGE = Path(__file__).parent.parent
MANUAL = (PACKAGE.parent / "docs/tasks/python.md").read_text("utf-8")
SERVICES = (PACKAGE.parent / "docs/tasks/python-services.md").read_text("utf-8")
VERSIONS = (PACKAGE.parent / "docs/tasks/versions.md").read_text("utf-8")


def stripped(text: str) -> str:
    return "".join(f"\n{line.strip()}" for line in text.splitlines()) + "\n"


def test_every_block_is_an_excerpt() -> None:
    files = [*PACKAGE.glob("examples/hello_*.py"), *PACKAGE.glob("examples/service_*.py"), Path(__file__)]
    files += [PACKAGE / "examples/classifier.py", *PACKAGE.glob("examples/versions_*.py")]
    sources = [stripped(each.read_text("utf-8")) for each in files]
    others = [PACKAGE / "README.md", PACKAGE.parent / "README.md", PACKAGE.parent / "docs/tasks/pytorch.md"]
    others.append(PACKAGE.parent / "docs/tasks/python-workers.md")
    pages = [MANUAL, SERVICES, VERSIONS, *(each.read_text("utf-8") for each in others)]
    blocks = [block for page in pages for block in re.findall(r"^```python\n(.*?)^```", page, re.S | re.M)]

    assert blocks
    assert [block for block in blocks if not any(stripped(block) in source for source in sources)] == []


def test_every_setting_and_public_name_is_documented() -> None:
    names = [*tensorferry.__all__, *(each.name for each in fields(tensorferry.Settings))]

    assert [name for name in names if not re.search(rf"[`.]{name}\b", MANUAL + SERVICES + VERSIONS)] == []


def test_hello(start: Start) -> None:
    receiver = start(str(PACKAGE / "examples/hello_receiver.py"), ":0")
    sender = start(str(PACKAGE / "examples/hello_sender.py"), read_line(receiver).removeprefix("listening on "))

    assert sender.communicate() == ("delivered\n", "")
    assert receiver.communicate() == ("received [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]\n", "")


def test_service(start: Start) -> None:
    with tensorferry.listen(":0") as free:
        address = free.address
    server = start(str(PACKAGE / "examples/service_server.py"), address)
    client = start(str(PACKAGE / "examples/service_client.py"), address)

    assert client.communicate()[0] == "scores [321.0]\n"
    server.terminate()
    assert (*server.communicate(), server.returncode) == ("", "", 0)


def test_asyncio() -> None:
    async def serve(listener: tensorferry.AsyncListener) -> None:
        async with await listener.accept() as channel:
            async for request in channel:
                await channel.reply(request, {"y": request["x"] * 2})

    async def double(address: str, x: object) -> object:
        async with await tensorferry.connect_async(address) as channel:
            reply = await channel.ask({"x": x}, timeout=60)
            return reply["y"]

    async def main() -> object:
        async with await tensorferry.listen_async(":0") as listener:
            return (await asyncio.gather(serve(listener), double(listener.address, numpy.int8(21))))[1]

    assert asyncio.run(main()) == 42


def test_bf16(pair: Pair) -> None:
    pytest.importorskip("ml_dtypes")
    sender, receiver = pair

    sender.send({"x": numpy.array([1, -2], tensorferry.dtype("BF16"))})
    values = receiver.receive()["x"].astype(numpy.float32)

    assert values.tolist() == [1, -2]


def test_pytorch(pair: Pair) -> None:
    torch = pytest.importorskip("torch")
    sender, receiver = pair
    model, replica = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)

    sender.send(model.state_dict(), {"step": "1000"})
    replica.load_state_dict(receiver.receive().to_torch())
    assert torch.equal(replica.weight, model.weight)

    model.reset_parameters()
    sender.send(model.state_dict())
    receiver.receive(into=replica.state_dict())
    assert torch.equal(replica.weight, model.weight)


def test_a_model_with_its_optimizer(pair: Pair) -> None:
    torch = pytest.importorskip("torch")
    sender, receiver = pair
    model, replica = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    optimizer, replica_optimizer = torch.optim.Adam(model.parameters(), 0.5), torch.optim.Adam(replica.parameters())

    def train(model: Any, optimizer: Any) -> None:
        optimizer.zero_grad()
        model(torch.ones(2)).square().sum().backward()
        optimizer.step()

    train(model, optimizer)

    sender.send({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 3})
    state = receiver.receive().to_torch()
    replica.load_state_dict(state["model"])
    replica_optimizer.load_state_dict(state["optimizer"])

    train(model, optimizer)
    train(replica, replica_optimizer)
    assert torch.equal(replica.weight, model.weight) and state["epoch"] == 3


def test_settings(tmp_path: Path) -> None:
    secret_file = tmp_path / "secret"
    secret_file.write_text("random")
    with tensorferry.listen(":0", replace(PATIENT, secret="random")) as listener:
        address = listener.address

        settings = tensorferry.Settings(secret_file=secret_file, metadata={"model": "ranker"})
        channel = tensorferry.connect(address, settings)

        with channel:
            assert listener.accept().peer.metadata == {"model": "ranker"}


def test_progress(pair: Pair) -> None:
    tqdm = pytest.importorskip("tqdm").tqdm
    channel, weights = pair[0], numpy.ones(1 << 20)

    with tqdm(total=weights.nbytes, unit="B", unit_scale=True) as bar:
        channel.send({"weights": weights}, progress=bar.update)

    assert bar.n == bar.total == 8 << 20


def test_giving(pair: Pair) -> None:
    channel, x = pair[0], numpy.eye(1024, dtype=numpy.float32) * 3

    y = tensorferry.empty((1024, 1024), numpy.float32)
    numpy.matmul(x, x, out=y)
    channel.send({"y": y}, give=True)

    assert numpy.array_equal(pair[1].receive()["y"], x * 3)


def test_sealing(open_pair: Open) -> None:
    torch = pytest.importorskip("torch")
    model = torch.nn.Linear(200, 200)
    replicas, receivers = zip(open_pair(), open_pair(), strict=True)

    sealed = tensorferry.seal(model.state_dict())
    for channel in replicas:
        channel.send(sealed)

    assert all(torch.equal(each.receive().to_torch()["weight"], model.weight) for each in receivers)
