"""Views between PyTorch and NumPy. Only `from_array` imports PyTorch."""

import contextlib
import importlib
import sys
from typing import Any

from .._wire.specs import AS_BITS, BY_COMMON_NAME
from .dtypes import STORAGE, Array, as_plain, spec_of


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def view(tensor: Any) -> Array:
    torch = sys.modules["torch"]
    if tensor.device.type != "cpu":
        raise TypeError(f"it is on {tensor.device}: copy it to the CPU first, with .cpu()")
    if tensor.layout != torch.strided:
        raise TypeError(f"its layout is {tensor.layout}: convert it with .to_dense()")
    known = BY_COMMON_NAME.get(str(tensor.dtype).removeprefix("torch."))
    if known is None:
        remedy = ".dequantize()" if tensor.is_quantized else ".to()"
        raise TypeError(f"its dtype is {tensor.dtype}, which cannot travel: convert it with {remedy}")
    plain = tensor.detach().resolve_conj().resolve_neg()
    array: Array
    if known in AS_BITS:
        held = STORAGE[known]
        bits = plain.view(torch.int16 if known.bits == 16 else torch.uint8).numpy()
        array = bits.view(held if held.isnative else held.newbyteorder())
    else:
        array = plain.numpy()
    if tensor.is_conj() or tensor.is_neg():
        array.flags.writeable = False  # It is a copy, so a receive into it would be lost.
    return array


def from_array(name: str, array: Array) -> Any:
    torch = importlib.import_module("torch")
    known = spec_of(array).dtype
    if not hasattr(torch, known.common_name):
        raise TypeError(f"tensor {name!r} is {known.name}, which PyTorch {torch.__version__} lacks")
    if known not in AS_BITS:
        return torch.from_numpy(array)
    bits = as_plain(array, known)
    return torch.from_numpy(bits.view(bits.dtype.str.replace("u", "i"))).view(getattr(torch, known.common_name))


def mark_written(tensor: Any) -> None:
    """Has autograd see a write that went through NumPy, as it sees `copy_`."""
    if tensor.is_inference():
        return
    if not tensor.is_leaf:
        with contextlib.suppress(RuntimeError):  # For a view of a leaf, which counts as the leaf does.
            tensor.copy_(tensor.detach())  # Its values no longer follow from its history.
    tensor.detach().unsqueeze(0)[:0].zero_()  # An empty view shares the version, which a backward pass checks.
