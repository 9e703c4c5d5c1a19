"""The listener of a publisher or a relay: a thread for each channel, which answers its requests in turn."""

import contextlib
import threading
from collections.abc import Callable
from functools import partial

from .._arrays.message import Message
from .._blocking import Channel, Listener
from .._transport.reactor import log
from .._values.errors import Error
from . import threads, wire
from .layout import PIECE_BYTES

_MAX_CHANNELS = 4096


class Server:
    def __init__(
        self,
        listener: Listener,
        answer: Callable[[Channel, Message], wire.Reply],
        on_end: Callable[[Channel], None] = lambda channel: None,
    ) -> None:
        """`answer` raises ValueError for a request that is invalid."""
        self.address = listener.address
        self.bytes_sent = 0
        self._listener = listener
        self._answer = answer
        self._on_end = on_end
        self._lock = threading.Lock()
        self._channels: set[Channel] = set()
        self._is_closed = False
        threads.start(self._accept)

    @property
    def is_idle(self) -> bool:
        return not self._channels

    def close(self) -> None:
        self._listener.close()
        with self._lock:
            self._is_closed, channels = True, list(self._channels)
        for closing in [threads.start(partial(close, channel)) for channel in channels]:
            closing.result()

    def _accept(self) -> None:
        for channel in self._listener:
            with self._lock:
                is_welcome = not self._is_closed and len(self._channels) < _MAX_CHANNELS
                if is_welcome:
                    self._channels.add(channel)
            if is_welcome:
                try:
                    threads.start(partial(self._serve, channel))
                except RuntimeError:  # Out of threads.
                    self._end(channel)
            else:
                close(channel)
            del channel

    def _serve(self, channel: Channel) -> None:
        try:
            while True:
                self._serve_one(channel, channel.receive())
        except (Error, EOFError, TimeoutError, ValueError) as error:  # The last is for a message that is no request.
            log.debug("the channel of %s has ended: %s", channel.peer.address, error)
        finally:
            self._end(channel)

    def _serve_one(self, channel: Channel, request: Message) -> None:
        patience_s = wire.PUBLISHER_PATIENCE_S
        try:
            if channel.peer.metadata.get(wire.HELLO_KEY) != wire.PROTOCOL:
                raise ValueError(f"this port serves versions, by protocol {wire.PROTOCOL}: dial it with a Subscriber")
            reply = self._answer(channel, request)
        except ValueError as error:
            return channel.fail(request, str(error), code="invalid", timeout=patience_s)
        except Exception as error:
            return channel.fail(request, f"{type(error).__name__}: {error}", timeout=patience_s)
        size = wire.size_of(reply.tensors)
        if not reply.is_whole:
            with self._lock:
                self.bytes_sent += size
        metadata = {**reply.metadata, "status": reply.status}
        channel.reply(request, reply.tensors, metadata, timeout=patience_s + size // PIECE_BYTES)

    def _end(self, channel: Channel) -> None:
        self._on_end(channel)
        close(channel)
        with self._lock:
            self._channels.discard(channel)


def close(channel: Channel) -> None:
    """A reply that is lost with it is asked for again."""
    with contextlib.suppress(Error):
        channel.close()
