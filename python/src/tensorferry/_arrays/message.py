"""What a receive returns."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from .._wire.descriptors import Limits
from .._wire.specs import Spec
from . import pytorch, structure, ties
from .dtypes import Array, spec_of

REQUEST = "tensorferry.request"
REPLY = "tensorferry.reply"
ERROR = "tensorferry.error"


def check(specs: Mapping[str, Spec], metadata: Mapping[str, str], limits: Limits) -> int:
    """Returns how many names the ties add. Raises ValueError for bad ties or a bad structure, or past the limits."""
    names = specs
    if ties.KEY in metadata:
        try:
            names = ties.join(specs, metadata[ties.KEY])
            longest = max((len(name.encode()) for name in names), default=0)
        except ValueError as error:
            raise ValueError(f"a message's ties are bad: {error}") from None
        size = sum(spec.nbytes for spec in names.values())
        if excess := limits.first_excess(Limits(0, len(names), 0, longest, 0, size)):
            raise ValueError(f"with its tied names, a message's {excess}")
    if structure.KEY in metadata:
        try:
            structure.build(metadata[structure.KEY], str)
        except ValueError as error:
            raise ValueError(f"a message's structure is bad: {error}") from None
    return len(names) - len(specs)


class Message(Mapping[str, Array]):
    """Named arrays, in the sender's order, and its metadata. The arrays are yours, and need no release."""

    def __init__(self, tensors: Mapping[str, Array], metadata: Mapping[str, str]) -> None:
        self._metadata = dict(metadata)
        self._channel_number: int | None = None
        self._structure = self._metadata.pop(structure.KEY, None)
        if ties.KEY in metadata:
            self._tied = dict(tensors), self._metadata.pop(ties.KEY)
        else:
            self._tensors = dict(tensors)

    @cached_property
    def _tensors(self) -> dict[str, Array]:
        return ties.join(*self._tied)

    @property
    def metadata(self) -> Mapping[str, str]:
        return self._metadata

    @property
    def is_request(self) -> bool:
        """Whether the peer waits for a `reply` or a `fail`."""
        return REQUEST in self._metadata

    def to_numpy(self) -> dict[Any, Any]:
        """What was sent, nested as it was, with this message's arrays for its tensors."""
        return self._nested(self._tensors)

    def to_torch(self) -> dict[Any, Any]:
        """As `to_numpy`, with PyTorch tensors on the same memory, BF16 and FP8 included: fit for `load_state_dict`."""
        distinct = {id(array): (name, array) for name, array in self._tensors.items()}
        converted = {key: pytorch.from_array(*named) for key, named in distinct.items()}
        return self._nested({name: converted[id(array)] for name, array in self._tensors.items()})

    _tree = to_numpy

    def _nested(self, tensors: Mapping[str, object]) -> dict[Any, Any]:
        if self._structure is None or not structure.describes(self._structure, tensors):
            return dict(tensors)
        return structure.build(self._structure, tensors.__getitem__)

    def __getitem__(self, name: str) -> Array:
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __eq__(self, other: object) -> bool:
        return self is other  # Mapping's would ask arrays for one truth value.

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        tensors = ", ".join(f"{name!r}: {spec_of(array)}" for name, array in self._tensors.items())
        return f"Message({{{tensors}}}, metadata={self._metadata})"
