import asyncio
import gc
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace

import numpy
import pytest
from support import PATIENT, SOON_S, noise

import tensorferry
from tensorferry import AsyncChannel


@asynccontextmanager
async def open_pair(budget: int = PATIENT.budget) -> AsyncIterator[tuple[AsyncChannel, AsyncChannel]]:
    async with (
        await tensorferry.listen_async(":0", replace(PATIENT, budget=budget)) as listener,
        await tensorferry.connect_async(listener.address, PATIENT) as dialler,
        await listener.accept() as accepted,
    ):
        yield dialler, accepted


def test_many_asks_at_once() -> None:
    async def serve(channel: AsyncChannel) -> None:
        async for request in channel:
            await channel.reply(request, {"y": -request["x"]})

    async def main() -> None:
        async with open_pair() as (client, server):
            serving = asyncio.create_task(serve(server))
            asks = (client.ask({"x": numpy.full(index * 100 + 1, index)}, timeout=None) for index in range(200))
            assert [each["y"][-1] for each in await asyncio.gather(*asks)] == [-index for index in range(200)]
            await client.close()
            await serving

    asyncio.run(main())


def test_a_receive_that_is_cancelled_after_its_message_came_loses_nothing(provider: str) -> None:
    async def main() -> None:
        with tensorferry.listen(":0", replace(PATIENT, providers=[provider])) as listener:
            receiver = await tensorferry.connect_async(listener.address, PATIENT)
            sender = listener.accept()
        target = numpy.zeros(100_000, "u1")
        receive = asyncio.create_task(receiver.receive(into={"x": target}))
        await asyncio.sleep(0)
        sender.send({"x": noise(target.size)})  # Blocks the loop, so the task cannot see its answer.
        assert provider == "shm" or numpy.array_equal(target, noise(target.size))
        receive.cancel()
        with pytest.raises(asyncio.CancelledError):
            await receive
        target[:] = 0

        assert numpy.array_equal((await receiver.receive())["x"], noise(target.size))
        await receiver.close()

    asyncio.run(main())


def test_a_cancelled_send_does_not_arrive_and_the_channel_goes_on() -> None:
    async def main() -> None:
        async with open_pair(budget=0) as (sender, receiver):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(sender.send({"cancelled": noise(1 << 20)}), SOON_S)
            with pytest.raises(TimeoutError):
                await receiver.receive(timeout=SOON_S)

            _, message = await asyncio.gather(sender.send({"next": b""}), receiver.receive())
            assert list(message) == ["next"]

    asyncio.run(main())


def test_a_cancelled_accept_loses_no_peer() -> None:
    async def main() -> None:
        async with await tensorferry.listen_async(":0", PATIENT) as listener:
            accept = asyncio.create_task(listener.accept())
            await asyncio.sleep(0)
            with tensorferry.connect(listener.address, PATIENT) as dialler:
                dialler.send({"x": b""})
                accept.cancel()
                await asyncio.wait([accept])

                assert list(await (await listener.accept()).receive()) == ["x"]

    asyncio.run(main())


def test_a_dropped_channel_fails_only_if_its_task_crashed() -> None:
    async def handle(channel: AsyncChannel, crashes: bool) -> None:
        await channel.send({"x": noise(1 << 20)}, confirm=False)
        await asyncio.gather(channel.receive(timeout=0), return_exceptions=True)
        if crashes:
            raise KeyError

    async def main(address: str, crashes: bool) -> None:
        await asyncio.gather(handle(await tensorferry.connect_async(address, PATIENT), crashes), return_exceptions=True)

    with tensorferry.listen(":0", PATIENT) as listener, ThreadPoolExecutor() as pool:
        accepts = [pool.submit(listener.accept)]
        asyncio.run(main(listener.address, False))
        gc.collect()
        assert len(list(accepts[0].result())) == 1

        accepts.append(pool.submit(listener.accept))
        asyncio.run(main(listener.address, True))
        gc.collect()
        assert list(accepts[1].result().receive()) == ["x"]
        with pytest.raises(tensorferry.ChannelError, match="a task of the Python program failed"):
            accepts[1].result().receive()
