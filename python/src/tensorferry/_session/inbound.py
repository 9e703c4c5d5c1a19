"""Arriving messages, from the descriptor to the verdict."""

import contextlib
import heapq
import os
import sys
from collections import deque
from typing import NamedTuple

from .._arrays.message import REPLY, check
from .._values.errors import ChannelError, violation
from .._wire import control_frames, descriptors
from .._wire.control_frames import FrameBuilder, Record
from .._wire.descriptors import MESSAGE_COST, REUSABLE_BYTES, Descriptor, Limits
from .._wire.handshake import WINDOW_BYTES, Agreement
from .inbox import Arrival, Inbox

_MACHINE_BYTES = sys.maxsize
with contextlib.suppress(AttributeError, ValueError, OSError):
    _MACHINE_BYTES = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


class _Described(NamedTuple):
    """A checked descriptor, as it waits. Decoded, it would take up to 25 times what the window counts."""

    data: bytes
    needs: Limits
    reply_to: str | None


class _Incoming:
    def __init__(self, number: int, described: _Described, inline: bytes | None, chunk_bytes: int) -> None:
        self.number = number
        self.described = described
        self.size = described.needs.payloadBytes
        self.inline = inline
        self.chunk_bytes = chunk_bytes
        self.arrival: Arrival | None = None
        """Without it, the bytes that come are dropped."""
        self.granted_bytes = 0
        self.received_bytes = 0
        self.is_declined = False


class _Grant(NamedTuple):
    incoming: _Incoming
    offset: int
    length: int
    number: int


class Inbound:
    def __init__(self, agreement: Agreement, inbox: Inbox) -> None:
        self._sizes = agreement.sizes
        self._limits = agreement.limits
        self._inbox = inbox
        self._descriptor_parts = bytearray()
        self._described: _Described | None = None
        self._last_decoded: tuple[bytes, Descriptor] | None = None
        self._unsettled: dict[int, _Incoming] = {}
        # Invariant: _reported <= _settled <= _admitted <= _started.
        # An admitted message has memory, is declined, or is a reply that nobody waits for.
        self._reported = self._settled = self._admitted = self._started = 0
        self._unreported_costs: deque[int] = deque()
        self._unreported_cost = 0
        self._granting: _Incoming | None = None
        self._grants: deque[_Grant] = deque()
        self._grants_written = 0
        self._declines: list[tuple[int, Record]] = []
        self._is_stopped = False

    @property
    def has_news(self) -> bool:
        return bool(self._declines) or self._reported < self._settled

    @property
    def has_declines(self) -> bool:
        return bool(self._declines)

    def on_descriptor(self, record: Record) -> None:
        self._described = None
        self._descriptor_parts += record.body
        if len(self._descriptor_parts) > self._limits.descriptorBytes:
            raise violation(f"a descriptor is longer than {self._limits.descriptorBytes} bytes")
        if record.flag:
            data = bytes(self._descriptor_parts)
            self._descriptor_parts.clear()
            descriptor = self._decode(data)
            self._described = _Described(data, descriptor.needs, descriptor.metadata.get(REPLY))

    def on_inline(self, record: Record) -> None:
        self._start(record.body, 0)

    def on_announce(self, record: Record) -> None:
        (wanted,) = record.fields(control_frames.U32)
        if wanted < control_frames.MIN_CHUNK_BYTES:
            raise violation(f"it wants chunks of {wanted} bytes")
        self._start(None, min(wanted, self._sizes.chunkBytes))

    def on_cancel(self, record: Record) -> None:
        (number,) = record.fields(control_frames.U64)
        if number >= self._started:
            raise violation("CANCEL names a message that was never sent")
        if number in self._unsettled:
            self._decline(self._unsettled[number], "the sender cancelled it", cancelled=True)

    def on_chunk_start(self, length: int, number: int) -> None:
        if not self._grants or number != self._grants[0].number or length not in (0, self._grants[0].length):
            raise violation("a chunk does not match the next grant")
        if length == 0:
            self._decline(self._grants[0].incoming, "the sender cancelled it", cancelled=True)

    def chunk_space(self, done: int, most: int) -> list[memoryview]:
        incoming, offset, length, _ = self._grants[0]
        return incoming.arrival.payload.views(offset + done, offset + length, most) if incoming.arrival else []

    def on_chunk_end(self) -> None:
        grant = self._grants.popleft()
        grant.incoming.received_bytes += grant.length
        self.advance()

    def advance(self) -> None:
        """Settles what is whole, and finds memory for what comes next."""
        while self._settle_next() or self._admit_next():
            pass
        if self._last_decoded and len(self._last_decoded[0]) > REUSABLE_BYTES:
            self._last_decoded = None

    def fill(self, frame: FrameBuilder) -> None:
        while self._declines and frame.add(self._declines[0][1]):
            heapq.heappop(self._declines)
        if len(self._grants) <= self._sizes.chunks // 2:  # In batches, which saves frames.
            while len(self._grants) < self._sizes.chunks and self._grant_next(frame):
                pass

    def report(self) -> int:
        """The count for the frame that was just filled. It stops short of a DECLINED that did not fit."""
        count = min(self._settled, self._declines[0][0]) if self._declines else self._settled
        while self._reported < count:
            self._unreported_cost -= self._unreported_costs.popleft()
            self._reported += 1
        return count

    def stop(self) -> None:
        """Declines all that is unsettled or still to come."""
        self._is_stopped = True
        for incoming in self._unsettled.values():
            self._decline(incoming, "the receiver is closing")

    def _decode(self, data: bytes) -> Descriptor:
        if self._last_decoded is None or self._last_decoded[0] != data:
            specs, metadata, needs = descriptors.decode(data, self._limits)
            try:
                tied = check(specs, metadata, self._limits)
            except ValueError as error:
                raise violation(str(error)) from None
            self._last_decoded = data, Descriptor(specs, metadata, needs._replace(tensors=needs.tensors + tied))
        return self._last_decoded[1]

    def _start(self, inline: bytes | None, chunk_bytes: int) -> None:
        descriptor = self._described
        if descriptor is None:
            raise violation("a message has no descriptor")
        if descriptor.needs.descriptorBytes > REUSABLE_BYTES:
            self._described = None
        size = descriptor.needs.payloadBytes
        if size == 0 if inline is None else len(inline) != size:
            raise violation("a payload does not fit its descriptor")
        if self._unreported_cost >= WINDOW_BYTES:
            raise violation("it sent past the window")
        cost = MESSAGE_COST + descriptor.needs.descriptorBytes + len(inline or b"")
        self._unreported_costs.append(cost)
        self._unreported_cost += cost
        incoming = self._unsettled[self._started] = _Incoming(self._started, descriptor, inline, chunk_bytes)
        self._started += 1
        if self._is_stopped:
            self._decline(incoming, "the receiver is closing")

    def _admit_next(self) -> bool:
        if self._granting or self._admitted == self._started:
            return False
        incoming = self._unsettled[self._admitted]
        if not incoming.is_declined:
            _, needs, reply_to = incoming.described
            if reply_to is None and not self._inbox.has_room_for(needs):
                return False
            if reply_to is None or reply_to in self._inbox.asks:
                self._find_memory(incoming)
        if incoming.inline is not None:
            incoming.received_bytes = incoming.size
        elif not incoming.is_declined:
            self._granting = incoming
        self._admitted += 1
        return True

    def _find_memory(self, incoming: _Incoming) -> None:
        try:
            if incoming.size > _MACHINE_BYTES:  # The system may promise it, and then kill the process.
                raise MemoryError
            incoming.arrival = self._inbox.reserve(self._decode(incoming.described.data))
        except (MemoryError, ValueError) as error:
            reason = f"NumPy cannot hold a message of {incoming.size} bytes: {str(error) or 'out of memory'}"
            if incoming.inline is not None:
                raise ChannelError(reason, "LOCAL_FAILURE") from None
            self._decline(incoming, reason[:500])
            return
        if incoming.inline is not None:
            incoming.arrival.payload.write(0, incoming.inline)
            incoming.arrival.touched_bytes = incoming.size

    def _grant_next(self, frame: FrameBuilder) -> bool:
        incoming = self._granting
        if incoming is None:
            return False
        offset, number = incoming.granted_bytes, self._grants_written & control_frames.U32_MASK
        length = min(incoming.chunk_bytes, incoming.size - offset)
        grant = control_frames.GRANT.pack(incoming.number, offset, length, number, 0, 0)
        if not frame.add(Record(control_frames.READY, body=grant)):
            return False
        self._grants.append(_Grant(incoming, offset, length, number))
        self._grants_written += 1
        incoming.granted_bytes += length
        if incoming.arrival:
            incoming.arrival.touched_bytes = incoming.granted_bytes
        if incoming.granted_bytes == incoming.size:
            self._granting = None
            self.advance()
        return True

    def _settle_next(self) -> bool:
        if self._settled == self._admitted:
            return False
        incoming = self._unsettled[self._settled]
        if not incoming.is_declined and incoming.received_bytes < incoming.size:
            return False
        del self._unsettled[self._settled]
        self._settled += 1
        if incoming.arrival:
            self._inbox.deliver(incoming.arrival)
        return True

    def _decline(self, incoming: _Incoming, reason: str, *, cancelled: bool = False) -> None:
        if incoming.is_declined:
            return
        incoming.is_declined = True
        if incoming.arrival:
            self._inbox.release(incoming.arrival)
            incoming.arrival = None
        if self._granting is incoming:
            self._granting = None
        body = control_frames.U64.pack(incoming.number) + reason.encode()
        heapq.heappush(self._declines, (incoming.number, Record(control_frames.DECLINED, cancelled, body)))
