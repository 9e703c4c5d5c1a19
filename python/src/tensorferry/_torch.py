"""Views between PyTorch and NumPy. Only `from_array` imports PyTorch."""

import importlib
import sys
from typing import Any

from ._dtypes import BY_COMMON_NAME, Array, dtype, spec_of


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
    held = dtype(known.name)
    array: Array
    if held.names:
        array = plain.view(torch.int16 if known.bits == 16 else torch.uint8).numpy().view(held.newbyteorder("="))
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
    if array.dtype.names:
        bits = array.view("int16" if known.bits == 16 else "uint8")
        return torch.from_numpy(bits).view(getattr(torch, known.common_name))
    return torch.from_numpy(array)
