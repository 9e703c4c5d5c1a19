"""What else a program does while it uses a channel: signals, forks, threads, asyncio loops, finalizers and pauses."""

import asyncio
import gc
import importlib.util
import itertools
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy
import pytest
from remote import Spawn, open_files
from support import PATIENCE_S, PATIENT, Pair, await_stopped

import tensorferry
from tensorferry import AsyncChannel, Channel, ChannelError
from tensorferry._session.queue_pairs import QueuePairs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

MIB = 1 << 20
SIZES = (1, 1, 3000, 1, 20_000, 1, 1, 100_000, 1, MIB)


def numbered(number: int) -> dict[str, Any]:
    size = 3 * MIB if number % 101 == 100 else SIZES[number % len(SIZES)]
    return {"x": numpy.full(-(-size // 4), number, "i4")}


def number_of(message: tensorferry.Message) -> int:
    number = int(message["x"][0])
    assert numpy.array_equal(message["x"], numbered(number)["x"])
    return number


@contextmanager
def echoing(channel: Channel) -> Iterator[list[int]]:
    """Answers requests until the channel ends, and gives the numbers of the other messages."""
    numbers: list[int] = []

    def echo() -> None:
        for message in channel:
            if message.is_request:
                with suppress(tensorferry.SendError):
                    channel.reply(message, message, give=True)
            else:
                numbers.append(number_of(message))

    with ThreadPoolExecutor() as pool:
        ended = pool.submit(echo)
        try:
            yield numbers
        finally:
            with suppress(tensorferry.SendError):
                channel.close()
    ended.result()


INTERRUPTS = """
    import random
    from test_concurrency import numbered, number_of
    class Alarm:
        is_set, count, random, before_raising = False, 0, random.Random(1), staticmethod(lambda: None)
    def on_alarm(number, frame):
        if Alarm.is_set:
            Alarm.is_set = False
            Alarm.count += 1
            Alarm.before_raising()
            raise KeyboardInterrupt
    handlers = {signal.SIGINT: signal.default_int_handler, signal.SIGALRM: on_alarm, signal.SIGTERM: print}
    for each in handlers.items():
        signal.signal(*each)
    def interrupted(call):
        '''Gives a list of its result, or an empty one. Python runs no handler between a return and an assignment.'''
        results = []
        try:
            Alarm.is_set = True
            signal.setitimer(signal.ITIMER_REAL, 10 ** Alarm.random.uniform(-5.5, -2.5))
            results = [call()]
            Alarm.is_set = False
        except KeyboardInterrupt:
            pass
        assert all(signal.getsignal(number) is handler for number, handler in handlers.items())
        return results
"""


def test_receives_that_are_interrupted_lose_and_double_nothing(spawn: Spawn, provider: str) -> None:
    remote = spawn()
    remote.run(INTERRUPTS)
    channel = remote.dial(providers=[provider], budget=2 * MIB)
    remote.begin("""
        numbers = []
        while len(numbers) < 1000:
            into = {"x": numpy.empty_like(numbered(len(numbers))["x"])} if len(numbers) % 3 else None
            numbers += map(number_of, interrupted(lambda: channel.receive(into=into, timeout=20)))
        numbers == [*range(1000)], Alarm.count > 0
    """)

    with suppress(tensorferry.SendError):
        for number in range(1000):
            channel.send(numbered(number), confirm=False)

    assert remote.result() == (True, True)


@pytest.mark.parametrize("handler_asks", [False, True])
def test_sends_and_asks_that_are_interrupted_arrive_whole_or_not_at_all(
    spawn: Spawn, provider: str, handler_asks: bool
) -> None:
    remote = spawn()
    remote.run(INTERRUPTS)

    with echoing(remote.dial(providers=[provider])) as numbers:
        sent = remote.run(f"""
            def ask():
                assert number_of(channel.ask(numbered(7), timeout=20)) == 7
            if {handler_asks}:
                Alarm.before_raising = ask
            sent = []
            for number in range(500):
                tensors = numbered(number)
                sent += [number for _ in interrupted(lambda: channel.send(tensors, confirm=number % 3 == 0))]
                tensors["x"][:] = -1
                tensors = numbered(number)
                for reply in interrupted(lambda: channel.ask(tensors, timeout=20)):
                    assert number_of(reply) == number
                tensors["x"][:] = -1
            assert Alarm.count
            ask()
            channel.close()
            sent
        """)

    assert numbers == sorted(set(numbers)) and set(sent) <= set(numbers)


def test_a_handler_may_raise_ask_or_set_handlers_at_any_step_of_a_call(spawn: Spawn) -> None:
    """A profiler's hook sends the signal at the first place where Python runs handlers, then the second, and so on."""
    remote = spawn()
    remote.run(INTERRUPTS)

    with echoing(channel := remote.dial()):
        for number in range(1000):
            channel.send(numbered(1010 * number), confirm=False)
        numbers = remote.run("""
            import itertools
            def at_each_step(call, on_signal):
                handlers[signal.SIGALRM] = handler = lambda *arguments: on_signal()
                signal.signal(signal.SIGALRM, handler)
                for step in itertools.count():
                    steps, results = itertools.count(), []
                    def hook(frame, event, argument):
                        if event in ("call", "c_return") and next(steps) == step:
                            signal.raise_signal(signal.SIGALRM)
                    try:
                        sys.setprofile(hook)
                        results = [call()]
                    except KeyboardInterrupt:
                        pass
                    sys.setprofile(None)
                    assert all(signal.getsignal(number) is handler for number, handler in handlers.items()), step
                    yield from map(number_of, results)
                    if next(steps) <= step:
                        return
            def ask():
                return channel.ask(numbered(0), timeout=20)
            def interrupt():
                raise KeyboardInterrupt
            def replace_handlers():
                for number in (signal.SIGALRM, signal.SIGTERM):
                    handlers[number] = lambda *arguments: replace_handlers()
                    signal.signal(number, handlers[number])
            into = {"x": numpy.empty(1, "i4")}
            for on_signal in (interrupt, ask, replace_handlers):
                assert {*at_each_step(ask, on_signal)} == {0}
            [*at_each_step(lambda: channel.receive(into=into), interrupt), number_of(channel.receive())]
        """)

    assert numbers == [1010 * each for each in range(len(numbers))]


def test_after_a_fork_each_process_sees_only_its_own_writes_and_no_block_is_reused(spawn: Spawn) -> None:
    remote = spawn()
    channel = remote.dial()
    channel.send({"x": numpy.full(MIB, 1, "u1")})
    channel.send(tensorferry.seal({"x": numpy.full(MIB, 2, "u1")}))
    channel.send({"x": numpy.full(MIB, 3, "u1")})
    remote.run("""
        given, sealed, dropped = (channel.receive()["x"] for _ in range(3))
        own = tensorferry.empty(1 << 20, "u1")
        own[:] = 4
        del dropped
        gate = os.pipe()
        if (child := os.fork()) == 0:
            given[0] = own[0] = 8
            os.read(gate[0], 1)
            assert [set(each.tolist()) for each in (given, sealed, own)] == [{1, 8}, {2}, {4, 8}]
            assert len(shared_files()) == 3 and not any("memfd" in each for each in open_files())
            with tensorferry.listen(":0", PATIENT) as listener, tensorferry.connect(listener.address, PATIENT) as one:
                other = listener.accept()
                one.send({"given": given, "sealed": sealed}, give=True)
                assert [set(each.tolist()) for each in other.receive().values()] == [{1, 8}, {2}]
            sys.exit()
        given[1] = own[1] = 9
        channel.send({"given": given, "own": own}, give=True)
        del given, sealed, own
        channel.send({})
    """)
    arrived = channel.receive()
    channel.receive()
    assert [each[:3].tolist() for each in arrived.values()] == [[1, 9, 1], [4, 9, 4]]
    for each in arrived.values():
        each[:] = 0
    for _ in range(4):
        channel.send({"x": numpy.zeros(MIB, "u1")})

    assert remote.run("tensorferry.empty(1 << 20, 'u1').fill(0); os.write(gate[1], b'.'); os.waitpid(child, 0)[1]") == 0
    remote.exit()


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_data_loader_workers_read_shared_arrays_and_ask_while_other_threads_send(spawn: Spawn) -> None:
    remote = spawn()
    channel = remote.dial()
    channel.send({"rows": numpy.arange(8 << 14).reshape(8, -1)})
    channel.send(tensorferry.seal({"rows": numpy.arange(8 << 14).reshape(8, -1)}))

    with echoing(channel), tensorferry.listen(":0", PATIENT) as listener, ThreadPoolExecutor() as pool:

        def serve_workers() -> None:
            for each in listener:
                with each:
                    request = each.receive()
                    each.reply(request, {"y": request["x"] + 1})

        pool.submit(serve_workers)
        try:
            sums = remote.run(f"""
                import itertools, torch
                from concurrent.futures import ThreadPoolExecutor
                from test_concurrency import numbered, number_of
                given, sealed = channel.receive()["rows"], channel.receive().to_torch()["rows"]
                class Rows(torch.utils.data.Dataset):
                    def __len__(self):
                        return 4
                    def __getitem__(self, row):
                        given[row] += 1
                        with tensorferry.connect({listener.address!r}, PATIENT) as own:
                            return own.ask(dict(x=torch.from_numpy(given[row]) - sealed[row]), timeout=None)["y"]
                done = threading.Event()
                def ask():
                    for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
                        tensors = dict(x=tensorferry.empty(numbered(number)["x"].shape, "i4"))
                        tensors["x"][:] = number
                        assert number_of(channel.ask(tensors, timeout=None, give=True)) == number
                with ThreadPoolExecutor() as pool:
                    askers = [pool.submit(ask) for _ in range(2)]
                    try:
                        loader = torch.utils.data.DataLoader(Rows(), num_workers=2)
                        sums = [int(batch.sum()) for _ in range(2) for batch in loader]
                    finally:
                        done.set()
                [each.result() for each in askers]
                assert numpy.array_equal(given, sealed.numpy())
                sums
            """)
        finally:
            listener.close()

    assert sums == [2 << 14] * 8


def test_a_peer_that_holds_the_gil_or_is_stopped_stays_and_one_that_is_killed_goes(spawn: Spawn) -> None:
    holder, stopped = spawn(), spawn()
    channels = [
        each.dial(provider, providers=[provider], peer_timeout=0.5)
        for each in (holder, stopped)
        for provider in ("shm", "tcp")
    ]
    stopped.process.send_signal(signal.SIGSTOP)
    await_stopped(stopped.process.pid)
    holder.begin("import ctypes; print(0); ctypes.PyDLL(None).sleep(4)")
    holder.result()

    with ThreadPoolExecutor(4) as pool:
        sends = [pool.submit(each.send, {"x": numpy.ones(20 * MIB, "u1")}) for each in channels]
        holder.result()
        stopped.process.send_signal(signal.SIGCONT)
        assert [each.result() for each in sends] == [None] * 4
    for each in (holder, stopped):
        assert each.run("[int(each.receive()['x'].sum()) for each in (shm, tcp)]") == [20 * MIB] * 2
        each.process.kill()

    for channel in channels:
        with pytest.raises(ChannelError) as failure:
            channel.receive()
        assert failure.value.kind == "PEER_LOST" and "silent" not in str(failure.value) and channel.closed


def test_many_threads_ask_send_and_receive_on_one_channel(pair: Pair) -> None:
    def work(first: int) -> list[int]:
        received = []
        for number in range(first, first + 50):
            assert number_of(pair[0].ask(numbered(number), timeout=PATIENCE_S)) == number
            pair[0].send(numbered(number), confirm=number % 2 == 0)
            pair[1].send(numbered(number), confirm=number % 3 == 0)
            with suppress(TimeoutError):
                received.append(number_of(pair[0].receive(timeout=number % 3 / 1000)))
        return received

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with echoing(pair[1]) as sent, ThreadPoolExecutor(8) as pool:
            received = [*itertools.chain(*pool.map(work, range(0, 400, 50)))]
            received += [number_of(pair[0].receive()) for _ in range(400 - len(received))]
            pair[0].ask({}, timeout=None)
    finally:
        sys.setswitchinterval(interval)

    assert sorted(sent) == sorted(received) == [*range(400)]


def test_a_finalizer_within_a_call_may_make_arrays_and_close_but_not_wait(pair: Pair, open_pair: Any) -> None:
    other = open_pair()
    seen: list[object] = []

    class Garbage:
        def __del__(self) -> None:
            seen.append(tensorferry.seal({"x": tensorferry.empty(MIB)})["x"].size)
            try:
                other[0].receive()
            except RuntimeError as error:
                seen.append(str(error))
            other[0].close()

    def make_garbage() -> None:
        garbage: Any = Garbage()
        garbage.cycle = garbage
        del garbage
        gc.collect()

    pair[0]._session.reactor.run(make_garbage)

    assert seen == [MIB, "a finalizer cannot wait for a channel"] and list(other[1]) == []


def test_collections_at_any_moment_disturb_nothing(pair: Pair) -> None:
    thresholds = gc.get_threshold()
    gc.set_threshold(3, 1000, 1000)
    try:
        with echoing(pair[1]):
            for number in range(200):
                cycle: list[Any] = [pair[0].ask(numbered(number), timeout=None)]
                cycle.append(cycle)
                assert number_of(cycle[0]) == number
    finally:
        gc.set_threshold(*thresholds)


@pytest.fixture
def mixed(provider: str) -> Iterator[tuple[AsyncChannel, Channel]]:
    with tensorferry.listen(":0", replace(PATIENT, providers=[provider])) as listener:
        channel = asyncio.run(tensorferry.connect_async(listener.address, PATIENT))
        with listener.accept() as accepted:
            yield channel, accepted
            asyncio.run(channel.close())


def test_a_waiting_call_reads_on_its_own_thread_or_loop(
    mixed: tuple[AsyncChannel, Channel], monkeypatch: pytest.MonkeyPatch
) -> None:
    readers, count = set(), QueuePairs.count_frame

    def noting_count(self: QueuePairs, number: int, acknowledged: int) -> None:
        readers.add(threading.current_thread().name.split("-")[0])
        count(self, number, acknowledged)

    async def ask() -> None:
        while not {"MainThread", "ThreadPoolExecutor"} <= readers:
            await mixed[0].ask(numbered(0), timeout=None)

    monkeypatch.setattr(QueuePairs, "count_frame", noting_count)
    with echoing(mixed[1]):
        asyncio.run(asyncio.wait_for(ask(), PATIENCE_S / 2))


def test_a_channel_works_while_its_loop_is_blocked(mixed: tuple[AsyncChannel, Channel]) -> None:
    async def block() -> None:
        for number in range(20):
            receive = asyncio.create_task(mixed[0].receive())
            await asyncio.sleep(0)
            mixed[1].send(numbered(number), timeout=PATIENCE_S)
            assert number_of(await receive) == number

    asyncio.run(block())


def test_a_channel_serves_one_loop_after_another_and_two_at_once(mixed: tuple[AsyncChannel, Channel]) -> None:
    async def ask(first: int) -> None:
        numbers = range(first, first + 10)
        replies = await asyncio.gather(*(mixed[0].ask(numbered(each), timeout=PATIENCE_S) for each in numbers))
        assert [*map(number_of, replies)] == [*numbers]

    def epolls() -> int:
        return open_files().count("anon_inode:[eventpoll]")

    before = epolls()
    with echoing(mixed[1]), ThreadPoolExecutor(2) as pool:
        for first in range(10):
            asyncio.run(ask(first))
        assert not any(pool.map(lambda first: asyncio.run(ask(first)), range(10)))
        gc.collect()
        assert epolls() <= before + 1


@pytest.mark.parametrize("call", ["send", "receive"])
def test_calls_that_never_have_to_wait_let_other_tasks_run(mixed: tuple[AsyncChannel, Channel], call: str) -> None:
    for _ in range(100):
        mixed[1].send({})

    async def work() -> None:
        for _ in range(100):
            await (mixed[0].receive() if call == "receive" else mixed[0].send({}, confirm=False))
            time.sleep(0.0005)

    async def cancel_it() -> None:
        task = asyncio.create_task(work())
        await asyncio.sleep(0)
        assert task.cancel()

    asyncio.run(cancel_it())
