"""The user's own tensors, which a receive writes to."""

from collections.abc import Mapping

import numpy

from .._wire.specs import Spec
from . import cuda, overlap, pytorch, ties
from .dtypes import Array, as_plain
from .message import Message
from .views import Tensors, flatten, view_all


class Targets:
    """Raises ValueError, before anything is written, for tensors that cannot hold what is sent."""

    def __init__(self, tensors: Tensors) -> None:
        flat, nested = flatten(tensors)
        self._others = nested.others if nested else []
        self._uploads = cuda.Uploads()
        self._views = view_all(flat, self._uploads)
        self._torch_tensors = [each for each in flat.values() if pytorch.is_tensor(each)]
        self._plain = {name: view.plain for name, view in self._views.items()}
        for name, array in self._plain.items():
            if not array.flags.writeable:
                raise ValueError(f"cannot receive into {name!r}: it is read-only, or a conjugate or negative view")
            if overlap.overlaps_itself(array):
                raise ValueError(f"cannot receive into {name!r}: its elements share memory, so give a copy of it")
        self._shared = overlap.groups(self._plain) if len(self._plain) > 1 else []
        self._is_written = False

    def mismatch(self, specs: Mapping[str, Spec], metadata: Mapping[str, str]) -> str | None:
        """Here and in `lend`, the specs and the metadata are those on the wire, and have been checked."""
        if ties.KEY in metadata:
            specs = ties.join(specs, metadata[ties.KEY])
        for name, view in self._views.items():
            if name not in specs:
                return f"the message has no tensor {name!r}"
            if specs[name] != view.spec:
                return f"tensor {name!r} is {specs[name]}, but the array for it is {view.spec}"
        for name in self._others:
            if name in specs:
                return f"tensor {name!r} is {specs[name]}, but what was given for it is no array"
        return None

    def lend(self, specs: Mapping[str, Spec], metadata: Mapping[str, str]) -> dict[str, Array]:
        """The arrays that the socket may write to, by the names that travel."""
        if self.mismatch(specs, metadata):
            return {}
        sources = {name: name for name in specs}
        if ties.KEY in metadata:
            sources = ties.join(sources, metadata[ties.KEY])
        if self._may_clash(sources):  # Only the whole message shows that it fits.
            return {}
        lent = {sources[name]: view.array for name, view in self._views.items() if view.is_as_on_the_wire()}
        self._is_written |= bool(lent)
        return lent

    def fill(self, message: Message) -> None:
        """Copies what was not lent, and puts the user's arrays in the message."""
        values = {
            name: as_plain(message[name], view.spec.dtype).reshape(view.array.shape)
            for name, view in self._views.items()
            if message[name] is not view.array
        }
        for names in self._may_clash(message):
            if (lost := overlap.first_lost({name: self._plain[name] for name in names}, values)) is not None:
                raise ValueError(
                    f"the array for {lost!r} shares memory with another, but their tensors differ: "
                    "untie them, or leave one out; the message waits for the next receive"
                )
        self._is_written = True
        for name in {id(self._views[name]): name for name in values}.values():
            numpy.copyto(self._plain[name], values[name])
        self._uploads.finish()
        message._tensors.update((name, self._views[name].array) for name in values)

    def _may_clash(self, sources: Mapping[str, object]) -> list[list[str]]:
        """The groups that share memory, but for those that are tied both here and in the message."""
        return [
            names for names in self._shared if len({(id(self._views[name]), id(sources[name])) for name in names}) > 1
        ]

    def tell_autograd(self) -> None:
        """For when the receive has ended, in whatever way."""
        for tensor in self._torch_tensors if self._is_written else ():
            pytorch.mark_written(tensor)
