"""Users' tensors as NumPy arrays, with no I/O. May use: _memory, _wire."""
