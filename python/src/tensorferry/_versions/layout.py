"""A version's names, dtypes, shapes and metadata, and where its tensors lie in the stream."""

import bisect
import itertools
from collections.abc import Mapping
from typing import NamedTuple

from .._arrays import message, ties
from .._wire import descriptors
from .._wire.specs import Spec

PIECE_BYTES = 4 << 20
_MAX_STREAM_BYTES = 1 << 40


class Span(NamedTuple):
    """The bytes that a tensor and a piece have in common."""

    name: str
    in_tensor: int
    in_piece: int
    size: int


class Layout:
    def __init__(self, specs: Mapping[str, Spec], metadata: Mapping[str, str]) -> None:
        """Raises ValueError past a limit."""
        self.specs = specs
        self.metadata = {key: value for key, value in metadata.items() if key != ties.KEY}
        self.encoded = descriptors.encode(tuple(specs.items()), self.metadata)[0]
        self._names = list(specs)
        self._sizes = [spec.nbytes for spec in specs.values()]
        self._starts = [0, *itertools.accumulate(size + -size % 8 for size in self._sizes)]
        if self._starts[-1] > _MAX_STREAM_BYTES:
            raise ValueError(f"the version has {self._starts[-1]} bytes, and the limit is 1 TiB: split the model")
        self.pieces = -(-self._starts[-1] // PIECE_BYTES)

    @staticmethod
    def decode(data: bytes) -> "Layout":
        descriptor = descriptors.Decoder(descriptors.Limits()).decode(data)
        layout = Layout(descriptor.specs, descriptor.metadata)
        message.check(layout.specs, layout.metadata, descriptors.Limits())
        return layout

    def has_tensors(self, specs: Mapping[str, Spec]) -> bool:
        return list(self.specs.items()) == list(specs.items())

    def piece_size(self, index: int) -> int:
        return min(PIECE_BYTES, self._starts[-1] - index * PIECE_BYTES)

    def spans(self, index: int) -> list[Span]:
        start = index * PIECE_BYTES
        stop = start + self.piece_size(index)
        spans = []
        for at in range(bisect.bisect_right(self._starts, start) - 1, bisect.bisect_left(self._starts, stop)):
            first = max(start, self._starts[at])
            if (size := min(stop, self._starts[at] + self._sizes[at]) - first) > 0:
                spans.append(Span(self._names[at], first - self._starts[at], first - start, size))
        return spans

    def width(self, index: int) -> int:
        """The bytes of an element, for most of that piece."""
        shares = dict.fromkeys((1, 2, 4, 8), 0)
        for span in self.spans(index):
            shares[min(8, max(1, self.specs[span.name].dtype.bits // 8))] += span.size
        return max(shares, key=shares.__getitem__)
