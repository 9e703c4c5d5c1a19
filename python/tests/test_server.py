"""A server, called by plain asks."""

import queue
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy
import pytest
from support import PATIENCE_S, PATIENT, SOON_S, Start, await_true, read_line

import tensorferry
from tensorferry import Channel, ChannelError, Message, RequestError, Server, batched
from tensorferry._server.methods import Method

LONG_S = 10 * PATIENCE_S

FOREGROUND = """
import sys, threading, tensorferry
def handle(request):
    print(threading.current_thread() is threading.main_thread())
    sys.stdin.readline()
    return request
server = tensorferry.Server(":0", handle)
print(server.address)
server.run()
print("drained")
"""

FORKS = """
import multiprocessing, sys, time, tensorferry
def handle(request):
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[30], daemon=True)
    child.start()
    child.terminate()
    child.join()
    return {"code": child.exitcode}
server = tensorferry.Server(":0", handle)
print(server.address)
server.run()
"""


class Gate:
    """A handler that shows each request, and echoes it once it is let through."""

    def __init__(self) -> None:
        self.seen: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self.open = threading.Event()

    def __call__(self, request: Message) -> Message:
        self.seen.put(request)
        self.open.wait(PATIENCE_S)
        return request

    def numbers(self) -> list[int]:
        return [self.seen.get()["x"].flat[0] for _ in range(self.seen.qsize())]


class Rig:
    def __init__(self, stack: ExitStack) -> None:
        self.gate = Gate()
        self.pool = stack.enter_context(ThreadPoolExecutor(16))
        self._stack = stack

    def serve(self, handler: Any, **options: Any) -> Channel:
        self.server = self._stack.enter_context(Server(":0", handler, PATIENT, **options))
        return self.connect()

    def connect(self, **settings: Any) -> Channel:
        return self._stack.enter_context(tensorferry.connect(self.server.address, replace(PATIENT, **settings)))

    def ask(self, channel: Channel, *x: int, timeout: float = PATIENCE_S, **metadata: str) -> Future[Message]:
        return self.pool.submit(channel.ask, {"x": numpy.int64(x)}, metadata, timeout=timeout)  # type: ignore[arg-type]

    def hold(self, channel: Channel) -> Future[Message]:
        reply = self.ask(channel, 0)
        self.gate.seen.get(timeout=PATIENCE_S)
        return reply

    def queue(self, channel: Channel, *x: int, **options: Any) -> Future[Message]:
        before = self.server.counts["queued"]
        reply = self.ask(channel, *x, **options)
        self.await_count("queued", before + 1)
        return reply

    def await_count(self, name: str, count: float) -> None:
        await_true(lambda: self.server.counts[name] == count)


@pytest.fixture
def rig() -> Iterator[Rig]:
    with ExitStack() as stack:
        rig = Rig(stack)
        yield rig
        rig.gate.open.set()


def failure(reply: Future[Message]) -> RequestError:
    error = reply.exception()
    assert isinstance(error, RequestError)
    return error


def raising(error: Exception) -> Callable[[Message], Message]:
    def handle(request: Message) -> Message:
        raise error

    return handle


def test_methods_by_name_with_metadata(rig: Rig) -> None:
    channel = rig.serve({"": lambda request: {"y": -request["x"]}, "tag": lambda _: Message({}, {"tag": "a"})})

    assert [rig.ask(channel, number).result()["y"][0] for number in range(50)] == list(range(0, -50, -1))
    assert rig.ask(channel, **{"tensorferry.method": "tag"}).result().metadata["tag"] == "a"  # type: ignore[arg-type]
    unknown = failure(rig.ask(channel, **{"tensorferry.method": "other"}))  # type: ignore[arg-type]
    assert unknown.code == "invalid" and "'tag'" in str(unknown)
    rig.await_count("ok", 51)


def test_a_reply_of_anything_that_can_be_sent_can_be_printed() -> None:
    assert repr(Message({"y": b"", "n": [1]}, {})) == "Message({'y': bytes, 'n': list}, metadata={})"


@pytest.mark.parametrize(
    ("handler", "code", "text"),
    [
        (raising(KeyError("k")), "internal", "KeyError: 'k'"),
        (raising(OSError("\udc80\x1b")), "internal", "OSError"),
        (raising(RequestError("too wide", "invalid")), "invalid", "too wide"),
        (raising(RequestError("from a call of its own", "overloaded")), "internal", "of its own"),
        (lambda request: None, "internal", "expected a mapping"),
        (batched(lambda request: {"y": numpy.zeros(3)}, max_rows=1, max_delay=0), "internal", "the batch's 1 rows"),
    ],
)
def test_a_failure_has_its_code_and_the_server_goes_on(rig: Rig, handler: Any, code: str, text: str) -> None:
    channel = rig.serve(handler)

    for error in [failure(rig.ask(channel, 1)) for _ in range(2)]:
        assert error.code == code and text in str(error)
        assert ("Traceback" in (error.trace or "")) == (code == "internal")
    assert rig.server.counts[code] == 2


def test_a_peer_can_neither_flood_the_log_nor_forge_its_lines(
    rig: Rig, caplog: pytest.LogCaptureFixture, monkeypatch: pytest.MonkeyPatch
) -> None:
    def refuse(request: Message) -> Message:
        raise ValueError(request.metadata["text"])

    monkeypatch.setattr("tensorferry._server.runs._LOG_S", LONG_S)
    channel = rig.serve(refuse)
    for _ in range(3):
        failure(rig.ask(channel, text="\x1b[2J\nERROR forged"))

    assert len(caplog.records) == 1 and "in refuse" in caplog.text
    assert "\x1b" not in caplog.handler.stream.getvalue() and "\nERROR forged" not in caplog.text


def test_no_more_run_than_the_concurrency(rig: Rig) -> None:
    channel = rig.serve(rig.gate, concurrency=2)
    replies = [rig.hold(channel), rig.hold(channel), rig.queue(channel, 7)]

    assert rig.server.counts["running"] == 2 and rig.server.busy_for > 0 and rig.gate.seen.empty()
    rig.gate.open.set()
    assert [reply.result()["x"][0] for reply in replies] == [0, 0, 7]


def test_clients_take_turns_and_the_greediest_is_refused_at_once(rig: Rig) -> None:
    greedy = rig.serve(rig.gate, max_queued=4)
    modest = rig.connect()
    rig.hold(greedy)
    *kept, newest = [rig.queue(greedy, number) for number in (1, 2, 3, 4)]

    assert failure(rig.ask(greedy, 5)).code == "overloaded"
    kept.append(rig.ask(modest, 10))
    assert failure(newest).code == "overloaded"
    rig.gate.open.set()
    assert all(reply.result() for reply in kept) and rig.gate.numbers() == [1, 10, 2, 3]


def test_a_clients_waiting_requests_are_held_to_its_budget(rig: Rig) -> None:
    with Server(":0", rig.gate, replace(PATIENT, budget=1 << 20)) as rig.server:
        channel = rig.connect()
        replies = [rig.hold(channel)]
        replies += [rig.pool.submit(channel.ask, {"x": bytes(600_000)}, timeout=PATIENCE_S) for _ in range(6)]
        await_true(lambda: rig.server.counts["queued"] >= 2)
        replies.append(rig.ask(other := rig.connect(), 1))
        assert failure(rig.ask(other, **{"tensorferry.method": "none"})).code == "invalid"  # type: ignore[arg-type]
        await_true(lambda: rig.server.counts["queued"] >= 3)
        queued = rig.server.counts["queued"]
        rig.gate.open.set()

        assert all(reply.result() for reply in replies) and queued == 3


def test_what_would_be_late_is_refused_at_once_but_a_free_server_tries(rig: Rig, monkeypatch: Any) -> None:
    monkeypatch.setattr(Method, "run_s", lambda method: PATIENCE_S)
    channel = rig.serve(rig.gate)
    replies = [rig.hold(channel), rig.queue(channel, 1, timeout=LONG_S)]

    assert "too busy" in str(failure(rig.ask(channel, 2)))
    rig.gate.open.set()
    assert all(reply.result() for reply in replies) and rig.gate.numbers() == [1]


def test_one_slow_run_does_not_set_the_expected_time() -> None:
    method = Method("", Gate())
    method.latest_s.extend([1000, 1, 1, 1])
    assert method.run_s() == 0
    method.latest_s.append(1)
    assert method.run_s() == 1.6


def test_unwanted_work_is_dropped_unstarted(rig: Rig) -> None:
    channel, leaving = rig.serve(rig.gate), rig.connect()
    rig.hold(channel)
    rig.queue(leaving, 1)
    wanted = rig.queue(channel, 2)
    leaving.close()
    assert isinstance(rig.ask(channel, 3, timeout=SOON_S).exception(), TimeoutError)

    rig.await_count("queued", 1)
    rig.gate.open.set()
    assert wanted.result() and rig.gate.numbers() == [2] and rig.server.counts["dropped"] >= 1


def test_a_batch_fills_from_like_requests_and_is_split_again(rig: Rig) -> None:
    rig.gate.open.set()
    channel = rig.serve(batched(rig.gate, max_rows=4, max_delay=LONG_S))
    other = rig.queue(channel, 9, model="other")
    replies = [rig.queue(channel, 1), rig.queue(rig.connect(), 2, 3), rig.ask(channel, 4)]

    assert [reply.result()["x"].tolist() for reply in replies] == [[1], [2, 3], [4]]
    assert sorted(rig.gate.seen.get()["x"]) == [1, 2, 3, 4] and not other.done()
    assert rig.ask(channel, 6, 7, 8, model="other").result().metadata["model"] == "other"
    assert other.result()["x"].tolist() == [9]
    assert (rig.server.counts["runs"], rig.server.counts["rows"]) == (2, 8)


def test_a_batch_starts_after_its_delay_and_keeps_nesting(rig: Rig) -> None:
    torch = pytest.importorskip("torch")
    channel = rig.serve(batched(lambda batch: {"y": batch.to_torch()["x"]}, max_rows=8, max_delay=SOON_S))
    sent = {"x": [torch.ones(2, 3, dtype=torch.bfloat16), "text"]}

    reply = channel.ask(sent, timeout=PATIENCE_S).to_torch()
    assert torch.equal(reply["y"][0], sent["x"][0]) and reply["y"][1] == "text"


def test_a_bad_request_does_not_fail_its_batch(rig: Rig) -> None:
    def invert(batch: Message) -> dict[str, Any]:
        inverses = [12 // int(each) for each in batch["x"]]
        batch["x"][:] = 1
        return {"y": numpy.array(inverses)}

    channel = rig.serve(batched(invert, max_rows=4, max_delay=LONG_S))
    misfits = [{}, {"x": numpy.int8(1)}, {"x": bytes(5)}, {"x": bytes(1), "y": bytes(2)}]
    for tensors in misfits:
        assert failure(rig.pool.submit(channel.ask, tensors, timeout=None)).code == "invalid"  # type: ignore[arg-type]
    bad, *good = [rig.ask(channel, number) for number in range(4)]

    assert "ZeroDivisionError" in str(failure(bad))
    assert [reply.result()["y"].tolist() for reply in good] == [[12], [6], [4]]


def test_a_handler_that_fails_only_batches_is_logged(rig: Rig, caplog: pytest.LogCaptureFixture) -> None:
    channel = rig.serve(batched(lambda batch: {"y": batch["x"].reshape(1)}, max_rows=2, max_delay=LONG_S))

    assert [reply.result()["y"].tolist() for reply in [rig.ask(channel, 1), rig.ask(channel, 2)]] == [[1], [2]]
    assert "runs again in halves" in caplog.text and "cannot reshape" in caplog.text


def test_a_client_that_takes_no_replies_holds_up_no_other(rig: Rig, start: Start) -> None:
    out = numpy.zeros(8 << 20, numpy.uint8)

    def fill(request: Message) -> dict[str, Any]:
        out[:] = rig.gate(request)["x"][0]
        return {"y": out}

    channel = rig.serve(fill)
    ask = f"connect({rig.server.address!r}).ask({{'x': bytes([1])}}, timeout=None)"
    stopped = start("-c", f"from tensorferry import connect; print(set({ask}['y'].tobytes()))")
    rig.gate.seen.get(timeout=PATIENCE_S)
    stopped.send_signal(signal.SIGSTOP)
    rig.gate.open.set()

    assert set(rig.ask(channel, 2).result()["y"].tobytes()) == {2}
    stopped.send_signal(signal.SIGCONT)
    assert read_line(stopped) == "{1}"


def test_a_server_that_is_not_ready_refuses(rig: Rig) -> None:
    channel = rig.serve(rig.gate, ready_when=rig.gate.open.is_set)

    assert not rig.server.is_ready and failure(rig.ask(channel)).code == "unavailable"
    rig.gate.open.set()
    assert rig.server.is_ready and rig.ask(channel, 1).result()


def test_a_plain_message_ends_its_channel(rig: Rig) -> None:
    channel = rig.serve(rig.gate)
    with suppress(tensorferry.SendError):  # The end may overtake the verdict.
        channel.send({})

    with pytest.raises(ChannelError, match="NoRequest"):
        channel.receive()


def test_a_drain_tells_clients_and_answers_what_was_asked(rig: Rig) -> None:
    plain = rig.serve(rig.gate)
    aware = rig.connect(metadata={"tensorferry.service": ""})
    replies = [rig.hold(plain), rig.queue(aware, 1)]
    closed = rig.pool.submit(rig.server.close)

    assert "tensorferry.draining" in aware.receive().metadata and not rig.server.is_ready
    assert failure(rig.ask(plain, 2)).code == "unavailable"
    replies.append(rig.queue(aware, 3))
    rig.gate.open.set()
    assert all(reply.result() for reply in replies) and list(plain) == [] and not closed.done()
    aware.close()
    closed.result()


def test_a_drain_that_is_out_of_time_refuses_what_has_not_run(rig: Rig) -> None:
    channel = rig.serve(rig.gate, drain_timeout=0)
    running, queued = rig.hold(channel), rig.queue(channel, 1)
    rig.server.close()

    assert failure(queued).code == "unavailable" and isinstance(running.exception(), ChannelError)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_in_the_foreground_sigterm_drains_and_ctrl_c_stops(rig: Rig, start: Start, number: int) -> None:
    process = start("-c", "import signal; signal.signal(2, signal.default_int_handler)" + FOREGROUND)
    with tensorferry.connect(read_line(process), PATIENT) as channel:
        reply = rig.ask(channel, 5)
        assert read_line(process) == "True"
        process.send_signal(number)
        output, errors = process.communicate("\n")

        if number == signal.SIGTERM:
            assert (reply.result()["x"][0], output, errors, process.returncode) == (5, "drained\n", "", 0)
        else:
            assert reply.exception() and errors.endswith("KeyboardInterrupt\n")


def test_sigterm_still_ends_a_handlers_forked_child(start: Start) -> None:
    with tensorferry.connect(read_line(start("-c", FORKS)), PATIENT) as channel:
        assert channel.ask({}, timeout=PATIENCE_S).to_numpy() == {"code": -signal.SIGTERM}


def test_bad_arguments_are_refused_at_once() -> None:
    async def coroutine(request: Message) -> None: ...

    handler: Any
    for handler in (coroutine, {}, {1: Gate()}, None):
        with pytest.raises((TypeError, ValueError), match="method"):
            tensorferry.serve(":0", handler)
    with pytest.raises(ValueError, match="concurrency"):
        tensorferry.serve(":0", Gate(), concurrency=0)
    with pytest.raises(ValueError, match="max_rows"):
        batched(Gate(), max_rows=0, max_delay=1)
