"""Host memory in place of PyTorch's CUDA tensors."""

import sys
from typing import Any

from . import pytorch
from .dtypes import Array


class Downloads:
    """Copies for one send. Tied tensors get one."""

    def __init__(self) -> None:
        self._copies: dict[object, Array] = {}

    def view(self, tensor: Any) -> Array:
        place = _place(tensor)
        if place not in self._copies:
            self._copies[place] = pytorch.view(tensor.detach().contiguous().cpu())
        return self._copies[place]


class Uploads:
    """Targets for one receive. They are laid out as on the device, so they overlap where the tensors do."""

    def __init__(self) -> None:
        self._storages: dict[object, Any] = {}
        self._pairs: dict[object, tuple[Any, Any]] = {}

    def view(self, tensor: Any) -> Array:
        torch = sys.modules["torch"]
        storage = tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor.storage()
        key = tensor.device, storage.data_ptr(), storage.nbytes()
        if key not in self._storages:  # Its pages cost nothing until they are written.
            self._storages[key] = torch.empty((storage.nbytes() // 16 + 1) * 16, dtype=torch.uint8, device="cpu")
        host = self._storages[key].view(tensor.dtype).as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        self._pairs[_place(tensor)] = tensor, host
        array = pytorch.view(host)
        if tensor.is_conj() or tensor.is_neg():
            array.flags.writeable = False  # As on the CPU.
        return array

    def finish(self) -> None:
        for tensor, host in self._pairs.values():
            with sys.modules["torch"].inference_mode(tensor.is_inference()):
                tensor.detach().copy_(host)


def _place(tensor: Any) -> object:
    layout = tensor.dtype, tensor.shape, tensor.stride(), tensor.is_conj(), tensor.is_neg()
    return tensor.device, tensor.data_ptr(), layout
