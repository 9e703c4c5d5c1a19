"""Sends, from the queue to the verdict."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from .._arrays.message import TIMEOUT
from .._arrays.views import Payload, Prepared
from .._values.errors import Outcome, SendError, SendTimeout, printable, violation
from .._wire import control_frames, descriptors, handshake, places
from .._wire.control_frames import FrameBuilder, fields, record
from .._wire.descriptors import MESSAGE_COST, REUSABLE_BYTES
from .._wire.handshake import Agreement
from . import giver
from .giver import Giver, Placement

MAX_UNSETTLED_COST = 16 << 20
"""Bounds what is kept of sent messages, since a peer may state a window of 2 GiB."""

# What may wait in shared memory for the peer's budget, after its sender has gone on.
_MAX_UNSETTLED_PLACED_BYTES = 64 << 20
_MAX_UNSETTLED_PLACED = 16
# An inline payload is copied several times, and a pushed one goes straight to its arrays.
MAX_INLINE_IF_PUSHABLE = 16 << 10
MAX_TIME_LEFT_S = 1e8
_TIMEOUT_ENTRY = descriptors.entry(TIMEOUT, "0" * 12)[:-12] + b"%012d"
MAX_TIMEOUT_BYTES = len(_TIMEOUT_ENTRY % 0)
_MOST_FIXED_COST = MESSAGE_COST + MAX_TIMEOUT_BYTES
_MAX_SHORT_BUFFERS = 256
_PUSH = record(control_frames.PUSH)


class Outgoing:
    __slots__ = (
        *("_most_moved", "answer", "confirm", "cost", "deadline", "descriptor", "give", "is_announced", "is_cancelled"),
        *("is_placed", "is_pushed", "is_reported_sent", "is_request", "number", "payload", "placement", "prepared"),
        *("refusal", "sent_bytes", "size"),
    )

    def __init__(self, prepared: Prepared, descriptor: bytes, size: int, confirm: bool, give: bool) -> None:
        self.prepared: Prepared | None = prepared
        """The user's memory, for as long as the channel may read it."""
        self.descriptor = descriptor
        self.size = size
        self.confirm = confirm
        self.give = give
        self.deadline = 0.0
        """A request's, if it has one. Its descriptor then lacks the last entry: the time left as it leaves."""
        self.number: int | None = None
        self.cost = self.sent_bytes = self._most_moved = 0
        self.is_request = self.is_announced = self.is_pushed = self.is_reported_sent = self.is_cancelled = False
        self.is_placed = False
        """Whether the peer can take it with no more help."""
        self.placement: Placement | None = None
        """Keeps its files open until it is settled."""
        self.payload: Payload | None = None
        self.refusal: str | None = None
        self.answer: Callable[[Exception | None], None] | None = None
        """Tells the caller, if it still waits."""

    def outcome_without_verdict(self) -> Outcome:
        if self.refusal is not None:
            return "DECLINED"
        return "UNKNOWN" if self.number is not None and (self.is_placed or self.sent_bytes >= self.size) else "NOT_SENT"

    def moved_bytes(self) -> int:
        placement = self.placement
        moved = self.size if self.is_placed else max(self.sent_bytes, placement.ready_bytes if placement else 0)
        self._most_moved = min(self.size, max(self._most_moved, moved))
        return self._most_moved


class _Grant(NamedTuple):
    outgoing: Outgoing
    offset: int
    length: int
    number: int


class Outbound:
    def __init__(self, agreement: Agreement, giver: Giver, detach: Callable[[], None]) -> None:
        """`detach` makes the connection let go of the chunks that it is writing."""
        self.peer_declines = agreement.peer.declines
        self._sizes = agreement.sizes
        self._giver = giver
        self._detach = detach
        self._window = min(agreement.peer.window_bytes, MAX_UNSETTLED_COST)
        self.short_window = min(self._window, MAX_UNSETTLED_COST // 2 - agreement.sizes.frameBytes)
        """Below this, no message needs to ask for a count."""
        self._longest_body = control_frames.longest_body(agreement.sizes.frameBytes)
        self._longest_push = agreement.sizes.chunkBytes if handshake.PUSH in agreement.peer.features else 0
        wish = control_frames.U32.pack(agreement.sizes.chunkBytes)
        self._announcement = record(control_frames.ANNOUNCE, wish)
        self.placed_announcement = record(control_frames.ANNOUNCE, wish, True)
        self.queue: deque[Outgoing] = deque()
        self.records: deque[bytes] = deque()
        self.grants: deque[_Grant] = deque()
        self.writing: Outgoing | None = None
        self.is_copying = False
        self.last_descriptor = b""
        self._unsettled: dict[int, Outgoing] = {}
        self.unsettled_cost = 0
        self._announced = 0
        self._placed_bytes = 0
        self._cancelled_bytes = 0
        """Placed, and with no caller that waits. A peer that is paused would let these pile up."""
        self.started = 0
        self._settled = 0
        self._grants_read = 0
        self._grants_open = 0
        self._push: _Grant | None = None
        """Its chunk must not overtake its record."""
        self.first_loss: SendError | None = None
        """The first failure of a send whose caller had already been told that it was sent."""

    @property
    def is_idle(self) -> bool:
        return not (self.has_open_sends or self.records)

    @property
    def has_open_sends(self) -> bool:
        return bool(self.queue or self._unsettled)

    def cancel(self, outgoing: Outgoing) -> SendError:
        """Frees its memory at once, without waiting for the verdict. Returns the error for a timeout."""
        outcome = outgoing.outcome_without_verdict()
        if outgoing.number in self._unsettled:
            self.records.append(record(control_frames.CANCEL, control_frames.U64.pack(outgoing.number)))
            if outgoing.placement:
                outgoing.is_cancelled = True
                self._cancelled_bytes += outgoing.size
        self.release(outgoing)
        fate = "may still arrive" if outcome == "UNKNOWN" else "will not arrive"
        return SendTimeout(f"the peer did not take the message in time, and it {fate}", outcome)

    def release(self, outgoing: Outgoing) -> None:
        """Lets go of its memory and its caller. What is left of it goes as empty chunks."""
        outgoing.answer = None
        if outgoing.prepared:
            if outgoing.number is None and outgoing in self.queue:
                self.queue.remove(outgoing)
                outgoing.placement = None
            self._answer(outgoing, None)

    def fill(self, frame: FrameBuilder) -> None:
        """Afterwards, `is_copying` asks for another call."""
        self.is_copying = False
        while True:
            while self.records:
                if not frame.add(self.records[0]):
                    return
                self.records.popleft()
            if self._push:
                self.grants.append(self._push)
                self._push = None
            if not (self.queue and self.unsettled_cost < self._window and self._start_next()):
                return

    def next_chunks(self, enough_bytes: int) -> list[tuple[int, list[memoryview]]]:
        """The numbers and bytes of chunks of one message: at least one. There must be a grant."""
        chunks: list[tuple[int, list[memoryview]]] = []
        outgoing = self.writing = self.grants[0].outgoing
        if outgoing.prepared and not outgoing.payload:
            outgoing.payload = Payload(outgoing.prepared.buffers)
        elif outgoing.placement and outgoing.is_reported_sent and not outgoing.payload and outgoing.refusal is None:
            outgoing.payload = Payload(outgoing.placement.buffers())
        while enough_bytes > 0 and self.grants and self.grants[0].outgoing is outgoing:
            _, offset, length, number = self.grants.popleft()
            self._grants_open -= outgoing.is_announced
            enough_bytes -= length
            if outgoing.payload:
                outgoing.sent_bytes += length
            chunks.append((number, outgoing.payload.views(offset, offset + length) if outgoing.payload else []))
        return chunks

    def on_all_written(self) -> None:
        outgoing, self.writing = self.writing, None
        if not (outgoing and outgoing.answer and outgoing.sent_bytes >= outgoing.size):
            return
        if not outgoing.confirm and (outgoing.is_announced or not self.peer_declines):
            self._report_sent(outgoing)

    def on_ready(self, body: bytes, flag: bool) -> None:
        message, offset, length, number, sender_nic, receiver_nic = fields(control_frames.GRANT, body)
        outgoing = self._unsettled.get(message)
        if outgoing is None or not outgoing.is_announced:
            raise violation("a grant names no announced message")
        if not 0 < length <= self._sizes.chunkBytes or offset + length > outgoing.size:
            raise violation("a grant is empty, too long or outside its message")
        if number != self._grants_read & control_frames.U32_MASK or sender_nic or receiver_nic:
            raise violation("a grant is out of order or for another cell")
        if self._grants_open >= self._sizes.chunks:
            raise violation("too many grants are open")
        outgoing.is_placed = False
        self._grants_read += 1
        self._grants_open += 1
        self.grants.append(_Grant(outgoing, offset, length, number))

    def on_declined(self, body: bytes, flag: bool) -> None:
        outgoing = self._unsettled.get(fields(control_frames.U64, body)[0])
        if outgoing is None:
            raise violation("DECLINED names no open message")
        outgoing.refusal = printable(body[control_frames.U64.size :].decode(errors="replace"))
        self._answer(outgoing, SendError(f"the peer declined the message: {outgoing.refusal}", "DECLINED"))

    def on_return(self, body: bytes, flag: bool) -> None:
        number, how = fields(places.RETURNED, body)
        if number >= self.started:
            raise violation("RETURN names a message that was never sent")
        self._giver.on_return(number, how)

    def on_cannot_map(self, body: bytes, flag: bool) -> None:
        self._giver.problem = printable(body.decode(errors="replace")) or "the peer cannot map this end's memory"

    def on_settled(self, count: int) -> None:
        if not self._settled <= count <= self.started:
            raise violation(f"it reports {count} messages as settled, of {self.started}")
        while self._settled < count:
            outgoing = self._unsettled[self._settled]
            if outgoing.sent_bytes < outgoing.size and outgoing.refusal is None and not outgoing.is_placed:
                raise violation("it reports a message as delivered that was not sent whole")
            del self._unsettled[self._settled]
            self._settled += 1
            self.unsettled_cost -= outgoing.cost
            if outgoing.is_announced:
                self._announced -= 1
            if outgoing.placement:
                self._placed_bytes -= outgoing.size
                self._cancelled_bytes -= outgoing.size * outgoing.is_cancelled
                outgoing.placement = None
            if outgoing.answer or outgoing.payload:
                self._answer(outgoing, None)

    def end(self, cause: str, *, count_is_final: bool) -> None:
        for outgoing in (*self._unsettled.values(), *self.queue):
            outcome = "NOT_SENT" if count_is_final else outgoing.outcome_without_verdict()
            fate = "may not have arrived" if outcome == "UNKNOWN" else "did not arrive"
            outgoing.placement = None
            self._answer(outgoing, SendError(f"the message {fate}: {cause}", outcome))
        self._unsettled.clear()
        self.queue.clear()
        self._giver.end()

    def places_at_once(self, outgoing: Outgoing, prepared: Prepared) -> bytes:
        """Its places, or nothing if it has none or needs more than one step of copying."""
        is_ready = not self._cancelled_bytes and self._plan(outgoing, prepared)
        return outgoing.placement.places() if is_ready and outgoing.placement else b""

    def may_push_at_once(self, outgoing: Outgoing, prepared: Prepared) -> bool:
        if outgoing.placement or self._cancelled_bytes or self.grants or self._push or self.writing:
            return False
        return len(prepared.buffers) <= _MAX_SHORT_BUFFERS and self._may_push(outgoing)

    def start_short(self, outgoing: Outgoing) -> None:
        """Runs once its frame is on its way, so that the peer need not wait for this."""
        number = self._number(outgoing)
        if outgoing.placement:
            self._note_placed(outgoing, number, outgoing.placement)
        elif outgoing.is_pushed:
            outgoing.cost += outgoing.size
            outgoing.sent_bytes, self.writing = outgoing.size, outgoing
        else:
            self._note_inline(outgoing)
        self.unsettled_cost += outgoing.cost

    def _start_next(self) -> bool:
        outgoing = self.queue[0]
        prepared, size = outgoing.prepared, outgoing.size
        assert prepared is not None
        if size >= giver.MIN_BYTES and self._cancelled_bytes >= _MAX_UNSETTLED_PLACED_BYTES:
            return False
        try:
            self.is_copying = size >= giver.MIN_BYTES and not self._plan(outgoing, prepared)
        except ValueError as error:
            self._answer(self.queue.popleft(), error.with_traceback(None))
            return True
        if self.is_copying:
            return False
        self.queue.popleft()
        descriptor = completed(outgoing) if outgoing.deadline else outgoing.descriptor
        if descriptor != self.last_descriptor:
            for start in range(0, len(descriptor), self._longest_body):
                stop = start + self._longest_body
                self.records.append(record(control_frames.DESCRIPTOR, descriptor[start:stop], stop >= len(descriptor)))
        number = self._number(outgoing)
        if outgoing.placement:
            self.records += (
                *places.records(outgoing.placement.places(), self._longest_body),
                self.placed_announcement,
            )
            self._note_placed(outgoing, number, outgoing.placement)
        elif size > min(MAX_INLINE_IF_PUSHABLE, self._longest_body) and self._may_push(outgoing):
            outgoing.cost += size
            self.records.append(_PUSH)
            self._push = _Grant(outgoing, 0, size, number & control_frames.U32_MASK)
        elif size > self._longest_body:
            outgoing.is_announced = True
            self._announced += 1
            self.records.append(self._announcement)
        else:
            buffers: list[Any] = prepared.buffers
            self.records.append(record(control_frames.INLINE, b"".join(buffers), self._wants_flag(outgoing)))
            self._note_inline(outgoing)
        self.unsettled_cost += outgoing.cost
        return True

    def _plan(self, outgoing: Outgoing, prepared: Prepared) -> bool:
        """Gives it a placement if it can have one, and returns whether no copying is left."""
        placement = outgoing.placement = outgoing.placement or self._giver.plan(prepared, outgoing.give)
        if placement and placement.copies:
            placement.copy_some()
        return not (placement and placement.copies)

    def _wants_flag(self, outgoing: Outgoing) -> bool:
        """Unasked, the peer may report nothing until a quarter of its own window is used."""
        if 2 * (self.unsettled_cost + len(outgoing.descriptor) + outgoing.size) >= MAX_UNSETTLED_COST:
            return True
        return (outgoing.confirm or self.peer_declines) and not outgoing.is_request

    def _may_push(self, outgoing: Outgoing) -> bool:
        fits = self.unsettled_cost + _MOST_FIXED_COST + len(outgoing.descriptor) + outgoing.size <= self._window
        return fits and 0 < outgoing.size <= self._longest_push and not self._announced

    def _number(self, outgoing: Outgoing) -> int:
        number = outgoing.number = self.started
        self.started += 1
        self._unsettled[number] = outgoing
        outgoing.cost = MESSAGE_COST + len(outgoing.descriptor)
        self.last_descriptor = outgoing.descriptor if len(outgoing.descriptor) <= REUSABLE_BYTES else b""
        return number

    def _note_inline(self, outgoing: Outgoing) -> None:
        outgoing.cost += outgoing.size
        outgoing.sent_bytes = outgoing.size
        outgoing.prepared = None
        if not (outgoing.confirm or self.peer_declines) and (answer := outgoing.answer):
            outgoing.is_reported_sent, outgoing.answer = True, None
            answer(None)

    def _note_placed(self, outgoing: Outgoing, number: int, placement: Placement) -> None:
        is_ahead = self._placed_bytes >= _MAX_UNSETTLED_PLACED_BYTES or self._announced >= _MAX_UNSETTLED_PLACED
        self._placed_bytes += outgoing.size
        self._announced += 1
        outgoing.cost += len(placement.parts) * places.PLACE.size
        outgoing.is_placed = outgoing.is_announced = True
        self._giver.hold(number, placement)
        if not (outgoing.confirm or self.peer_declines or is_ahead):
            self._report_sent(outgoing)

    def _report_sent(self, outgoing: Outgoing) -> None:
        outgoing.is_reported_sent = outgoing.answer is not None
        self._answer(outgoing, None)

    def _answer(self, outgoing: Outgoing, error: Exception | None) -> None:
        if self.writing is outgoing:
            self.writing = None
            self._detach()
        outgoing.prepared = outgoing.payload = None
        answer, outgoing.answer = outgoing.answer, None
        if answer:
            answer(error)
        elif isinstance(error, SendError) and outgoing.is_reported_sent and not self.first_loss:
            self.first_loss = SendError(f"message {outgoing.number}, counted from 0: {error}", error.outcome)


def completed(outgoing: Outgoing) -> bytes:
    """Its descriptor, with the time left. That has one width, so that a peer sees frames of one layout."""
    left = outgoing.deadline - time.monotonic()
    outgoing.descriptor += _TIMEOUT_ENTRY % (1000 * left + 1 if left > 0 else 1)
    return outgoing.descriptor
