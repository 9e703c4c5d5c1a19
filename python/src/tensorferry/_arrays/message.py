"""What a receive returns."""

from collections.abc import Iterator, Mapping
from typing import Any

from . import pytorch
from .dtypes import Array, spec_of

REQUEST = "tensorferry.request"
REPLY = "tensorferry.reply"
ERROR = "tensorferry.error"


class Message(Mapping[str, Array]):
    """Named arrays, in the sender's order, and its metadata. The arrays are yours, and need no release."""

    def __init__(self, tensors: Mapping[str, Array], metadata: Mapping[str, str]) -> None:
        self._tensors = dict(tensors)
        self._metadata = dict(metadata)
        self._channel_number: int | None = None

    @property
    def metadata(self) -> Mapping[str, str]:
        return self._metadata

    @property
    def is_request(self) -> bool:
        """Whether the peer waits for a `reply` or a `fail`."""
        return REQUEST in self._metadata

    def to_torch(self) -> dict[str, Any]:
        """PyTorch tensors on the same memory, BF16 and FP8 included: fit for `load_state_dict`."""
        return {name: pytorch.from_array(name, array) for name, array in self._tensors.items()}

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
