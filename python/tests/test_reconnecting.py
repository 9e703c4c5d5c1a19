"""Channels that dial again."""

import asyncio
import gc
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy
import pytest
from support import PATIENCE_S, PATIENT, SOON_S, Start, await_stopped, await_true, read_line

import tensorferry
from tensorferry import ChannelError, Listener, ReconnectingChannel, SendError
from tensorferry._clients.backoff import Backoff

QUICK = {"min_backoff": 0.001, "max_backoff": 0.01}

STOPS_ITSELF = """
import os, signal, tensorferry
with tensorferry.listen(":0") as listener:
    print(listener.address)
    channel = listener.accept()
    channel.receive()
    os.kill(os.getpid(), signal.SIGSTOP)
"""


@pytest.fixture
def listener() -> Iterator[Listener]:
    with tensorferry.listen(":0", PATIENT) as listener:
        yield listener


@pytest.fixture
def kept(listener: Listener) -> Iterator[ReconnectingChannel]:
    with tensorferry.keep_connected(listener.address, PATIENT, **QUICK) as channel:
        yield channel


def test_it_dials_again_while_idle_and_after_any_ending(listener: Listener, kept: ReconnectingChannel) -> None:
    listener.accept().close()
    with pytest.raises(KeyError), listener.accept():
        raise KeyError

    with listener.accept() as third:
        kept.send({}, {"n": "1"})
        assert third.receive().metadata == {"n": "1"}
        assert kept.peer and not kept.closed


def test_what_arrived_before_an_ending_comes_first(listener: Listener, kept: ReconnectingChannel) -> None:
    with listener.accept() as first:
        for number in range(2):
            first.send({"x": numpy.array([number], numpy.int8)})
    with listener.accept() as second:
        second.send({"x": numpy.array([2], numpy.int8)})
        own = numpy.array([9], numpy.int8)

        with pytest.raises(ValueError, match="waits for the next receive"):
            kept.receive(into={"x": numpy.array([9], numpy.int16)})
        assert kept.receive(into={"x": own})["x"] is own
        assert [own[0], kept.receive()["x"][0], kept.receive()["x"][0]] == [0, 1, 2]


def test_it_does_not_dial_while_more_than_its_budget_waits_for_a_receive(listener: Listener) -> None:
    with tensorferry.keep_connected(listener.address, replace(PATIENT, budget=1 << 20), **QUICK) as kept:
        for number in range(2):
            with listener.accept() as channel:
                channel.send({"x": numpy.full(600_000, number, numpy.int8)})
        with pytest.raises(TimeoutError):
            listener.accept(timeout=10 * SOON_S)

        assert kept.receive()["x"][0] == 0
        with listener.accept():
            assert kept.receive()["x"][0] == 1


def test_calls_wait_for_a_listener_that_admits_them() -> None:
    with tensorferry.listen(":0", replace(PATIENT, secret="another")) as refusing:
        kept = tensorferry.keep_connected(refusing.address, PATIENT, **QUICK)

        def names_the_cause() -> bool:
            with pytest.raises(TimeoutError) as late:
                kept.send({}, {"n": "late"}, timeout=SOON_S)
            assert isinstance(late.value, SendError) and late.value.outcome == "NOT_SENT"
            return "secret" in str(late.value)

        await_true(names_the_cause)
        with pytest.raises(TimeoutError, match="no connection"):
            kept.receive(timeout=0)
        assert kept.peer is None

    with kept, ThreadPoolExecutor() as pool:
        reply = pool.submit(kept.ask, {}, {"n": "asked"}, timeout=PATIENCE_S)
        with tensorferry.listen(refusing.address, PATIENT) as admitting, admitting.accept() as channel:
            request = channel.receive()
            channel.reply(request, {}, request.metadata)
            assert reply.result().metadata["n"] == "asked"


def test_an_ask_that_was_cut_off_is_not_sent_again(listener: Listener, kept: ReconnectingChannel) -> None:
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(kept.ask, {}, timeout=PATIENCE_S)
        with listener.accept() as first:
            first.receive()
        assert isinstance(reply.exception(), ChannelError)

    with listener.accept() as second:
        kept.send({}, {"n": "next"})
        assert second.receive().metadata == {"n": "next"}


def test_a_request_is_answered_only_on_its_own_connection(listener: Listener, kept: ReconnectingChannel) -> None:
    with ThreadPoolExecutor() as pool:
        with listener.accept() as first:
            pool.submit(first.ask, {}, timeout=None)
            old = kept.receive()
        with listener.accept() as second:
            reply = pool.submit(second.ask, {}, timeout=None)
            new = kept.receive()

            assert old.cancelled
            with pytest.raises(SendError):
                kept.reply(old, {}, {"to": "old"})
            kept.reply(new, {}, {"to": "new"})
            assert reply.result().metadata["to"] == "new"


def test_no_send_overtakes_a_lost_one_unnoticed(start: Start) -> None:
    process = start("-c", STOPS_ITSELF)
    address = read_line(process)
    with tensorferry.keep_connected(address, PATIENT, **QUICK) as kept:
        kept.send({}, confirm=False)
        await_stopped(process.pid)
        kept.send({}, {"n": "lost"}, confirm=False)
        process.kill()
        process.wait()

        with tensorferry.listen(address, PATIENT) as listener, listener.accept() as channel:
            with pytest.raises(SendError, match="an earlier one was lost") as refused:
                kept.send({}, {"n": "refused"})
            kept.send({}, {"n": "next"})
            assert (refused.value.outcome, channel.receive().metadata) == ("NOT_SENT", {"n": "next"})


def test_a_close_ends_the_calls_that_wait(listener: Listener) -> None:
    listener.close()
    kept = tensorferry.keep_connected(listener.address, PATIENT)
    with ThreadPoolExecutor() as pool:
        received, sent = pool.submit(lambda: list(kept)), pool.submit(kept.send, {})
        kept.close()

        assert received.result() == [] and isinstance(sent.exception(), SendError) and kept.closed


def test_one_that_is_dropped_closes(listener: Listener) -> None:
    kept = tensorferry.keep_connected(listener.address, PATIENT, **QUICK)
    with listener.accept() as channel:
        kept.send({})
        del kept
        gc.collect()

        assert len(list(channel)) == 1


def test_asyncio() -> None:
    async def main() -> list[str]:
        async with await tensorferry.listen_async(":0", PATIENT) as listener:
            kept = await tensorferry.keep_connected_async(listener.address, PATIENT, **QUICK)
            async with kept:
                heard = []
                for number in "01":
                    waiting = asyncio.create_task(kept.receive())
                    async with await listener.accept() as channel:
                        await kept.send({}, {"n": number})
                        await channel.send({}, (await channel.receive()).metadata)
                    heard.append((await waiting).metadata["n"])
            assert [message async for message in kept] == []
            return heard

    assert asyncio.run(main()) == ["0", "1"]


def test_the_back_off_doubles_and_starts_over_only_after_a_long_connection() -> None:
    backoff = Backoff(1, 10)
    for up_s, ceiling_s in [(0, 1), (0, 2), (9, 4), (0, 8), (0, 10), (0, 10), (10, 1), (0, 2)]:
        assert ceiling_s / 2 <= backoff.next(up_s) <= ceiling_s


def test_bad_arguments_are_refused_at_once() -> None:
    with pytest.raises(ValueError, match="HOST:PORT"):
        tensorferry.keep_connected("nowhere")
    with pytest.raises(ValueError, match="min_backoff"):
        tensorferry.keep_connected(":1", min_backoff=0)
