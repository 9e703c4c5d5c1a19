"""The protocol as bytes, with no I/O and no NumPy. May use: _values."""
