"""Matches arriving messages with the receives and asks that wait for them, within the budget."""

import itertools
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy

from .._arrays.dtypes import Array, in_numpy
from .._arrays.message import REPLY, Message
from .._arrays.targets import Targets
from .._arrays.views import Payload
from .._transport.call import Call
from .._wire.descriptors import MESSAGE_COST, Descriptor, Limits
from .array_pool import ArrayPool

# About what Python's objects take, so that the budget also bounds a flood of tiny tensors.
_OBJECT_BYTES = 512

_numbers = itertools.count()


class Arrival:
    """A message's memory, from when it is found until the user has it."""

    def __init__(self, descriptor: Descriptor, arrays: dict[str, Array], borrowed: set[str]) -> None:
        self.descriptor = descriptor
        self.cost = 0 if REPLY in descriptor.metadata else _cost(descriptor.needs)
        self.arrays = arrays
        self.borrowed = borrowed
        """The names of the arrays that are the user's."""
        self.payload = Payload(arrays.values())
        self.touched_bytes = 0
        """Nothing past this has been written."""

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
        self.borrowed = set()
        self.payload = Payload(self.arrays.values())


class _Receive(NamedTuple):
    call: Call[Message]
    targets: Targets | None


class Inbox:
    def __init__(self, pool: ArrayPool, on_room: Callable[[], None]) -> None:
        self.number = next(_numbers)
        self.budget = 0
        """0 until a user has the channel."""
        self.asks: dict[str, Callable[[Message], None]] = {}
        self._pool = pool
        self._on_room = on_room
        self._receives: deque[_Receive] = deque()
        self._delivered: deque[Arrival] = deque()
        self._held_bytes = 0
        self._borrower: Arrival | None = None
        """The message that is on its way into the first receive's arrays."""
        self._end: Callable[[], Exception] | None = None

    def receive(self, call: Call[Message], targets: Targets | None) -> None:
        receive = _Receive(call, targets)
        call.withdraw = lambda: self._withdraw(receive)
        self._receives.append(receive)
        self._serve()
        self._on_room()

    def has_room_for(self, needs: Limits) -> bool:
        """For a message that is no reply. A reply goes to its ask, so it never waits here."""
        if self._held_bytes == 0:
            return self.budget > 0 or bool(self._receives)
        return self._held_bytes + _cost(needs) <= self.budget

    def reserve(self, descriptor: Descriptor) -> Arrival:
        given: dict[str, Array] = {}
        if self._receives and self._held_bytes == 0 and REPLY not in descriptor.metadata:
            targets = self._receives[0].targets
            given = targets.lend(descriptor.specs, descriptor.metadata) if targets else {}
        arrays = {
            name: given[name] if name in given else self._pool.allocate(spec) for name, spec in descriptor.specs.items()
        }
        arrival = Arrival(descriptor, arrays, set(given))
        self._held_bytes += arrival.cost
        if given:
            self._borrower = arrival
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
        elif on_reply := self.asks.pop(metadata[REPLY], None):
            on_reply(Message(arrival.arrays, metadata))

    def end(self, error: Callable[[], Exception], *, drop: bool) -> None:
        """Receives get what was delivered, unless it is dropped, and then the error."""
        self._end = error
        self._pool.release()
        if drop:
            self._delivered.clear()
        self._serve()

    def _serve(self) -> None:
        while self._receives and self._delivered:
            call, targets = self._receives.popleft()
            specs, metadata, _ = self._delivered[0].descriptor
            if targets and (mismatch := targets.mismatch(specs, metadata)):
                call.fail(ValueError(f"{mismatch}; the message waits for the next receive"))
            else:
                self._hand_over(self._delivered.popleft(), call)
        while self._receives and self._end:
            self._receives.popleft().call.fail(self._end())

    def _hand_over(self, arrival: Arrival, call: Call[Message]) -> None:
        self.release(arrival)
        call.undo = lambda message: self._take_back(arrival)
        message = Message(arrival.arrays, arrival.descriptor.metadata)
        message._channel_number = self.number
        call.succeed(message)

    def _take_back(self, arrival: Arrival) -> None:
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


def _cost(needs: Limits) -> int:
    objects = 1 + needs.tensors + needs.metadataEntries
    return MESSAGE_COST + needs.descriptorBytes + needs.payloadBytes + objects * _OBJECT_BYTES
