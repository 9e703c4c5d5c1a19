"""Hand-written: a `multiprocessing.shared_memory` segment for each direction, and headers over a Unix socket.

A plain array is copied into the segment, a shareable one is written there, and both are read in place.
"""

import socket
from multiprocessing.shared_memory import SharedMemory

import numpy
from work import DTYPE, HEADER_BYTES, PLAIN, Announce, Array, End, Exchange, describe, view

SEGMENT_BYTES = 256 << 20


class Link:
    def __init__(self, connection: socket.socket, end: End) -> None:
        self._connection = connection
        self._out = SharedMemory(create=True, size=SEGMENT_BYTES)
        connection.sendall(self._out.name.encode().ljust(HEADER_BYTES))
        self._in = SharedMemory(connection.recv(HEADER_BYTES, socket.MSG_WAITALL).decode().strip())
        self._in.unlink()
        end.shareable = lambda shape: numpy.ndarray(shape, DTYPE, self._out.buf)

    def send(self, name: str, array: Array) -> None:
        if name == PLAIN:
            numpy.ndarray(array.shape, array.dtype, self._out.buf)[...] = array
        self._connection.sendall(describe(name, array))

    def receive(self) -> tuple[str, Array]:
        return view(self._connection.recv(HEADER_BYTES, socket.MSG_WAITALL), self._in.buf)


def serve(medium: str, end: End, announce: Announce) -> None:
    listener = socket.create_server("socket", family=socket.AF_UNIX)
    announce("socket")
    link = Link(listener.accept()[0], end)
    while True:
        name, array = link.receive()
        link.send(name, end.answer(name, array))


def connect(medium: str, address: str, end: End) -> Exchange:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    link = Link(connection, end)

    def exchange(name: str, array: Array) -> tuple[str, Array]:
        link.send(name, array)
        return link.receive()

    return exchange
