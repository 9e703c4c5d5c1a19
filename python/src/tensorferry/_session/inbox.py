"""Matches arriving messages with the receives and asks that wait for them, within the budget."""

import math
import time
from collections import deque
from collections.abc import Callable
from functools import cached_property, partial
from typing import Protocol

import numpy

from .._arrays.dtypes import Array, in_numpy
from .._arrays.message import REPLY, REQUEST, TIMEOUT, Message, Origin
from .._arrays.targets import Targets
from .._arrays.views import Payload
from .._transport.call import Call
from .._wire.descriptors import MESSAGE_COST, Descriptor
from .array_pool import ArrayPool

# About what Python's objects take, so that the budget also bounds a flood of tiny tensors.
_OBJECT_BYTES = 512
_MAX_TIMEOUT_DIGITS = 12

_Receive = tuple[Call[Message], Targets | None]


class Ask(Protocol):
    def on_reply(self, reply: Message, size: int) -> None: ...

    def fail(self, error: Exception) -> None: ...


class Arrival:
    """A message's memory, from when it is found until the user has it."""

    borrowed: frozenset[str] = frozenset()
    """The names of the arrays that are the user's."""
    touched_bytes = 0
    """Nothing past this has been written."""
    time = 0.0

    def __init__(self, descriptor: Descriptor, arrays: dict[str, Array]) -> None:
        self.descriptor = descriptor
        self.cost = cost_of(descriptor)
        self.arrays = arrays

    @cached_property
    def payload(self) -> Payload:
        return Payload(self.arrays.values())

    def move_out_of_borrowed(self) -> None:
        """For a receive that is given up: the message goes on in new arrays, and is not lost."""
        if not self.borrowed:
            return
        offset = 0
        for name, array in self.arrays.items():
            if name in self.borrowed:
                held, shape = in_numpy(self.descriptor.specs[name])
                self.arrays[name] = numpy.empty(shape, held)
                written = Payload([array]).views(0, min(array.nbytes, self.touched_bytes - offset))
                Payload([self.arrays[name]]).write(0, written[0] if written else b"")
            offset += array.nbytes
        self.borrowed = frozenset()
        self.payload = Payload(self.arrays.values())


class Inbox:
    def __init__(self, pool: ArrayPool, on_room: Callable[[], None]) -> None:
        self.origin = Origin()
        self.budget = 0
        """0 until a user has the channel."""
        self.asks: dict[str, Ask] = {}
        self._pool = pool
        self._on_room = on_room
        self._receives: deque[_Receive] = deque()
        self._delivered: deque[Arrival] = deque()
        self._held_bytes = 0
        self._is_full = False
        self._borrower: Arrival | None = None
        """The message that is on its way into the first receive's arrays."""
        self._end: Callable[[], Exception] | None = None

    def receive(self, targets: Targets | None, call: Call[Message]) -> None:
        receive = call, targets
        call.withdraw = partial(self._withdraw, receive)
        self._receives.append(receive)
        if self._delivered or self._end:
            self._serve()
        if self._is_full:
            self._is_full = False
            self._on_room()

    def has_room_for(self, cost: int) -> bool:
        """For a message that is no reply. A reply goes to its ask, so it never waits here."""
        if self._held_bytes == 0:
            has_room = self.budget > 0 or bool(self._receives)
        else:
            has_room = self._held_bytes + cost <= self.budget
        self._is_full = not has_room
        return has_room

    def reserve(self, descriptor: Descriptor) -> Arrival:
        """For a payload that is still to come."""
        given: dict[str, Array] = {}
        if self._receives and self._held_bytes == 0 and REPLY not in descriptor.metadata:
            targets = self._receives[0][1]
            given = targets.lend(descriptor.specs, descriptor.metadata) if targets else {}
        arrays = {
            name: given[name] if name in given else self._pool.allocate(spec) for name, spec in descriptor.specs.items()
        }
        arrival = self.hold(descriptor, arrays)
        if given:
            arrival.borrowed, self._borrower = frozenset(given), arrival
        return arrival

    def has_plain_receive(self) -> bool:
        return bool(self._receives) and self._receives[0][1] is None

    def deliver_awaited(self, descriptor: Descriptor, arrays: dict[str, Array]) -> None:
        """It never waits, so it needs no account in the budget."""
        metadata = descriptor.metadata
        if REPLY in metadata:
            self.asks.pop(metadata[REPLY]).on_reply(Message(arrays, metadata), descriptor.payload_bytes)
            return
        now = time.monotonic()
        call = self._receives.popleft()[0]
        call.undo = partial(self._take_back_awaited, descriptor, arrays, now)
        call.moved_bytes = descriptor.payload_bytes.__int__
        call.succeed(self._message(metadata, arrays, now))

    def hold(self, descriptor: Descriptor, arrays: dict[str, Array]) -> Arrival:
        arrival = Arrival(descriptor, arrays)
        self._held_bytes += arrival.cost
        return arrival

    def release(self, arrival: Arrival) -> None:
        self._held_bytes -= arrival.cost
        if self._borrower is arrival:
            self._borrower = None

    def deliver(self, arrival: Arrival) -> None:
        metadata = arrival.descriptor.metadata
        if REPLY not in metadata:
            self._delivered.append(arrival)
            self._serve()
        elif ask := self.asks.pop(metadata[REPLY], None):
            ask.on_reply(Message(arrival.arrays, metadata), arrival.descriptor.payload_bytes)

    def on_cancel_request(self, body: bytes, flag: bool) -> None:
        self.origin.cancel(body.decode(errors="replace"))

    def end(self, error: Callable[[], Exception], *, drop: bool) -> None:
        """Receives get what was delivered, unless it is dropped, and then the error."""
        self._end = error
        self.origin.has_ended = True
        self._pool.release()
        if drop:
            self._delivered.clear()
        self._serve()

    def _serve(self) -> None:
        while self._receives and self._delivered:
            arrival = self._delivered[0]
            message = self._message(arrival.descriptor.metadata, arrival.arrays, arrival.time)
            if message.cancelled:  # Nobody wants its reply.
                self.release(self._delivered.popleft())
                continue
            call, targets = self._receives.popleft()
            if targets and (mismatch := targets.mismatch(arrival.descriptor.specs, arrival.descriptor.metadata)):
                call.fail(ValueError(f"{mismatch}; the message waits for the next receive"))
                continue
            self.release(self._delivered.popleft())
            call.undo = partial(self._take_back, arrival)
            call.moved_bytes = arrival.descriptor.payload_bytes.__int__
            call.succeed(message)
        while self._receives and self._end:
            self._receives.popleft()[0].fail(self._end())

    def _message(self, metadata: dict[str, str], arrays: dict[str, Array], arrived: float) -> Message:
        message = Message(arrays, metadata)
        if REQUEST in metadata:
            left = message._metadata.pop(TIMEOUT, "")
            is_number = left.isascii() and left.isdigit() and len(left) <= _MAX_TIMEOUT_DIGITS
            message._origin, message._deadline = self.origin, arrived + int(left) / 1000 if is_number else math.inf
        return message

    def _take_back_awaited(self, descriptor: Descriptor, arrays: dict[str, Array], arrived: float, _: Message) -> None:
        arrival = Arrival(descriptor, arrays)
        arrival.time = arrived
        self._take_back(arrival, _)

    def _take_back(self, arrival: Arrival, message: Message) -> None:
        arrival.move_out_of_borrowed()
        self._return_borrowed()  # The first receive now gets this message instead.
        self._held_bytes += arrival.cost
        self._delivered.appendleft(arrival)
        self._serve()

    def _withdraw(self, receive: _Receive) -> Exception:
        if self._receives[0] is receive:
            self._return_borrowed()
        self._receives.remove(receive)
        return TimeoutError("no message came in time")

    def _return_borrowed(self) -> None:
        if self._borrower:
            self._borrower.move_out_of_borrowed()
            self._borrower = None


def copied(descriptor: Descriptor, payload: bytes | memoryview) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    offset = 0
    for name, spec in descriptor.specs.items():
        held, shape = in_numpy(spec)
        arrays[name] = numpy.ndarray(shape, held, payload, offset).copy()
        offset += arrays[name].nbytes
    return arrays


def cost_of(descriptor: Descriptor) -> int:
    """In the budget, for which a reply does not count."""
    if REPLY in descriptor.metadata:
        return 0
    return MESSAGE_COST + len(descriptor.data) + descriptor.payload_bytes + (1 + descriptor.objects) * _OBJECT_BYTES
