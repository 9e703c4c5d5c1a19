"""Views between PyTorch and NumPy. Only `from_array` imports PyTorch."""

import contextlib
import importlib
import sys
from typing import Any

from .._memory import blocks
from .._wire.specs import AS_BITS, BY_COMMON_NAME, BY_NAME, Spec
from .dtypes import STORAGE, Array, as_plain, in_numpy, spec_of

_F4 = BY_NAME["F4"]
_F4_PAIRS = "float4_e2m1fn_x2"


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def check(tensor: Any) -> None:
    """Raises TypeError for a tensor that cannot travel."""
    torch = sys.modules["torch"]
    if hasattr(tensor, "placements"):
        raise TypeError(
            "it is a DTensor: use .to_local() for this rank's shard, or send the .full_tensor(), which every rank calls"
        )
    if not (tensor.is_cpu or tensor.is_cuda):
        raise TypeError(f"it is on {tensor.device}: copy it to the CPU first, with .cpu()")
    if tensor.is_nested:
        raise TypeError("it is a nested tensor: send the list that .unbind() gives")
    if tensor.layout != torch.strided:
        raise TypeError(f"its layout is {tensor.layout}: convert it with .to_dense()")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(
            f"it is a {type(tensor).__name__}, which hides its memory: send the plain tensors that it holds"
        )
    name = _dtype_name(tensor)
    if name == _F4_PAIRS and not tensor.dim():
        raise TypeError("it is a pair of F4 with no dimension: give it one, with .reshape(1)")
    if name != _F4_PAIRS and name not in BY_COMMON_NAME:
        remedy = ".dequantize()" if tensor.is_quantized else ".to(), or send its bits with .view(torch.uint8)"
        raise TypeError(f"its dtype is {tensor.dtype}, which cannot travel: convert it with {remedy}")


def view(tensor: Any) -> Array:
    """For a checked tensor on the CPU."""
    torch = sys.modules["torch"]
    known = BY_COMMON_NAME.get(_dtype_name(tensor))
    plain = tensor.detach().resolve_conj().resolve_neg()
    array: Array
    if known is None:
        *outer, pairs = tensor.shape
        array = plain.view(torch.uint8).numpy().view(in_numpy(Spec(_F4, (*outer, 2 * pairs)))[0])
    elif known in AS_BITS:
        held = STORAGE[known]
        bits = plain.view(torch.int16 if known.bits == 16 else torch.uint8).numpy()
        array = bits.view(held if held.isnative else held.newbyteorder())
    else:
        array = plain.numpy()
    if tensor.is_conj() or tensor.is_neg():
        array.flags.writeable = False  # It is a copy, so a receive into it would be lost.
    return array


def writable(array: Array) -> Array:
    """The values of a read-only array, in memory that may be written: PyTorch has no read-only tensors."""
    mapped = blocks.copy_on_write(array.reshape(-1).view("u1")) if array.size and array.flags.c_contiguous else None
    return array.copy() if mapped is None else mapped.view(array.dtype).reshape(array.shape)


def from_array(name: str, array: Array) -> Any:
    torch = importlib.import_module("torch")
    known, shape = spec_of(array)
    dtype = getattr(torch, _F4_PAIRS if known == _F4 else known.common_name, None)
    if dtype is None:
        raise TypeError(f"tensor {name!r} is {known.name}, which PyTorch {torch.__version__} lacks")
    if known == _F4 and shape[-1] % 2:
        raise TypeError(f"tensor {name!r} is F4{list(shape)}, but PyTorch needs an even last dimension: use to_numpy")
    if not array.flags.writeable:
        array = writable(array)
    if known == _F4:
        return torch.from_numpy(array.view("u1").reshape(*shape[:-1], shape[-1] // 2)).view(dtype)
    if known not in AS_BITS:
        return torch.from_numpy(array)
    bits = as_plain(array, known)
    return torch.from_numpy(bits.view(bits.dtype.str.replace("u", "i"))).view(dtype)


def _dtype_name(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def mark_written(tensor: Any) -> None:
    """Has autograd see a write that went through NumPy, as it sees `copy_`."""
    if tensor.is_inference():
        return
    if not tensor.is_leaf:
        with contextlib.suppress(RuntimeError):  # For a view of a leaf, which counts as the leaf does.
            tensor.copy_(tensor.detach())  # Its values no longer follow from its history.
    nothing = tensor.detach().unsqueeze(0)[:0]  # An empty view shares the version, which a backward pass checks.
    nothing.copy_(nothing)  # Unlike zero_, it exists for every dtype.
