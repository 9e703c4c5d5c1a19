"""A subscriber's channels, and what all its requests have in common."""

import contextlib
import threading
from collections.abc import Iterator

from .._arrays.message import Message
from .._blocking import Channel, connect
from .._transport.address import Address
from .._values.settings import Settings
from . import server, wire


class Links:
    def __init__(self, publisher: Address, settings: Settings, model: str, selection: str) -> None:
        self.publisher = publisher
        self.settings = settings
        self.bytes_received = 0
        self._subject = {"model": model, "select": selection}
        self._lock = threading.Lock()
        self._open: set[Channel] = set()
        self._is_closed = False

    @contextlib.contextmanager
    def dial(self, address: Address, timeout: float) -> Iterator[Channel]:
        self._check_open()
        channel = connect(address, self.settings, timeout=timeout)
        try:
            with self._lock:
                self._check_open()
                self._open.add(channel)
            yield channel
        finally:
            server.close(channel)
            with self._lock:
                self._open.discard(channel)

    def ask(self, channel: Channel, op: str, keys: dict[str, str], timeout: float | None) -> Message:
        reply = channel.ask({}, {"op": op, **self._subject, **keys}, timeout=timeout)
        if op != "whole":
            with self._lock:
                self.bytes_received += wire.size_of(reply)
        return reply

    def close(self) -> None:
        """Ends the requests that are under way."""
        with self._lock:
            self._is_closed, channels = True, list(self._open)
        for channel in channels:
            server.close(channel)

    def _check_open(self) -> None:
        if self._is_closed:
            raise EOFError("the subscriber is closed")
