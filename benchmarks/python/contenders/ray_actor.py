"""A call to a Ray actor. From 100 KiB up an array is copied into the object store, and read there."""

from ray_store import ray, start_ray
from work import Array, End, Exchange

STORE_BYTES = 1 << 30


class Echo:
    def __init__(self, built: str) -> None:
        self._end = End(built)

    def answer(self, name: str, array: Array) -> tuple[str, Array]:
        return name, self._end.answer(name, array)


def connect(medium: str, address: str, end: End) -> Exchange:
    """Ray starts the echo's process."""
    start_ray(STORE_BYTES)
    echo = ray.remote(Echo).remote(end.built)

    def exchange(name: str, array: Array) -> tuple[str, Array]:
        name, reply = ray.get(echo.answer.remote(name, array))
        return name, reply

    return exchange
