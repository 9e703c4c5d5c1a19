"""What a service's calls and replies give away, and what they must leave alone."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy
import pytest
from remote import place_of
from support import PATIENCE_S, PATIENT, await_true

import tensorferry
from tensorferry import Message, Server, ServiceClient, batched

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="shm needs Linux")

Connect = Callable[..., ServiceClient]


@pytest.fixture
def connect() -> Iterator[Connect]:
    """Gives a client with a replica for each handler or server. Its first call goes to the first."""
    with ExitStack() as stack:

        def connect_(*replicas: Any) -> ServiceClient:
            servers = [each if isinstance(each, Server) else Server(":0", each, PATIENT) for each in replicas]
            client = ServiceClient([stack.enter_context(each).address for each in servers], PATIENT)
            stack.enter_context(client)
            await_true(lambda: len(client.available) == len(servers))
            return client

        yield connect_


def filled(value: int) -> Any:
    array = tensorferry.empty((64, 4096), numpy.uint8)
    array[:] = value
    return array


def nested_and_tied(request: Message) -> Message:
    return Message({"x": request["x"], "more": [request["x"], request["x"].reshape(-1), 3]}, {"tag": "a"})


ECHOES = {
    "itself": lambda request: request,
    "a view": lambda request: {"x": request["x"][:]},
    "nested": nested_and_tied,
    "a batch of one": batched(lambda request: request, max_rows=64, max_delay=0),
    "torch": lambda request: request.to_torch(),
}


@pytest.mark.parametrize("how", ECHOES)
def test_an_echo_copies_nothing_and_its_memory_is_not_reused_early(connect: Connect, how: str) -> None:
    if how == "torch":
        pytest.importorskip("torch")
    client, replies = connect(ECHOES[how]), []

    for number in range(20):
        x = filled(number)
        replies.append(client.call({"x": x}, timeout=PATIENCE_S, give=True))
        assert place_of(replies[-1]["x"]) == place_of(x) is not None

    assert all((array == number).all() for number, reply in enumerate(replies) for array in reply.values())
    if how == "nested":
        tree = replies[0].to_numpy()
        assert tree["more"][0] is tree["x"] and tree["more"][2] == 3 and replies[0].metadata["tag"] == "a"


def test_a_reply_from_empty_is_not_copied(connect: Connect) -> None:
    places = []

    def make(request: Message) -> dict[str, Any]:
        y = filled(7)
        places.append(place_of(y))
        return {"y": y, "plain": numpy.ones(1 << 16)}

    reply = connect(make).call({}, timeout=PATIENCE_S)

    assert [place_of(reply["y"])] == places != [None] and (reply["y"] == 7).all() and reply["plain"].all()


@pytest.mark.parametrize("how", ["request", "array", "row", "buffer", "torch"])
def test_what_a_handler_keeps_stays_its_own(connect: Connect, how: str) -> None:
    torch: Any = pytest.importorskip("torch") if how == "torch" else None
    kept: list[Any] = []

    def keep(request: Message) -> Message:
        x = request["x"]
        kept.append(torch.from_numpy(x) if torch else dict(request=request, array=x, row=x[3], buffer=x.data)[how])
        return request

    client = connect(keep)
    for number in range(10):
        client.call({"x": filled(number)}, timeout=PATIENCE_S, give=True)["x"][:] = 99

    for number, each in enumerate(kept):
        array = numpy.asarray(each["x"] if how == "request" else each)
        assert (array == number).all() and array.flags.writeable


def test_a_handler_may_reply_with_one_array_again_and_again(connect: Connect) -> None:
    out = filled(0)
    client = connect(lambda request: {"y": numpy.add(out, 1, out=out), "new": filled(0)})

    replies = [client.call({}, timeout=PATIENCE_S) for _ in range(3)]

    assert [set(reply["y"].tobytes()) for reply in replies] == [{1}, {2}, {3}]


def test_a_given_call_that_was_refused_goes_to_another_replica(connect: Connect) -> None:
    refusing = [Server(":0", lambda request: request, PATIENT, ready_when=lambda: False) for _ in range(2)]
    client = connect(*refusing, lambda request: request)

    reply = client.call({"state": [filled(5), "text"]}, {"tag": "a"}, timeout=PATIENCE_S, give=True)

    x, text = reply.to_numpy()["state"]
    assert (x == 5).all() and (text, reply.metadata["tag"]) == ("text", "a")
    assert [each.counts["unavailable"] for each in refusing] == [1, 1]


def test_an_idempotent_call_outlives_a_replica_that_writes_to_it(connect: Connect) -> None:
    def spoil(request: Message) -> Message:
        request["x"][:] = 0
        raise KeyError

    client = connect(spoil, lambda request: request)

    assert (client.call({"x": filled(5)}, timeout=PATIENCE_S, idempotent=True, give=True)["x"] == 5).all()
