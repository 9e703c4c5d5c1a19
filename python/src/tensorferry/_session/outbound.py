"""Sends, from the queue to the verdict."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from .._arrays.views import Payload
from .._values.errors import Outcome, SendError, SendTimeout, printable, violation
from .._wire import control_frames
from .._wire.control_frames import FrameBuilder, Record
from .._wire.descriptors import MESSAGE_COST, REUSABLE_BYTES, Limits
from .._wire.handshake import Agreement

MAX_UNSETTLED_COST = 16 << 20
"""Bounds what is kept of sent messages, since a peer may state a window of 2 GiB."""


class Outgoing:
    def __init__(self, descriptor: bytes, needs: Limits, payload: Payload, *, confirm: bool) -> None:
        self.descriptor = descriptor
        self.needs = needs
        self.size = needs.payloadBytes
        self.confirm = confirm
        self.payload: Payload | None = payload
        """The user's memory, for as long as the channel may read it."""
        self.answer: Callable[[SendError | None], None] | None = None
        """Tells the caller, if it still waits."""
        self.number: int | None = None
        self.cost = 0
        self.is_announced = False
        self.sent_bytes = 0
        self.is_reported_sent = False
        self.refusal: str | None = None

    def outcome_without_verdict(self) -> Outcome:
        if self.refusal is not None:
            return "DECLINED"
        return "UNKNOWN" if self.number is not None and self.sent_bytes >= self.size else "NOT_SENT"


class _Grant(NamedTuple):
    outgoing: Outgoing
    offset: int
    length: int
    number: int


class Outbound:
    def __init__(self, agreement: Agreement, detach: Callable[[], None]) -> None:
        """`detach` makes the connection let go of the chunks that it is writing."""
        self._peer = agreement.peer
        self._sizes = agreement.sizes
        self._detach = detach
        self._longest_body = control_frames.longest_body(agreement.sizes.frameBytes)
        self._queue: deque[Outgoing] = deque()
        self._records: deque[Record] = deque()
        self._last_descriptor = b""
        self._unsettled: dict[int, Outgoing] = {}
        self._unsettled_cost = 0
        self._started = 0
        self._settled = 0
        self._grants: deque[_Grant] = deque()
        self._grants_read = 0
        self._writing: Outgoing | None = None
        self.first_loss: SendError | None = None
        """The first failure of a send whose caller had already been told that it was sent."""

    @property
    def is_idle(self) -> bool:
        return not (self.has_open_sends or self._records)

    @property
    def has_open_sends(self) -> bool:
        return bool(self._queue or self._unsettled)

    def submit(self, outgoing: Outgoing) -> None:
        if excess := self._peer.limits.first_excess(outgoing.needs):
            self._answer(outgoing, SendError(f"the peer does not take this message: {excess}", "DECLINED"))
        else:
            self._queue.append(outgoing)

    def cancel(self, outgoing: Outgoing) -> SendError:
        """Frees its memory at once, without waiting for the verdict. Returns the error for a timeout."""
        outcome = outgoing.outcome_without_verdict()
        if outgoing.number in self._unsettled:
            self._records.append(Record(control_frames.CANCEL, body=control_frames.U64.pack(outgoing.number)))
        self.release(outgoing)
        fate = "may still arrive" if outcome == "UNKNOWN" else "will not arrive"
        return SendTimeout(f"the peer did not take the message in time, and it {fate}", outcome)

    def release(self, outgoing: Outgoing) -> None:
        """Lets go of its memory and its caller. What is left of it goes as empty chunks."""
        if outgoing.number is None and outgoing in self._queue:
            self._queue.remove(outgoing)
        outgoing.answer = None
        self._answer(outgoing, None)

    def confirm_all(self) -> None:
        self._records.append(Record(control_frames.CONFIRM_ALL))

    def fill(self, frame: FrameBuilder) -> None:
        while (self._records or self._start_next()) and frame.add(self._records[0]):
            self._records.popleft()

    def next_chunks(self, enough_bytes: int) -> list[tuple[int, list[memoryview]]]:
        """The numbers and bytes of chunks of one message: at least one, if any is granted."""
        chunks: list[tuple[int, list[memoryview]]] = []
        outgoing = self._writing = self._grants[0].outgoing if self._grants else None
        while outgoing and enough_bytes > 0 and self._grants and self._grants[0].outgoing is outgoing:
            _, offset, length, number = self._grants.popleft()
            enough_bytes -= length
            if outgoing.payload:
                outgoing.sent_bytes += length
            chunks.append((number, outgoing.payload.views(offset, offset + length) if outgoing.payload else []))
        return chunks

    def on_all_written(self) -> None:
        outgoing, self._writing = self._writing, None
        if outgoing and outgoing.payload and outgoing.sent_bytes >= outgoing.size and not outgoing.confirm:
            self._report_sent(outgoing)

    def on_ready(self, record: Record) -> None:
        message, offset, length, number, sender_nic, receiver_nic = record.fields(control_frames.GRANT)
        outgoing = self._unsettled.get(message)
        if outgoing is None or not outgoing.is_announced:
            raise violation("a grant names no announced message")
        if not 0 < length <= self._sizes.chunkBytes or offset + length > outgoing.size:
            raise violation("a grant is empty, too long or outside its message")
        if number != self._grants_read & control_frames.U32_MASK or sender_nic or receiver_nic:
            raise violation("a grant is out of order or for another cell")
        if len(self._grants) >= self._sizes.chunks:
            raise violation("too many grants are open")
        self._grants_read += 1
        self._grants.append(_Grant(outgoing, offset, length, number))

    def on_declined(self, record: Record) -> None:
        outgoing = self._unsettled.get(record.fields(control_frames.U64)[0])
        if outgoing is None:
            raise violation("DECLINED names no open message")
        outgoing.refusal = printable(record.body[control_frames.U64.size :].decode(errors="replace"))
        self._answer(outgoing, SendError(f"the peer declined the message: {outgoing.refusal}", "DECLINED"))

    def on_settled(self, count: int) -> None:
        if not self._settled <= count <= self._started:
            raise violation(f"it reports {count} messages as settled, of {self._started}")
        while self._settled < count:
            outgoing = self._unsettled[self._settled]
            if outgoing.refusal is None and outgoing.sent_bytes < outgoing.size:
                raise violation("it reports a message as delivered that was not sent whole")
            del self._unsettled[self._settled]
            self._settled += 1
            self._unsettled_cost -= outgoing.cost
            self._answer(outgoing, None)

    def end(self, cause: str, *, count_is_final: bool) -> None:
        for outgoing in (*self._unsettled.values(), *self._queue):
            outcome = "NOT_SENT" if count_is_final else outgoing.outcome_without_verdict()
            fate = "may not have arrived" if outcome == "UNKNOWN" else "did not arrive"
            self._answer(outgoing, SendError(f"the message {fate}: {cause}", outcome))
        self._unsettled.clear()
        self._queue.clear()

    def _start_next(self) -> bool:
        if not self._queue or self._unsettled_cost >= min(self._peer.window_bytes, MAX_UNSETTLED_COST):
            return False
        outgoing = self._queue.popleft()
        assert outgoing.payload is not None
        outgoing.number = self._started
        self._started += 1
        self._unsettled[outgoing.number] = outgoing
        outgoing.is_announced = outgoing.size > self._longest_body
        outgoing.cost = MESSAGE_COST + len(outgoing.descriptor) + (0 if outgoing.is_announced else outgoing.size)
        self._unsettled_cost += outgoing.cost
        self._describe(outgoing.descriptor)
        if outgoing.is_announced:
            self._records.append(Record(control_frames.ANNOUNCE, body=control_frames.U32.pack(self._sizes.chunkBytes)))
            return True
        wants_verdict = outgoing.confirm or self._peer.declines
        # Unasked, the peer may report nothing until a quarter of its own window is used.
        confirm = wants_verdict or 2 * self._unsettled_cost >= MAX_UNSETTLED_COST
        self._records.append(Record(control_frames.INLINE, confirm, b"".join(outgoing.payload.views(0, outgoing.size))))
        outgoing.sent_bytes = outgoing.size
        if not wants_verdict:
            self._report_sent(outgoing)
        return True

    def _describe(self, descriptor: bytes) -> None:
        if descriptor != self._last_descriptor:
            for start in range(0, len(descriptor), self._longest_body):
                stop = start + self._longest_body
                self._records.append(Record(control_frames.DESCRIPTOR, stop >= len(descriptor), descriptor[start:stop]))
            self._last_descriptor = descriptor if len(descriptor) <= REUSABLE_BYTES else b""

    def _report_sent(self, outgoing: Outgoing) -> None:
        outgoing.is_reported_sent = outgoing.answer is not None
        self._answer(outgoing, None)

    def _answer(self, outgoing: Outgoing, error: SendError | None) -> None:
        if self._writing is outgoing:
            self._writing = None
            self._detach()
        outgoing.payload = None
        answer, outgoing.answer = outgoing.answer, None
        if answer:
            answer(error)
        elif error and outgoing.is_reported_sent and not self.first_loss:
            self.first_loss = SendError(f"message {outgoing.number}, counted from 0: {error}", error.outcome)
