"""Views the memory behind `__dlpack__`. NumPy's own importer refuses BF16 and FP8, and bool before 1.25."""

import contextlib
import ctypes
from typing import Any

import numpy

from .._wire.specs import BY_COMMON_NAME, Spec
from .dtypes import Array, in_numpy

# From dlpack.h: kDLCPU, kDLCUDAHost and kDLROCMHost; DLDataTypeCode; DLPACK_FLAG_BITMASK_READ_ONLY and IS_COPIED.
_HOST_DEVICES = (1, 3, 11)
_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BYTE_TYPES = {
    6: "bool",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}
_READ_ONLY_OR_COPIED = 0b11


class Tensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


class _VersionedTensor(ctypes.Structure):
    _fields_ = [
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    ]


# Prototypes of our own, since those of ctypes.pythonapi are shared with the whole process.
_is_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Owner:
    """Keeps the capsule, unconsumed, so that its own destructor frees the tensor after the last view."""

    def __init__(self, capsule: object, interface: dict[str, object]) -> None:
        self._capsule = capsule
        self.__array_interface__ = interface


def view(source: Any) -> Array:
    if hasattr(source, "__dlpack_device__"):
        _check_on_host(source.__dlpack_device__()[0])
    try:
        capsule = source.__dlpack__(max_version=(1, 1))
    except TypeError:
        capsule = source.__dlpack__()
    tensor, read_only = _open(capsule)
    _check_on_host(tensor.device_type)
    with contextlib.suppress(TypeError, ValueError, BufferError), memoryview(source) as buffer:
        read_only |= buffer.readonly  # DLPack 0 has no flag for it.
    name = _BYTE_TYPES.get(tensor.code) or f"{_FAMILIES.get(tensor.code)}{tensor.bits}"
    dtype = BY_COMMON_NAME.get(name)
    if dtype is None or dtype.bits != tensor.bits or tensor.lanes != 1:
        raise TypeError(f"its DLPack dtype (code {tensor.code}, {tensor.lanes} x {tensor.bits} bits) cannot travel")
    held, shape = in_numpy(Spec(dtype, tuple(tensor.shape[: tensor.ndim])))
    if 0 in shape:
        return numpy.empty(shape, held)
    strides = tuple(step * held.itemsize for step in tensor.strides[: tensor.ndim]) if tensor.strides else None
    interface: dict[str, object] = {
        "version": 3,
        "data": (tensor.data + tensor.byte_offset, read_only),
        "typestr": f"|V{held.itemsize}",
        "shape": shape,
        "strides": strides,
    }
    return numpy.asarray(_Owner(capsule, interface)).view(held if held.isnative else held.newbyteorder())


def _open(capsule: object) -> tuple[Tensor, bool]:
    if _is_capsule(capsule, b"dltensor"):
        return Tensor.from_address(_pointer(capsule, b"dltensor")), False
    if _is_capsule(capsule, b"dltensor_versioned"):
        versioned = _VersionedTensor.from_address(_pointer(capsule, b"dltensor_versioned"))
        if versioned.major == 1:
            return versioned.tensor, bool(versioned.flags & _READ_ONLY_OR_COPIED)
    raise TypeError("its __dlpack__ gave no tensor of DLPack 0 or 1")


def _check_on_host(device_type: int) -> None:
    if device_type not in _HOST_DEVICES:
        raise TypeError(f"it is on a GPU or another device (DLPack type {int(device_type)}): copy it to the CPU first")
