"""The two queue pairs: control frames under credits, and chunks."""

from collections.abc import Callable

from .._memory.blocks import Blocks
from .._transport.connection import Connection
from .._values.errors import ChannelError, corruption, violation
from .._wire import checksums, control_frames, tcp_framing
from .._wire.control_frames import U32_MASK, FrameBuilder
from .._wire.handshake import Agreement
from .inbound import Inbound
from .inbox import Inbox
from .outbound import Outbound
from .taker import Taker

_GOODBYE = control_frames.record(control_frames.GOODBYE)


class QueuePairs:
    def __init__(
        self,
        agreement: Agreement,
        connection: Connection,
        blocks: Blocks,
        *,
        inbox: Inbox,
        inbound: Inbound,
        taker: Taker,
        outbound: Outbound,
    ) -> None:
        self.frame_limit = agreement.sizes.frameBytes
        self._agreement = agreement
        self._frames = agreement.sizes.frames
        self.frames_until_owed = (self._frames + 1) // 2
        self._checksum = agreement.checksum
        self._views_per_read = connection.views_per_read
        self._watch = connection.watch
        self._control_pair = agreement.control_pair
        self._blocks = blocks
        self._probes = {tcp_framing.CONTROL_PAIR, tcp_framing.BULK_PAIR}
        self._is_probe = False
        self.is_open = False
        """From the first output, before which the probes may not have left, until the close."""
        self._inbound = inbound
        self._returns = taker.records
        self._outbound = outbound
        self.sent = 0
        self.acknowledged = 0
        self.received = 0
        self.reported = 0
        self.is_closing = False
        self.has_said_goodbye = False
        self.has_heard_goodbye = False
        self._handlers: dict[int, Callable[[bytes, bool], None]] = {
            control_frames.DESCRIPTOR: inbound.on_descriptor,
            control_frames.INLINE: inbound.on_inline,
            control_frames.ANNOUNCE: inbound.on_announce,
            control_frames.PUSH: inbound.on_push,
            control_frames.PLACES: inbound.on_places,
            control_frames.CANCEL: inbound.on_cancel,
            control_frames.CONFIRM_ALL: inbound.on_confirm_all,
            control_frames.CANCEL_REQUEST: inbox.on_cancel_request,
            control_frames.READY: outbound.on_ready,
            control_frames.DECLINED: outbound.on_declined,
            control_frames.RETURN: outbound.on_return,
            control_frames.CANNOT_MAP: outbound.on_cannot_map,
            control_frames.GOODBYE: self._on_goodbye,
        }

    def close(self) -> None:
        self.is_closing, self.is_open = True, False
        self._inbound.stop()
        self._outbound.records.append(control_frames.record(control_frames.CONFIRM_ALL))

    def on_frame(self, data: bytes, immediate: int) -> None:
        if self._probes and self._take_probe(tcp_framing.CONTROL_PAIR, len(data)):
            return
        if self._checksum and immediate != self._checksum(data, 0):
            raise corruption("a frame")
        number, acknowledged, settled, records = control_frames.parse(data)
        self.count_frame(number, acknowledged)
        for kind, body, flag in records:
            if handle := self._handlers.get(kind):
                handle(body, flag)
        self._outbound.on_settled(settled)
        if self.has_heard_goodbye:
            raise ChannelError("the peer has closed the channel", "CLOSED")
        if self._inbound.settled < self._inbound.started:
            self._inbound.advance()

    def count_frame(self, number: int, acknowledged: int) -> None:
        if number != self.received & U32_MASK:
            raise violation(f"frame {number} came in place of {self.received & U32_MASK}")
        self.received += 1
        if self.received - self.reported > self._frames:
            raise violation("it sent a frame without a credit")
        self.acknowledged += (acknowledged - self.acknowledged) & U32_MASK
        if self.acknowledged > self.sent:
            raise violation("it reports frames that were never sent")

    def on_chunk_start(self, length: int, immediate: int) -> None:
        self._is_probe = self._take_probe(tcp_framing.BULK_PAIR, length)
        if not self._is_probe:
            self._inbound.on_chunk_start(length, immediate)

    def chunk_space(self, offset: int) -> list[memoryview]:
        return self._inbound.chunk_space(offset, self._views_per_read)

    def on_chunk_end(self) -> None:
        if not self._is_probe:
            self._inbound.on_chunk_end()

    def next_output(self, enough_bytes: int) -> list[bytes | memoryview] | None:
        """A frame and chunks, or None for another turn of copying. All earlier output must be written."""
        inbound, outbound, self.is_open = self._inbound, self._outbound, not self.is_closing
        if outbound.writing:
            outbound.on_all_written()
        if inbound.copying:
            inbound.copy_some()
        elif inbound.settled < inbound.started:
            inbound.advance()
        outbound.is_copying = False
        is_owed = self.received - self.reported >= self.frames_until_owed
        is_due = (
            is_owed
            or inbound.is_report_urgent
            or (not self._watch.may_delay and bool(inbound.reported < inbound.settled or self._returns))
        )
        output: list[bytes | memoryview] = []
        if (
            is_due or outbound.queue or outbound.records or inbound.granting or inbound.verdicts or self.is_closing
        ) and self._frames - (self.sent - self.acknowledged) >= (1 if is_owed else 2):
            output = self._next_frame(is_due)
        if outbound.grants:
            for number, views in outbound.next_chunks(enough_bytes):
                immediate = number ^ checksums.of_all(self._checksum, views) if self._checksum else number
                output += (tcp_framing.send_header(self._agreement.bulk_pair, sum(map(len, views)), immediate), *views)
        return None if not output and (inbound.copying or outbound.is_copying) else output

    def _take_probe(self, pair: int, length: int) -> bool:
        """The first send on each queue pair is its probe."""
        if pair not in self._probes:
            return False
        if length:
            raise violation("it sent on a queue pair before that was ready")
        self._probes.remove(pair)
        return True

    def _next_frame(self, is_due: bool) -> list[bytes | memoryview]:
        frame = FrameBuilder(self.frame_limit)
        if self._inbound.granting or self._inbound.verdicts:
            self._inbound.fill(frame)
        self._outbound.fill(frame)
        if not (frame.records or is_due or self.is_closing):
            return []
        if self._blocks.dropped:
            self._blocks.collect()
        while self._returns and frame.add(self._returns[0]):
            self._returns.popleft()
        if self.is_closing and self._outbound.is_idle and not self._inbound.verdicts:
            self.has_said_goodbye = frame.add(_GOODBYE)
        if not (frame.records or is_due):
            return []
        self.sent += 1
        self.reported = self.received
        data = frame.finish(self.sent - 1, self.received, self._inbound.report())
        immediate = self._checksum(data, 0) if self._checksum else 0
        return [tcp_framing.send_header(self._control_pair, len(data), immediate) + data]

    def _on_goodbye(self, body: bytes, flag: bool) -> None:
        self.has_heard_goodbye = True
