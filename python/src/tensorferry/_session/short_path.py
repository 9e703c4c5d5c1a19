"""A message that fits one frame, on a channel with nothing else under way.

Each bytecode counts in a small round trip, so this skips the queues, and does in one function what the usual path does
in a dozen. It returns False, having changed nothing that matters, for whatever is at all unusual.
"""

import contextlib
import socket
import struct
from typing import Any

import numpy

from .._arrays import structure, ties
from .._arrays.dtypes import in_numpy
from .._transport.connection import Connection
from .._wire import control_frames, places, tcp_framing
from .._wire.control_frames import DESCRIPTOR, INLINE, PADDING, U32_MASK
from .._wire.descriptors import Descriptor
from .._wire.frame_layouts import FrameLayout
from .._wire.handshake import Agreement
from .._wire.tcp_framing import SCRATCH_BYTES, SEND, Parser
from . import giver
from .inbound import Inbound
from .liveness import SilenceTimer
from .outbound import MAX_INLINE_IF_PUSHABLE, MAX_TIMEOUT_BYTES, Outbound, Outgoing, completed
from .queue_pairs import QueuePairs
from .taker import Taker

_MAX_LAYOUTS = 32
_MAX_LAYOUT_TENSORS = 64
_MAX_TOTAL_BYTES = 130 << 10
"""A longer chunk is better read straight into its arrays."""
_READS_OF_A_CHUNK = 4
_UNKNOWN: tuple[None, list[Any]] = None, []
_ndarray = numpy.ndarray
_pack_headers = struct.Struct(tcp_framing.HEADER.format + control_frames.HEADER.format[1:]).pack
"""The TCP framing's and the frame's."""
_pack_record = control_frames.RECORD.pack
_RETURN_BYTES = len(places.returned(0, 0))
_MAX_RETURNS = 16
# The frame's header, the time left, an ANNOUNCE, each record's header and padding, and some returns.
_OTHER_BYTES = control_frames.HEADER.size + MAX_TIMEOUT_BYTES + 48 + _MAX_RETURNS * _RETURN_BYTES


class ShortPath:
    _parser: Parser
    _silence: SilenceTimer

    def __init__(
        self,
        agreement: Agreement,
        connection: Connection,
        pairs: QueuePairs,
        *,
        inbound: Inbound,
        taker: Taker,
        outbound: Outbound,
    ) -> None:
        self._parts = pairs, inbound, outbound
        self._connection = connection
        self._watch = connection.watch
        self._returns = taker.records
        self._pair, self._bulk_pair = agreement.control_pair, agreement.bulk_pair
        self._room = 0 if agreement.checksum else agreement.sizes.frameBytes - _OTHER_BYTES
        self._max_unacknowledged = agreement.sizes.frames - 2
        self._layouts: dict[bytes, tuple[FrameLayout | None, list[Any]]] = {}
        self._misses = 0

    def send(self, outgoing: Outgoing) -> bool:
        """Writes it before any account of it is kept, so `Outbound.start_short` must follow."""
        pairs, inbound, outbound = self._parts
        room = self._room - len(outgoing.descriptor)
        if (
            outbound.queue
            or outbound.records
            or outbound.unsettled_cost >= outbound.short_window
            or pairs.sent - pairs.acknowledged > self._max_unacknowledged
            or inbound.verdicts
            or not pairs.is_open
            or self._connection.output
        ):
            return False
        size, prepared = outgoing.size, outgoing.prepared
        assert prepared is not None
        parts: list[Any]
        if size <= MAX_INLINE_IF_PUSHABLE and size <= room:
            confirm = (outgoing.confirm or outbound.peer_declines) and not outgoing.is_request
            parts = [_pack_record(INLINE, confirm, size), *prepared.buffers, PADDING[size & 7]]
        elif size >= giver.MIN_BYTES and 0 < len(found := outbound.places_at_once(outgoing, prepared)) <= room:
            parts = [_pack_record(control_frames.PLACES, True, len(found)), found, outbound.placed_announcement]
        elif room >= 0 and outbound.may_push_at_once(outgoing, prepared):
            parts, outgoing.is_pushed = [_pack_record(control_frames.PUSH, False, 0)], True
        else:
            return False
        descriptor = completed(outgoing) if outgoing.deadline else outgoing.descriptor
        if descriptor != outbound.last_descriptor:
            size = len(descriptor)
            parts = [_pack_record(DESCRIPTOR, True, size), descriptor, PADDING[size & 7], *parts]
        returns = self._returns
        while returns and len(returns[0]) == _RETURN_BYTES and len(parts) < _MAX_RETURNS:
            parts.append(returns.popleft())
        records = b"".join(parts)
        sent, received = pairs.sent & U32_MASK, pairs.received & U32_MASK
        frame = _pack_headers(SEND, self._pair, len(records) + 16, 0, sent, received, inbound.settled) + records
        if outgoing.is_pushed:
            frame += tcp_framing.send_header(self._bulk_pair, outgoing.size, outbound.started & U32_MASK)
            self._connection.write_all([frame, *(each.data.cast("B") for each in prepared.buffers if each.size)])
        else:
            self._connection.write(frame)
        pairs.sent += 1
        pairs.reported = pairs.received
        inbound.report()
        return True

    def start_reading(self, parser: Parser, silence: SilenceTimer) -> None:
        self._parser, self._silence = parser, silence
        if self._room and self._connection.watch.events:
            self._connection.read_first = self._read

    def _read(self, sock: socket.socket) -> bool | None:
        """Returns whether there may be output, or None if it has read nothing."""
        if self._parser.send_bytes_left or self._parser.unparsed:
            return None
        try:
            data = sock.recv(SCRATCH_BYTES)
        except BlockingIOError:
            return True
        if not data:
            return None
        self._silence.was_heard = True
        pairs, inbound, outbound = self._parts
        layout, tensors = self._layouts.get(data[:16], _UNKNOWN)
        if layout and len(data) >= layout.frame_bytes and (fields := layout.unpack(data))[4::2] == layout.constants:
            self._misses = 0
            if len(data) < layout.total_bytes:
                data = _with_rest(data, sock, layout.total_bytes)
            if len(data) == layout.total_bytes and self._receive(data, fields, layout, tensors):
                return bool(
                    inbound.is_report_urgent
                    or not self._watch.may_delay
                    or pairs.received - pairs.reported >= pairs.frames_until_owed
                    or outbound.queue
                    or outbound.records
                    or inbound.verdicts
                    or self._connection.output
                )
            if layout.descriptor_bytes or layout.descriptor is inbound.descriptor:
                self._parser.parse(data)
                return True
        started = inbound.started
        self._parser.parse(data)
        if inbound.started == started + 1:
            self._learn(data, inbound.descriptor)
        return True

    def _receive(self, data: bytes, fields: tuple[Any, ...], layout: FrameLayout, tensors: list[Any]) -> bool:
        pairs, inbound, outbound = self._parts
        descriptor = layout.descriptor
        if layout.descriptor_bytes:
            try:
                metadata = dict(zip(layout.keys, map(bytes.decode, fields[layout.values])))  # noqa: B905
            except UnicodeDecodeError:
                return False
            descriptor = Descriptor(data[layout.descriptor_bytes], descriptor.specs, metadata, descriptor.payload_bytes)
        elif descriptor is not inbound.descriptor:
            return False
        if not inbound.is_awaited(descriptor):
            return False
        if layout.places_index:
            counted_bytes = len(fields[layout.places_index])
            arrays = inbound.take_at_once(descriptor, fields[layout.places_index])
            if arrays is None:
                return False
        else:
            counted_bytes, arrays = descriptor.payload_bytes, {}
            if layout.frame_bytes < len(data):
                chunk_header = tcp_framing.send_header(tcp_framing.BULK_PAIR, counted_bytes, inbound.started & U32_MASK)
                if inbound.grants or not data.startswith(chunk_header, layout.frame_bytes):
                    return False
            for name, shape, held, offset in tensors:
                arrays[name] = _ndarray(shape, held, data, offset).copy()
        pairs.count_frame(fields[1], fields[2])
        inbound.descriptor = descriptor
        inbound.settle_at_once(descriptor, arrays, counted_bytes, layout.wants_report)
        for index in layout.return_indexes:
            outbound.on_return(fields[index], False)
        outbound.on_settled(fields[3])
        return True

    def _learn(self, data: bytes, descriptor: Descriptor | None) -> None:
        """It tries ever more rarely while no frame repeats."""
        self._misses += 1
        if self._misses & (self._misses - 1) or descriptor is None or len(descriptor.specs) > _MAX_LAYOUT_TENSORS:
            return
        if ties.KEY in descriptor.metadata or structure.KEY in descriptor.metadata:
            return
        with contextlib.suppress(ValueError):
            layout = FrameLayout(data, descriptor)
            if layout.total_bytes > _MAX_TOTAL_BYTES:
                return
            tensors, offset = [], layout.payload_offset
            for name, spec in descriptor.specs.items():
                held, shape = in_numpy(spec)
                tensors.append((name, shape, held, offset))
                offset += spec.nbytes
            if len(self._layouts) >= _MAX_LAYOUTS:
                self._layouts.clear()
            self._layouts[layout.header] = layout, tensors


def _with_rest(data: bytes, sock: socket.socket, total: int) -> bytes:
    """A pushed message's chunk is seldom far behind its frame. The next read finds any failure again."""
    with contextlib.suppress(OSError):
        for _ in range(_READS_OF_A_CHUNK):
            data += sock.recv(total - len(data))
            if len(data) == total:
                break
    return data
