"""PAIR sockets. A small array shares a frame with its header, and a large one is sent and received with no copy."""

from typing import Any

import zmq
from work import HEADER_BYTES, Announce, Array, End, Exchange, describe, view

MORE = int(zmq.SNDMORE)
COPIED_BYTES = 128 << 10  # At 64 KiB, where pyzmq stops by itself, a copy is still a fifth quicker.


def send(socket: Any, name: str, array: Array) -> None:
    if array.nbytes < COPIED_BYTES:
        socket.send(describe(name, array) + array.data)
    else:
        socket.send(describe(name, array), MORE)
        socket.send(array, copy=False)  # It is written again only after the peer has answered it.


def receive(socket: Any) -> tuple[str, Array]:
    first = socket.recv()
    return view(first, first, HEADER_BYTES) if len(first) > HEADER_BYTES else view(first, socket.recv(copy=False))


def serve(medium: str, end: End, announce: Announce) -> None:
    socket = zmq.Context().socket(zmq.PAIR)
    socket.bind("tcp://127.0.0.1:*" if medium == "tcp" else "ipc://socket")
    announce(socket.last_endpoint.decode())

    def answer(name: str, array: Array) -> None:
        send(socket, name, end.answer(name, array))

    while True:
        answer(*receive(socket))


def connect(medium: str, address: str, end: End) -> Exchange:
    socket = zmq.Context().socket(zmq.PAIR)
    socket.connect(address)

    def exchange(name: str, array: Array) -> tuple[str, Array]:
        send(socket, name, array)
        return receive(socket)

    return exchange
