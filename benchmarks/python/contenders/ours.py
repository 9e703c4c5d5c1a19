"""Tensorferry's `ask` and `reply`, with default settings but for the choice of `tcp`."""

import tensorferry
from work import DTYPE, PLAIN, Announce, Array, End, Exchange, Shape


def shareable(shape: Shape) -> Array:
    array: Array = tensorferry.empty(shape, DTYPE)
    return array


def serve(medium: str, end: End, announce: Announce) -> None:
    end.shareable = shareable
    with tensorferry.listen("127.0.0.1:0") as listener:
        announce(listener.address)
        channel = listener.accept()

    def answer(request: tensorferry.Message) -> None:
        (name,) = request
        channel.reply(request, {name: end.answer(name, request[name])}, give=name != PLAIN)

    while True:
        answer(channel.receive())


def connect(medium: str, address: str, end: End) -> Exchange:
    end.shareable = shareable
    settings = tensorferry.Settings(providers=("tcp",)) if medium == "tcp" else tensorferry.Settings()
    channel = tensorferry.connect(address, settings)
    if channel.provider != ("tcp" if medium == "tcp" else "shm"):
        raise RuntimeError(f"the channel uses {channel.provider}")

    def exchange(name: str, array: Array) -> tuple[str, Array]:
        reply = channel.ask({name: array}, timeout=60, give=name != PLAIN)
        (name,) = reply
        return name, reply[name]

    return exchange
