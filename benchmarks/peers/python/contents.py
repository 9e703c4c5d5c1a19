"""The writing and reading of the native drivers, for NumPy arrays."""

import ctypes
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


class Contents:
    """Writes and checks a numbered message: every byte, or only the first and last 8. `built` holds fresh.so."""

    def __init__(self, built: str, fresh: bool) -> None:
        self.fresh = fresh
        self.library = ctypes.CDLL(f"{built}/fresh.so")
        for function in (self.library.fresh_write, self.library.fresh_is_in):
            function.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_uint64]
        self.library.fresh_is_in.restype = ctypes.c_bool

    def write(self, data: Array, number: int) -> Array:
        if self.fresh:
            self.library.fresh_write(data.ctypes.data, data.nbytes, number)
        else:
            view = data.data.cast("B")
            view[:8] = view[-8:] = number.to_bytes(8, "little")
        return data

    def check(self, data: Array, number: int) -> None:
        if self.fresh:
            is_right = self.library.fresh_is_in(data.ctypes.data, data.nbytes, number)
        else:
            view = data.data.cast("B")
            is_right = view[:8] == view[-8:] == number.to_bytes(8, "little")
        if not is_right:
            raise ValueError(f"message {number} arrived with the wrong contents")
