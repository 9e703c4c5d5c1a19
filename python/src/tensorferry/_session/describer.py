"""Turns what a user sends into a descriptor and buffers, within one peer's limits, and remembers those that repeat."""

from collections.abc import Mapping

from .._arrays import ties
from .._arrays.message import REPLY, REQUEST, check
from .._arrays.views import Prepared, Tensors, prepare
from .._values.errors import SendError
from .._wire import descriptors
from .._wire.handshake import Terms
from .outbound import MAX_TIMEOUT_BYTES, Outgoing

_MAX_REMEMBERED = 32
_MAX_REMEMBERED_BYTES = 256 << 10
"""Of all together. What they were made from takes several times as much."""
_KEYS = {key: descriptors.text(key) for key in (REQUEST, REPLY)}


class Describer:
    """For any thread."""

    def __init__(self, peer: Terms) -> None:
        self._limits = peer.limits
        self._has_ties = ties.FEATURE in peer.features
        self._known: dict[object, tuple[bytes, int]] = {}
        self._known_bytes = 0

    def describe(
        self,
        tensors: Tensors,
        metadata: Mapping[str, str],
        confirm: bool,
        give: bool,
        key: str = "",
        value: str = "",
        is_timed: bool = False,
    ) -> Outgoing:
        """`key` and `value` are an id. A timed one's descriptor lacks its last entry as yet."""
        prepared = prepare(tensors, metadata, ties=self._has_ties)
        added = (key != "") + is_timed
        try:
            descriptor, size = self._known[prepared.specs, added, *prepared.metadata.items()]
        except (KeyError, TypeError):
            descriptor, size = self._encode(prepared, added)
        if key:
            descriptor += _KEYS[key] + descriptors.text(value)
            if len(descriptor) + is_timed * MAX_TIMEOUT_BYTES > self._limits.descriptorBytes:
                raise _declined(
                    f"descriptorBytes is {len(descriptor)}, and the limit is {self._limits.descriptorBytes}"
                )
        return Outgoing(prepared, descriptor, size, confirm, give)

    def _encode(self, prepared: Prepared, added: int) -> tuple[bytes, int]:
        descriptor, needs = descriptors.encode(prepared.specs, prepared.metadata, added)
        if excess := self._limits.first_excess(needs):
            raise _declined(excess)
        if ties.KEY in prepared.metadata:
            try:
                check(dict(prepared.specs), prepared.metadata, self._limits)
            except ValueError as error:
                raise _declined(error) from None
        if len(self._known) >= _MAX_REMEMBERED or self._known_bytes + len(descriptor) > _MAX_REMEMBERED_BYTES:
            self._known, self._known_bytes = {}, 0
        if len(descriptor) <= _MAX_REMEMBERED_BYTES:
            self._known[prepared.specs, added, *prepared.metadata.items()] = descriptor, needs.payloadBytes
            self._known_bytes += len(descriptor)
        return descriptor, needs.payloadBytes


def _declined(cause: object) -> SendError:
    return SendError(f"the peer does not take this message: {cause}", "DECLINED")
