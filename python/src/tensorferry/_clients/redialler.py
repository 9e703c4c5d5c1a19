"""One channel for its user, over one connection after another."""

import contextlib
import logging
import math
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from .._arrays.dtypes import spec_of
from .._arrays.message import Message
from .._arrays.targets import Targets
from .._arrays.views import Tensors
from .._transport.address import Endpoint
from .._transport.call import deadline_of, seconds_until
from .._values.errors import ChannelError, SendError, SendTimeout
from .._values.settings import Settings
from .backoff import Backoff
from .waiting import AnyChannel, Waiting, check_is_own, is_inherited

_LOOK_S = 0.2
"""How soon the end of a connection is seen while no call uses it."""

_log = logging.getLogger("tensorferry")


class Redialler:
    def __init__(self, waiting: Waiting, endpoint: Endpoint, settings: Settings, backoff: Backoff) -> None:
        self.endpoint = endpoint
        self.channel: AnyChannel | None = None
        self.is_closed = False
        self._waiting = waiting
        self._settings = settings
        self._backoff = backoff
        self._problem = "the first attempt is under way"
        self._left_over: deque[tuple[Message, AnyChannel, int]] = deque()
        self._left_over_bytes = 0
        self._origins: weakref.WeakKeyDictionary[Message, AnyChannel] = weakref.WeakKeyDictionary()
        self._loss: SendError | None = None
        self._is_retiring = False
        waiting.spawn(self._keep_dialling())

    async def send(self, call: Callable[[AnyChannel, float | None], Any], timeout: float | None) -> None:
        deadline = deadline_of(timeout)
        while not (channel := await self._connection(deadline, lambda: self._loss)) or self._loss:
            if loss := self._take_loss():
                raise SendError(f"this message was not sent, since an earlier one was lost: {loss}", "NOT_SENT")
            self._check_can_wait(deadline)
        await self._waiting.result(call(channel, seconds_until(deadline)))

    async def ask(self, call: Callable[[AnyChannel, float | None], Any], timeout: float | None) -> Message:
        deadline = deadline_of(timeout)
        while not (channel := await self._connection(deadline, lambda: False)):
            self._check_can_wait(deadline)
        reply: Message = await self._waiting.result(call(channel, seconds_until(deadline)))
        return reply

    async def receive(self, into: Tensors | None, timeout: float | None, **options: Any) -> Message:
        deadline = deadline_of(timeout)
        while True:
            channel = await self._connection(deadline, lambda: self._left_over)
            if self.is_closed:
                raise EOFError("the channel is closed")
            if left_over := self._take_left_over(into):
                return self._noted(*left_over)
            if channel:
                try:
                    receive = channel.receive
                    called = receive(into=into, timeout=seconds_until(deadline), **options)
                    return self._noted(await self._waiting.result(called), channel)
                except (EOFError, ChannelError):
                    if not channel.closed:
                        raise
            elif time.monotonic() >= deadline:
                raise TimeoutError(f"no message came in time, with no connection: {self._problem}")

    def origin_of(self, request: Message) -> Any:
        """The connection that alone can answer it."""
        if not request.is_request or (channel := self._origins.get(request)) is None:
            raise ValueError("that message is not a request that came on this channel")
        return channel

    async def close(self, error: BaseException | None) -> None:
        if is_inherited(self._waiting):
            return
        with self._waiting.lock:
            self.stop()
            channel, self.channel = self.channel, None
        if channel:
            await self._waiting.close(channel, error)
        await self._waiting.until(lambda: not self._is_retiring, deadline_of(self._settings.close_timeout))
        self._left_over.clear()
        if (loss := self._take_loss()) and error is None:
            raise loss

    def stop(self) -> None:
        """Ends the dialling. The connection then closes when it is dropped."""
        self.is_closed = True
        if not is_inherited(self._waiting):
            self._waiting.changed()

    async def _connection(self, deadline: float, or_else: Callable[[], object]) -> AnyChannel | None:
        if not self._usable():
            check_is_own(self._waiting)
            self._waiting.changed()
            await self._waiting.until(lambda: self._usable() or self.is_closed or or_else(), deadline)
        return self._usable()

    def _usable(self) -> AnyChannel | None:
        channel = self.channel
        return channel if channel and not channel.closed else None

    def _check_can_wait(self, deadline: float) -> None:
        if self.is_closed:
            raise SendError("the message was not sent: the channel is closed", "NOT_SENT")
        if time.monotonic() >= deadline:
            raise SendTimeout(f"the message was not sent in time, with no connection: {self._problem}", "NOT_SENT")

    def _take_loss(self) -> SendError | None:
        with self._waiting.lock:
            loss, self._loss = self._loss, None
            return loss

    def _take_left_over(self, into: Tensors | None) -> tuple[Message, AnyChannel] | None:
        with self._waiting.lock:
            if self._left_over and into is not None:
                _copy(self._left_over[0][0], Targets(into))
            if not self._left_over:
                return None
            message, channel, size = self._left_over.popleft()
            self._left_over_bytes -= size
            self._waiting.changed()
            return message, channel

    def _is_full(self) -> bool:
        return self._left_over_bytes > self._settings.budget

    def _noted(self, message: Message, channel: AnyChannel) -> Message:
        if message.is_request:
            self._origins[message] = channel
        return message

    async def _keep_dialling(self) -> None:
        while not self.is_closed:
            up_s, problem = 0.0, self._problem
            try:
                channel = await self._waiting.connect(self.endpoint, self._settings)
            except Exception as error:  # None is final: a listener's settings and this end's files may change.
                self._problem = str(error)
            else:
                since = time.monotonic()
                await self._use(channel)
                up_s = time.monotonic() - since
                del channel
            if self._problem != problem and not self.is_closed:
                _log.warning("a channel will dial again: %s", self._problem)
            await self._waiting.until(lambda: self.is_closed, deadline_of(self._backoff.next(up_s)))
            if self._is_full():
                self._problem = "more than the budget waits from earlier connections: receive it"
                await self._waiting.until(lambda: self.is_closed or not self._is_full(), math.inf)

    async def _use(self, channel: AnyChannel) -> None:
        with self._waiting.lock:
            is_wanted = not self.is_closed
            self.channel = channel if is_wanted else None
        self._waiting.changed()
        while not await self._waiting.until(lambda: self.is_closed or channel.closed, deadline_of(_LOOK_S)):
            pass
        with self._waiting.lock:
            if self.is_closed and is_wanted:
                return
            self.channel, self._is_retiring = None, True
        try:
            await self._retire(channel)
        finally:
            self._is_retiring = False
            self._waiting.changed()

    async def _retire(self, channel: AnyChannel) -> None:
        """Only a close tells of a loss, and it would drop what has arrived."""
        with contextlib.suppress(TimeoutError):
            try:
                while True:
                    message: Message = await self._waiting.result(channel.receive(timeout=0))
                    with self._waiting.lock:
                        self._left_over.append((message, channel, size := message._held_bytes()))
                        self._left_over_bytes += size
            except (EOFError, ChannelError) as end:
                self._problem = str(end)
        try:
            await self._waiting.close(channel)
        except SendError as loss:
            self._loss = self._loss or loss.with_traceback(None)


def _copy(message: Message, targets: Targets) -> None:
    if problem := targets.mismatch({name: spec_of(array) for name, array in message.items()}, {}):
        raise ValueError(f"{problem}; the message waits for the next receive")
    targets.fill(message)
    targets.tell_autograd()
