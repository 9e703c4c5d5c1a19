"""Channels and listeners whose methods wait."""

from collections.abc import Iterator

from ._arrays.message import Message
from ._arrays.views import Tensors
from ._handles import ChannelHandle, ListenerHandle, Metadata
from ._session.acceptor import Acceptor
from ._session.dialler import Dialler
from ._transport.address import Address, look_up, parse
from ._transport.call import Progress, deadline_of, seconds_until
from ._transport.credentials import Credentials
from ._values.errors import Code
from ._values.settings import Settings


class Channel(ChannelHandle):
    """Messages of named tensors, in both directions. Any threads may use it at once.

    A timeout is in seconds, and raises TimeoutError. However a call ends, the channel is then done with its arrays.
    `give=True` gives the arrays away, so that those from `empty` or from a peer need no copy: do not use them again.
    `progress` is called on the caller's thread with each further count of bytes, as a tqdm's `update` takes them.
    """

    def send(
        self,
        tensors: Tensors,
        metadata: Metadata | None = None,
        *,
        timeout: float | None = None,
        confirm: bool = True,
        give: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """Sends arrays, PyTorch tensors, or anything with the buffer protocol or DLPack, as one message.

        Returns once the peer has it, or raises SendError. With `confirm=False` it returns once the message is on
        its way, and `close` raises if it did not arrive.
        """
        self._send(tensors, metadata, confirm, give).wait(timeout, progress)

    def receive(
        self, *, into: Tensors | None = None, timeout: float | None = None, progress: Progress | None = None
    ) -> Message:
        """Waits for the next message. The tensors named in `into` go to those arrays, and the others to new ones.

        After the last message it raises EOFError, or ChannelError if the channel failed. A timeout or an interrupt
        loses no message, and nor does the ValueError for one that `into` cannot hold.
        """
        return self._receive(into).wait(timeout, progress)

    def ask(
        self,
        tensors: Tensors,
        metadata: Metadata | None = None,
        *,
        timeout: float | None,
        give: bool = False,
        progress: Progress | None = None,
    ) -> Message:
        """Sends a request, and waits for its reply. Raises RequestError if the peer fails it."""
        return self._ask(tensors, metadata, timeout, give).wait(None, progress)

    def reply(
        self,
        request: Message,
        tensors: Tensors,
        metadata: Metadata | None = None,
        *,
        timeout: float | None = None,
        give: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """Answers a request that came on this channel, like a send with `confirm=False`."""
        self._reply(request, tensors, metadata, give).wait(timeout, progress)

    def fail(
        self,
        request: Message,
        reason: str,
        *,
        code: Code = "internal",
        trace: str | None = None,
        timeout: float | None = None,
    ) -> None:
        """Answers a request with a failure."""
        self._fail(request, reason, code, trace).wait(timeout)

    def close(self) -> None:
        """Waits until the peer has all that was sent, for at most `close_timeout`, and drops what was not received.

        Raises SendError if a message that was not confirmed did not arrive, or may not have.
        """
        self.__exit__(None, None, None)

    def __iter__(self) -> Iterator[Message]:
        """Receives until either end closes the channel."""
        while True:
            try:
                yield self.receive()
            except EOFError:
                return

    def __enter__(self) -> "Channel":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if close := self._close(error):
            close.wait(None)


class Listener(ListenerHandle):
    """A bound port. Handshakes run in the background, and a peer that fails one never shows up here."""

    def accept(self, *, timeout: float | None = None) -> Channel:
        """Waits for the next peer. Raises EOFError once the listener is closed."""
        return Channel(self._accept().wait(timeout))

    def __iter__(self) -> Iterator[Channel]:
        """Accepts until the listener is closed."""
        while True:
            try:
                yield self.accept()
            except EOFError:
                return

    def __enter__(self) -> "Listener":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def connect(address: Address, settings: Settings | None = None, *, timeout: float | None = None) -> Channel:
    """Opens a channel to "HOST:PORT", or raises ChannelError, or TimeoutError after that many seconds in all."""
    endpoint, settings, deadline = parse(address), settings or Settings(), deadline_of(timeout)
    credentials = Credentials(settings, listening=False)
    routes = look_up(endpoint, settings.handshake_timeout).wait(seconds_until(deadline))
    return Channel(Dialler(endpoint, routes, settings, credentials).dial().wait(seconds_until(deadline)))


def listen(address: Address, settings: Settings | None = None) -> Listener:
    """Binds "HOST:PORT". With no secret, TLS or `insecure`, it must be loopback, and admits this user and root."""
    endpoint, settings = parse(address), settings or Settings()
    credentials = Credentials(settings, listening=True)
    routes = look_up(endpoint, settings.handshake_timeout).wait(None)
    return Listener(Acceptor(endpoint, routes[0], settings, credentials))
