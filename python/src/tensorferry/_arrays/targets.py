"""The user's own tensors, which a receive writes to."""

from collections.abc import Mapping

import numpy

from .._wire.specs import Spec
from . import overlap, pytorch
from .dtypes import Array, as_plain
from .message import Message
from .views import Tensors, view_all


class Targets:
    """Raises ValueError, before anything is written, for tensors that cannot hold what is sent."""

    def __init__(self, tensors: Tensors) -> None:
        self._views = view_all(tensors)
        self._torch_tensors = [each for each in tensors.values() if pytorch.is_tensor(each)]
        self._plain = {name: view.plain for name, view in self._views.items()}
        for name, array in self._plain.items():
            if not array.flags.writeable:
                raise ValueError(f"cannot receive into {name!r}: it is read-only, or a conjugate or negative view")
            if overlap.overlaps_itself(array):
                raise ValueError(f"cannot receive into {name!r}: its elements share memory, so give a copy of it")
        self._shared = overlap.groups(self._plain) if len(self._plain) > 1 else []
        self._is_written = False

    def mismatch(self, specs: Mapping[str, Spec]) -> str | None:
        for name, view in self._views.items():
            if name not in specs:
                return f"the message has no tensor {name!r}"
            if specs[name] != view.spec:
                return f"tensor {name!r} is {specs[name]}, but the array for it is {view.spec}"
        return None

    def lend(self, specs: Mapping[str, Spec]) -> dict[str, Array]:
        """The arrays that the socket may write to. With shared memory, only the whole message shows that it fits."""
        if self._shared or self.mismatch(specs):
            return {}
        lent = {name: view.array for name, view in self._views.items() if view.is_as_on_the_wire()}
        self._is_written |= bool(lent)
        return lent

    def fill(self, message: Message) -> None:
        """Copies what was not lent, and puts the user's arrays in the message."""
        values = {
            name: as_plain(message[name], view.spec.dtype).reshape(view.array.shape)
            for name, view in self._views.items()
            if message[name] is not view.array
        }
        for names in self._shared:
            if (lost := overlap.first_lost({name: self._plain[name] for name in names}, values)) is not None:
                raise ValueError(
                    f"the array for {lost!r} shares memory with another, but their tensors differ: "
                    "untie them, or leave one out; the message waits for the next receive"
                )
        self._is_written = True
        for name, value in values.items():
            numpy.copyto(self._plain[name], value)
            message._tensors[name] = self._views[name].array

    def tell_autograd(self) -> None:
        """For when the receive has ended, in whatever way."""
        for tensor in self._torch_tensors if self._is_written else ():
            pytorch.mark_written(tensor)
