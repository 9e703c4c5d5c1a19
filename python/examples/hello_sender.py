"""Sends one tensor to HOST:PORT, where the hello example's receiver listens, in Java or Python."""

import sys

import numpy

import tensorferry

address = sys.argv[1]
with tensorferry.connect(address) as channel:
    channel.send({"weights": numpy.arange(1, 7, dtype=numpy.float32).reshape(2, 3)})
print("delivered")
