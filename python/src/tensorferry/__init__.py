"""Tensor channels between NumPy or PyTorch programs and JVM services."""

from ._asyncio import AsyncChannel, AsyncListener, connect_async, listen_async
from ._blocking import Channel, Listener, connect, listen
from ._dtypes import dtype
from ._errors import ChannelError, Error, RequestError, SendError
from ._message import Message
from ._peer import Peer
from ._settings import Settings

__all__ = [
    "AsyncChannel",
    "AsyncListener",
    "Channel",
    "ChannelError",
    "Error",
    "Listener",
    "Message",
    "Peer",
    "RequestError",
    "SendError",
    "Settings",
    "connect",
    "connect_async",
    "dtype",
    "listen",
    "listen_async",
]
