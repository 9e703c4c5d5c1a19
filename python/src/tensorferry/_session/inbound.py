"""Arriving messages, from the descriptor to the verdict."""

import heapq
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy

from .._arrays import structure, ties
from .._arrays.dtypes import MACHINE_BYTES, Array
from .._arrays.message import REPLY, REQUEST, check
from .._values.errors import ChannelError, corruption, violation
from .._wire import checksums, control_frames, descriptors, handshake, places
from .._wire.control_frames import FrameBuilder, fields, record
from .._wire.descriptors import MESSAGE_COST, Descriptor
from .._wire.handshake import WINDOW_BYTES, Agreement
from .._wire.places import Place
from .giver import COPY_STEP_BYTES
from .inbox import Arrival, Inbox, copied, cost_of
from .taker import Taker

_URGENT_COST = WINDOW_BYTES * 3 // 4


class _Incoming:
    """A message that has to wait. It keeps only its descriptor's bytes, since the window counts no more."""

    arrival: Arrival | None = None
    """Without it, the bytes that come are dropped."""
    held: bytes | memoryview | None = None
    """Its payload, if that has come before it had memory."""
    chunk_bytes = 0
    """Above 0 if it was announced."""
    places = b""
    is_pushed = False
    granted_bytes = 0
    received_bytes = 0
    is_declined = False

    def __init__(self, number: int, descriptor: Descriptor, cost: int, wants_report: bool) -> None:
        self.number = number
        self.descriptor_data = descriptor.data
        self.size = descriptor.payload_bytes
        self.reply_to = descriptor.metadata.get(REPLY)
        self.budget_cost = cost_of(descriptor)
        self.cost = cost
        self.wants_report = wants_report
        self.time = time.monotonic()


class _Grant(NamedTuple):
    incoming: _Incoming
    offset: int
    length: int
    number: int


class Inbound:
    def __init__(self, agreement: Agreement, inbox: Inbox, taker: Taker, has_hung_up: Callable[[], bool]) -> None:
        self._sizes = agreement.sizes
        self._limits = agreement.limits
        self._takes_pushes = handshake.PUSH in agreement.features
        self._checksum = agreement.checksum
        self._inbox = inbox
        self._taker = taker
        self._has_hung_up = has_hung_up
        self._decoder = descriptors.Decoder(agreement.limits)
        self._descriptor_parts = bytearray()
        self.descriptor: Descriptor | None = None
        """That of the next message."""
        self._last_decoded: Descriptor | None = None
        self._places: list[bytes] = []
        self._places_bytes = 0
        self._unsettled: dict[int, _Incoming] = {}
        # Invariant: reported <= settled <= _admitted <= started.
        # An admitted message has memory, is declined, or is a reply that nobody waits for.
        self.reported = self.settled = self._admitted = self.started = 0
        self._unreported_costs: deque[int] = deque()
        self._unreported_cost = 0
        self._settled_cost = 0
        self.is_report_urgent = False
        self._confirms_all = False
        self.granting: _Incoming | None = None
        self.grants: deque[_Grant] = deque()
        self._grants_written = 0
        self._immediate = 0
        self.copying: tuple[_Incoming, deque[Array]] | None = None
        """A lent message, and its bytes that are still to copy."""
        self.verdicts: list[tuple[int, bytes]] = []
        """Records that must go before their message is reported as settled."""
        self._is_stopped = False

    def moved_bytes(self, reply_to: str | None = None) -> int:
        """Of the next message, if it is the reply to that request or, for None, no reply."""
        incoming = self._unsettled.get(self.settled)
        return incoming.received_bytes if incoming and incoming.reply_to == reply_to else 0

    def is_awaited(self, descriptor: Descriptor) -> bool:
        """Whether a caller waits for a message that starts now, and none is before it."""
        if self.settled < self.started or self._is_stopped or self._descriptor_parts:
            return False
        metadata = descriptor.metadata
        return metadata[REPLY] in self._inbox.asks if REPLY in metadata else self._inbox.has_plain_receive()

    def take_at_once(self, descriptor: Descriptor, found: bytes) -> dict[str, Array] | None:
        """The arrays in those places, or None to leave the message to the usual way, which also names any fault."""
        if places.are_lent(found):
            return None
        try:
            return self._taker.take(self.started, descriptor.specs, places.decode(found, descriptor.payload_bytes))
        except ValueError:
            return None

    def settle_at_once(self, descriptor: Descriptor, arrays: dict[str, Array], counted: int, confirm: bool) -> None:
        """For a whole message that is awaited."""
        self._admitted += 1
        self._note_settled(self._count(descriptor, counted), confirm and _is_plain(descriptor))
        self._inbox.deliver_awaited(descriptor, arrays)

    def on_descriptor(self, body: bytes, is_last: bool) -> None:
        if self._descriptor_parts or not is_last:
            self.descriptor = None
            self._descriptor_parts += body
            if len(self._descriptor_parts) > self._limits.descriptorBytes:
                raise violation(f"a descriptor is longer than {self._limits.descriptorBytes} bytes")
            if not is_last:
                return
            body = bytes(self._descriptor_parts)
            self._descriptor_parts.clear()
        self.descriptor = self._decode(body)

    def on_inline(self, body: bytes, confirm: bool) -> None:
        descriptor = self.descriptor
        if descriptor and len(body) != descriptor.payload_bytes:
            raise violation("a payload does not fit its descriptor")
        if descriptor and self.is_awaited(descriptor):
            try:
                arrays = copied(descriptor, body)
            except ValueError:  # The usual way names the cause.
                pass
            else:
                self.settle_at_once(descriptor, arrays, len(body), confirm)
                return
        incoming = self._start(len(body), confirm)
        incoming.held, incoming.received_bytes = body, incoming.size

    def on_announce(self, body: bytes, has_places: bool) -> None:
        (wanted,) = fields(control_frames.U32, body)
        if wanted < control_frames.MIN_CHUNK_BYTES:
            raise violation(f"it wants chunks of {wanted} bytes")
        descriptor, found = self.descriptor, b"".join(self._places) if has_places else b""
        self._places, self._places_bytes = [], 0
        if descriptor and (descriptor.payload_bytes == 0 or (has_places and not found)):
            raise violation("a payload does not fit its descriptor")
        if found and descriptor and self.is_awaited(descriptor) and (arrays := self.take_at_once(descriptor, found)):
            self.settle_at_once(descriptor, arrays, len(found), True)
            return
        incoming = self._start(len(found), True)
        incoming.chunk_bytes, incoming.places = min(wanted, self._sizes.chunkBytes), found
        if incoming.is_declined:
            self._refuse_places(incoming, places.NOT_WANTED)

    def on_places(self, body: bytes, is_first: bool) -> None:
        if is_first:
            self._places, self._places_bytes = [], 0
        self._places.append(body)
        self._places_bytes += len(body) or places.PLACE.size
        if len(body) % places.PLACE.size or self._places_bytes > places.MAX_PLACES * places.PLACE.size:
            raise violation(f"a place is cut short, or a message has over {places.MAX_PLACES}")

    def on_push(self, body: bytes, flag: bool) -> None:
        size = self.descriptor.payload_bytes if self.descriptor else 0
        incoming = self._start(size, True)
        if not (self._takes_pushes and 0 < size <= self._sizes.chunkBytes):
            raise violation("it pushed a message that this end did not offer to take")
        incoming.is_pushed = True
        self.grants.append(_Grant(incoming, 0, size, incoming.number & control_frames.U32_MASK))

    def on_cancel(self, body: bytes, flag: bool) -> None:
        (number,) = fields(control_frames.U64, body)
        if number >= self.started:
            raise violation("CANCEL names a message that was never sent")
        self.is_report_urgent |= self.reported < self.settled
        if number in self._unsettled:
            self._decline(self._unsettled[number], "the sender cancelled it", cancelled=True)

    def on_confirm_all(self, body: bytes, flag: bool) -> None:
        self._confirms_all = True
        self.is_report_urgent |= self.reported < self.settled

    def on_chunk_start(self, length: int, immediate: int) -> None:
        grant = self.grants[0] if self.grants else None
        has_checksum = self._checksum is not None and length > 0
        if not grant or length not in (0, grant.length) or (immediate != grant.number and not has_checksum):
            raise violation("a chunk does not match the next grant")
        incoming, self._immediate = grant.incoming, immediate
        if length == 0:
            self._decline(incoming, "the sender cancelled it", cancelled=True)
        elif incoming.is_pushed and incoming.number >= self._admitted and not incoming.is_declined:
            incoming.held = numpy.empty(length, numpy.uint8).data

    def chunk_space(self, done: int, most: int | None) -> list[memoryview]:
        incoming, offset, length, _ = self.grants[0]
        if incoming.arrival:
            return incoming.arrival.payload.views(offset + done, offset + length, most)
        return [incoming.held[done:]] if isinstance(incoming.held, memoryview) else []

    def on_chunk_end(self) -> None:
        grant = self.grants[0]
        views = self.chunk_space(0, None) if self._checksum and not grant.incoming.is_declined else None
        if self._checksum and views and self._immediate != grant.number ^ checksums.of_all(self._checksum, views):
            raise corruption("a chunk")
        self.grants.popleft()
        grant.incoming.received_bytes += grant.length
        self.advance()

    def advance(self) -> None:
        """Settles what is whole, and finds memory for what comes next."""
        while self.settled < self.started and (self._settle_next() or self._admit_next()):
            pass
        if self._last_decoded and len(self._last_decoded.data) > descriptors.REUSABLE_BYTES:
            self._last_decoded = None

    def copy_some(self) -> None:
        assert self.copying is not None
        (incoming, sources), left = self.copying, COPY_STEP_BYTES
        assert incoming.arrival is not None
        while sources and left > 0:
            source = sources.popleft()
            if source.size > left:
                sources.appendleft(source[left:])
                source = source[:left]
            incoming.arrival.payload.write(incoming.received_bytes, source)
            incoming.arrival.touched_bytes = incoming.received_bytes = incoming.received_bytes + source.size
            left -= source.size
        if not sources:
            self.copying = None
            if self._has_hung_up():  # It may have reused the memory.
                self._decline(incoming, "the sender has left")
            self.advance()

    def fill(self, frame: FrameBuilder) -> None:
        while self.verdicts and frame.add(self.verdicts[0][1]):
            heapq.heappop(self.verdicts)
        if self.granting and len(self.grants) <= self._sizes.chunks // 2:  # In batches, which saves frames.
            while not self.verdicts and len(self.grants) < self._sizes.chunks and self._grant_next(frame):
                pass

    def report(self) -> int:
        """The count for the frame that was just filled. It stops short of a verdict that did not fit."""
        count = min(self.settled, self.verdicts[0][0]) if self.verdicts else self.settled
        while self.reported < count:
            self._unreported_cost -= self._unreported_costs.popleft()
            self.reported += 1
        self.is_report_urgent, self._settled_cost = count < self.settled, 0
        return count

    def stop(self) -> None:
        """Declines all that is unsettled or still to come."""
        self._is_stopped = True
        for incoming in self._unsettled.values():
            self._decline(incoming, "the receiver is closing")

    def _decode(self, data: bytes) -> Descriptor:
        descriptor = self._last_decoded = self._decoder.decode(data)
        if ties.KEY in descriptor.metadata or structure.KEY in descriptor.metadata:
            try:
                descriptor.objects += check(descriptor.specs, descriptor.metadata, self._limits)
            except ValueError as error:
                raise violation(str(error)) from None
        return descriptor

    def _count(self, descriptor: Descriptor, counted_bytes: int) -> int:
        """Starts a message, and returns its cost in the window."""
        if self._unreported_cost >= WINDOW_BYTES:
            raise violation("it sent past the window")
        if len(descriptor.data) > descriptors.REUSABLE_BYTES:
            self.descriptor = None
        cost = MESSAGE_COST + len(descriptor.data) + counted_bytes
        self._unreported_costs.append(cost)
        self._unreported_cost += cost
        self.started += 1
        return cost

    def _start(self, counted_bytes: int, wants_report: bool) -> _Incoming:
        descriptor, number = self.descriptor, self.started
        if descriptor is None:
            raise violation("a message has no descriptor")
        cost = self._count(descriptor, counted_bytes)
        incoming = self._unsettled[number] = _Incoming(number, descriptor, cost, wants_report and _is_plain(descriptor))
        if self._is_stopped:
            self._decline(incoming, "the receiver is closing")
        return incoming

    def _note_settled(self, cost: int, wants_report: bool) -> None:
        self.settled += 1
        self._settled_cost += cost
        # A busy channel reports within a tick anyway, so the count need not be urgent at a quarter of the window.
        if wants_report or self._confirms_all or self._settled_cost >= _URGENT_COST:
            self.is_report_urgent = True

    def _admit_next(self) -> bool:
        if self.granting or self._admitted == self.started:
            return False
        incoming = self._unsettled[self._admitted]
        if not incoming.is_declined:
            # Shared memory is taken only when it can be delivered at once, and a pushed payload once it is whole.
            if (incoming.places and self.settled < self._admitted) or (
                incoming.held is not None and incoming.received_bytes < incoming.size
            ):
                return False
            reply_to = incoming.reply_to
            if reply_to is None and not self._inbox.has_room_for(incoming.budget_cost):
                return False
            if reply_to is None or reply_to in self._inbox.asks:
                self._find_memory(incoming)
            elif incoming.places:
                self._refuse_places(incoming, places.DONE)
                incoming.received_bytes = incoming.size
        is_coming = incoming.is_declined or incoming.received_bytes or (self.copying and self.copying[0] is incoming)
        if incoming.chunk_bytes and not is_coming:
            self.granting = incoming
        self._admitted += 1
        return True

    def _find_memory(self, incoming: _Incoming) -> None:
        descriptor = self._last_decoded
        if descriptor is None or descriptor.data is not incoming.descriptor_data:
            descriptor = self._decode(incoming.descriptor_data)
        found = places.decode(incoming.places, incoming.size) if incoming.places else None
        is_lent = places.are_lent(incoming.places)
        try:
            if incoming.held is not None:
                arrival = self._inbox.hold(descriptor, copied(descriptor, incoming.held))
            elif found and not is_lent and (taken := self._take(incoming, descriptor, found)):
                arrival = taken
            elif incoming.size > MACHINE_BYTES:  # The system may promise it, and then kill the process.
                raise MemoryError
            else:
                arrival = self._inbox.reserve(descriptor)
                arrival.touched_bytes = incoming.size if incoming.is_pushed else 0
        except (MemoryError, ValueError) as error:
            reason = f"NumPy cannot hold a message of {incoming.size} bytes: {str(error) or 'out of memory'}"
            if not incoming.chunk_bytes:
                raise ChannelError(reason, "LOCAL_FAILURE") from None
            self._decline(incoming, reason[:500])
            return
        incoming.arrival, arrival.time = arrival, incoming.time
        if found and is_lent and (sources := self._taker.borrow(found)):
            self.copying = incoming, sources

    def _take(self, incoming: _Incoming, descriptor: Descriptor, found: list[Place]) -> Arrival | None:
        arrays = self._taker.take(incoming.number, descriptor.specs, found)
        if arrays is None:
            self._refuse_places(incoming, places.NOT_POSSIBLE)
            return None
        incoming.places, incoming.received_bytes = b"", incoming.size
        return self._inbox.hold(descriptor, arrays)

    def _refuse_places(self, incoming: _Incoming, how: int) -> None:
        found, incoming.places = incoming.places, b""
        if found and not places.are_lent(found):
            heapq.heappush(self.verdicts, (incoming.number, places.returned(incoming.number, how)))

    def _grant_next(self, frame: FrameBuilder) -> bool:
        incoming = self.granting
        if incoming is None:
            return False
        offset, number = incoming.granted_bytes, self._grants_written & control_frames.U32_MASK
        length = min(incoming.chunk_bytes, incoming.size - offset)
        grant = control_frames.GRANT.pack(incoming.number, offset, length, number, 0, 0)
        if not frame.add(record(control_frames.READY, grant)):
            return False
        self.grants.append(_Grant(incoming, offset, length, number))
        self._grants_written += 1
        incoming.granted_bytes += length
        if incoming.arrival:
            incoming.arrival.touched_bytes = incoming.granted_bytes
        if incoming.granted_bytes == incoming.size:
            self.granting = None
            self.advance()
        return True

    def _settle_next(self) -> bool:
        if self.settled == self._admitted:
            return False
        incoming = self._unsettled[self.settled]
        if not incoming.is_declined and incoming.received_bytes < incoming.size:
            return False
        del self._unsettled[self.settled]
        self._note_settled(incoming.cost, incoming.wants_report)
        if incoming.arrival:
            self._inbox.deliver(incoming.arrival)
        return True

    def _decline(self, incoming: _Incoming, reason: str, *, cancelled: bool = False) -> None:
        if incoming.is_declined:
            return
        incoming.is_declined = incoming.wants_report = True
        if incoming.arrival:
            self._inbox.release(incoming.arrival)
        incoming.arrival = incoming.held = None
        if self.granting is incoming:
            self.granting = None
        if self.copying and self.copying[0] is incoming:
            self.copying = None
        self._refuse_places(incoming, places.NOT_WANTED)
        body = control_frames.U64.pack(incoming.number) + reason.encode()
        heapq.heappush(self.verdicts, (incoming.number, record(control_frames.DECLINED, body, cancelled)))


def _is_plain(descriptor: Descriptor) -> bool:
    """The count of a request or a reply is in no hurry: the next half of an exchange follows soon, and brings it."""
    return REQUEST not in descriptor.metadata and REPLY not in descriptor.metadata
