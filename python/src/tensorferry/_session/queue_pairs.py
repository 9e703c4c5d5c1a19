"""The two queue pairs: control frames under credits, and chunks."""

from collections.abc import Callable

from .._values.errors import ChannelError, violation
from .._wire import control_frames, tcp_framing
from .._wire.control_frames import U32_MASK, FrameBuilder, Record
from .._wire.handshake import Agreement
from .inbound import Inbound
from .outbound import Outbound


class QueuePairs:
    def __init__(self, agreement: Agreement, inbound: Inbound, outbound: Outbound, views_per_read: int) -> None:
        self.frame_limit = agreement.sizes.frameBytes
        self._agreement = agreement
        self._sizes = agreement.sizes
        self._views_per_read = views_per_read
        self._probes = {tcp_framing.CONTROL_PAIR, tcp_framing.BULK_PAIR}
        self._is_probe = False
        self._inbound = inbound
        self._outbound = outbound
        self._sent = 0
        self._acknowledged = 0
        self._received = 0
        self._reported = 0
        self.is_closing = False
        self.has_said_goodbye = False
        self.has_heard_goodbye = False
        # CONFIRM_ALL and the confirm flag need nothing, since this end reports every count at once.
        self._handlers: dict[int, Callable[[Record], None]] = {
            control_frames.DESCRIPTOR: inbound.on_descriptor,
            control_frames.INLINE: inbound.on_inline,
            control_frames.ANNOUNCE: inbound.on_announce,
            control_frames.CANCEL: inbound.on_cancel,
            control_frames.READY: outbound.on_ready,
            control_frames.DECLINED: outbound.on_declined,
            control_frames.GOODBYE: self._on_goodbye,
            control_frames.PUSH: self._on_push,
        }

    def close(self) -> None:
        self.is_closing = True
        self._inbound.stop()
        self._outbound.confirm_all()

    def on_frame(self, data: bytes) -> None:
        if self._take_probe(tcp_framing.CONTROL_PAIR, len(data)):
            return
        number, acknowledged, settled = control_frames.header(data)
        if number != self._received & U32_MASK:
            raise violation(f"frame {number} came in place of {self._received & U32_MASK}")
        self._received += 1
        if self._received - self._reported > self._sizes.frames:
            raise violation("it sent a frame without a credit")
        self._acknowledged += (acknowledged - self._acknowledged) & U32_MASK
        if self._acknowledged > self._sent:
            raise violation("it reports frames that were never sent")
        for record in control_frames.records(data):
            if handle := self._handlers.get(record.type):
                handle(record)
        self._outbound.on_settled(settled)
        if self.has_heard_goodbye:
            raise ChannelError("the peer has closed the channel", "CLOSED")
        self._inbound.advance()

    def on_chunk_start(self, length: int, immediate: int) -> None:
        self._is_probe = self._take_probe(tcp_framing.BULK_PAIR, length)
        if not self._is_probe:
            self._inbound.on_chunk_start(length, immediate)

    def chunk_space(self, offset: int) -> list[memoryview]:
        return self._inbound.chunk_space(offset, self._views_per_read)

    def on_chunk_end(self) -> None:
        if not self._is_probe:
            self._inbound.on_chunk_end()

    def next_output(self, enough_bytes: int) -> list[bytes | memoryview]:
        """A frame, or else chunks. All earlier output must be written."""
        self._outbound.on_all_written()
        if frame := self._next_frame():
            return [tcp_framing.send_header(self._agreement.control_pair, len(frame)), frame]
        chunks: list[bytes | memoryview] = []
        for number, views in self._outbound.next_chunks(enough_bytes):
            chunks += (tcp_framing.send_header(self._agreement.bulk_pair, sum(map(len, views)), number), *views)
        return chunks

    def _take_probe(self, pair: int, length: int) -> bool:
        """The first send on each queue pair is its probe."""
        if pair not in self._probes:
            return False
        if length:
            raise violation("it sent on a queue pair before that was ready")
        self._probes.remove(pair)
        return True

    def _next_frame(self) -> bytes | None:
        self._inbound.advance()
        credits = self._sizes.frames - (self._sent - self._acknowledged)
        is_owed = 2 * (self._received - self._reported) >= self._sizes.frames
        if credits < (1 if is_owed else 2):
            return None
        frame = FrameBuilder(self._sizes.frameBytes)
        self._inbound.fill(frame)
        self._outbound.fill(frame)
        if self.is_closing and self._outbound.is_idle and not self._inbound.has_declines:
            self.has_said_goodbye = frame.add(Record(control_frames.GOODBYE))
        if frame.is_empty and not is_owed and not self._inbound.has_news:
            return None
        self._sent += 1
        self._reported = self._received
        return frame.finish(self._sent - 1, self._received, self._inbound.report())

    def _on_goodbye(self, record: Record) -> None:
        self.has_heard_goodbye = True

    def _on_push(self, record: Record) -> None:
        raise violation("it pushed a message, which this end did not offer")
