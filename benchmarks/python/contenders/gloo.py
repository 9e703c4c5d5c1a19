"""`torch.distributed` on Gloo, into reused tensors. A small array travels in the message that describes it."""

import os
import pickle

import numpy
import torch
import torch.distributed
from work import HEADER_BYTES, Announce, Array, End, Exchange, describe

FIRST_BYTES = 256  # A receiver must know a message's size.


class Link:
    def __init__(self, address: str, rank: int) -> None:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.distributed.init_process_group("gloo", init_method=address, rank=rank, world_size=2)
        self._group, self._peer = torch.distributed.group.WORLD, 1 - rank
        self._out, self._in = bytearray(FIRST_BYTES), bytearray(FIRST_BYTES)
        self._out_tensors = [torch.frombuffer(self._out, dtype=torch.uint8)]
        self._in_tensors = [torch.frombuffer(self._in, dtype=torch.uint8)]
        self._reused: Array = numpy.empty(0)

    def send(self, name: str, array: Array) -> None:
        is_small = HEADER_BYTES + array.nbytes <= FIRST_BYTES
        first = describe(name, array) + (array.data if is_small else b"")
        self._out[: len(first)] = first
        self._group.send(self._out_tensors, self._peer, 0).wait()
        if not is_small:
            self._group.send([torch.from_numpy(array)], self._peer, 0).wait()

    def receive(self) -> tuple[str, Array]:
        self._group.recv(self._in_tensors, self._peer, 0).wait()
        name, dtype, shape = pickle.loads(self._in)
        if (self._reused.shape, self._reused.dtype) != (shape, dtype):
            self._reused = numpy.empty(shape, dtype)
        if HEADER_BYTES + self._reused.nbytes <= FIRST_BYTES:
            return name, numpy.ndarray(shape, dtype, self._in, HEADER_BYTES)
        self._group.recv([torch.from_numpy(self._reused)], self._peer, 0).wait()
        return name, self._reused


def serve(medium: str, end: End, announce: Announce) -> None:
    announce(address := f"file://{os.getcwd()}/store")
    link = Link(address, 0)
    while True:
        name, array = link.receive()
        link.send(name, end.answer(name, array))


def connect(medium: str, address: str, end: End) -> Exchange:
    link = Link(address, 1)

    def exchange(name: str, array: Array) -> tuple[str, Array]:
        link.send(name, array)
        return link.receive()

    return exchange
