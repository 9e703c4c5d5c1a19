"""A service's server: its queue, its batches and its drain.

It is built on the public channels. May use: tensorferry, _arrays, _values.
"""
