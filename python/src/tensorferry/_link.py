"""The control queue pair: frames under credits, and what their records mean."""

from collections.abc import Callable

from . import _frames
from ._errors import violation
from ._frames import U32_MASK, FrameBuilder, Record
from ._handshake import Sizes
from ._inbound import Inbound
from ._outbound import Outbound


class Link:
    def __init__(self, sizes: Sizes, inbound: Inbound, outbound: Outbound) -> None:
        self._sizes = sizes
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
            _frames.DESCRIPTOR: inbound.on_descriptor,
            _frames.INLINE: inbound.on_inline,
            _frames.ANNOUNCE: inbound.on_announce,
            _frames.CANCEL: inbound.on_cancel,
            _frames.READY: outbound.on_ready,
            _frames.DECLINED: outbound.on_declined,
            _frames.GOODBYE: self._on_goodbye,
            _frames.PUSH: self._on_push,
        }

    def close(self) -> None:
        self.is_closing = True
        self._inbound.stop()
        self._outbound.confirm_all()

    def on_frame(self, frame: bytes) -> None:
        number, acknowledged, settled = _frames.header(frame)
        if number != self._received & U32_MASK:
            raise violation(f"frame {number} came in place of {self._received & U32_MASK}")
        self._received += 1
        if self._received - self._reported > self._sizes.frames:
            raise violation("it sent a frame without a credit")
        self._acknowledged += (acknowledged - self._acknowledged) & U32_MASK
        if self._acknowledged > self._sent:
            raise violation("it reports frames that were never sent")
        for record in _frames.records(frame):
            if handle := self._handlers.get(record.type):
                handle(record)
        self._outbound.on_settled(settled)
        if not self.has_heard_goodbye:
            self._inbound.advance()

    def next_frame(self) -> bytes | None:
        self._inbound.advance()
        credits = self._sizes.frames - (self._sent - self._acknowledged)
        is_owed = 2 * (self._received - self._reported) >= self._sizes.frames
        if self.has_said_goodbye or credits < (1 if is_owed else 2):
            return None
        frame = FrameBuilder(self._sizes.frameBytes)
        self._inbound.fill(frame)
        self._outbound.fill(frame)
        if self.is_closing and self._outbound.is_idle and not self._inbound.has_declines:
            self.has_said_goodbye = frame.add(Record(_frames.GOODBYE))
        if frame.is_empty and not is_owed and not self._inbound.has_news:
            return None
        self._sent += 1
        self._reported = self._received
        return frame.finish(self._sent - 1, self._received, self._inbound.report())

    def _on_goodbye(self, record: Record) -> None:
        self.has_heard_goodbye = True

    def _on_push(self, record: Record) -> None:
        raise violation("it pushed a message, which this end did not offer")
