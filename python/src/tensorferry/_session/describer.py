"""Turns what a user sends into a descriptor and buffers, within one peer's limits, and remembers those that repeat."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy

from .._arrays import ties
from .._arrays.message import REPLY, REQUEST, check
from .._arrays.views import Prepared, Tensors, prepare
from .._values.errors import SendError
from .._wire import descriptors
from .._wire.descriptors import Specs
from .._wire.handshake import Terms
from .outbound import MAX_INLINE_IF_PUSHABLE, MAX_TIMEOUT_BYTES, Outgoing

_MAX_REMEMBERED = 32
_MAX_REMEMBERED_BYTES = 256 << 10
"""Of all together. What they were made from takes several times as much."""
_MAX_FORM_ITEMS = 64
_KEYS = {key: descriptors.text(key) for key in (REQUEST, REPLY)}
_new = tuple.__new__  # A third of the time of a NamedTuple's own constructor.


class Describer:
    """For any thread."""

    def __init__(self, peer: Terms) -> None:
        self._limits = peer.limits
        self._has_ties = ties.FEATURE in peer.features
        self._known: dict[object, tuple[bytes, int]] = {}
        self._known_bytes = 0
        self._forms: dict[object, tuple[Specs, bytes, int]] = {}
        """Small messages of plain arrays, by what tells them apart most quickly. Each is among the known."""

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
        added = (key != "") + is_timed
        form = _form(tensors, added) if type(tensors) is dict and not metadata else None
        if known := self._forms.get(form):
            specs, descriptor, size = known
            arrays: list[Any] = [*tensors.values()]
            prepared = _new(Prepared, (specs, arrays, arrays, metadata))
        else:
            prepared = prepare(tensors, metadata, ties=self._has_ties)
            try:
                descriptor, size = self._known[prepared.specs, added, *prepared.metadata.items()]
            except (KeyError, TypeError):
                descriptor, size = self._encode(prepared, added)
            else:
                if form and size <= MAX_INLINE_IF_PUSHABLE and _needs_no_preparing(tensors, prepared):
                    self._forms[form] = prepared.specs, descriptor, size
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
            self._known, self._forms, self._known_bytes = {}, {}, 0
        if len(descriptor) <= _MAX_REMEMBERED_BYTES:
            self._known[prepared.specs, added, *prepared.metadata.items()] = descriptor, needs.payloadBytes
            self._known_bytes += len(descriptor)
        return descriptor, needs.payloadBytes


def _form(tensors: Tensors, added: int) -> tuple[object, ...] | None:
    form: tuple[object, ...] = (added,)
    for name, array in tensors.items():
        if type(array) is not numpy.ndarray or array.size > MAX_INLINE_IF_PUSHABLE or len(form) > _MAX_FORM_ITEMS:
            return None
        form += name, array.dtype, array.shape, array.strides
    return form


def _needs_no_preparing(tensors: Mapping[str, Any], prepared: Prepared) -> bool:
    """Whether any arrays of this form are their own bytes. Two of one dtype and shape might be tied next time."""
    is_plain = all(
        each.dtype.kind in "biufc" and each.dtype.isbuiltin == 1 and each.flags.c_contiguous
        for each in tensors.values()
    )
    are_unlike = len({spec for _, spec in prepared.specs}) == len(tensors)
    return is_plain and are_unlike and not prepared.metadata and sys.byteorder == "little"


def _declined(cause: object) -> SendError:
    return SendError(f"the peer does not take this message: {cause}", "DECLINED")
