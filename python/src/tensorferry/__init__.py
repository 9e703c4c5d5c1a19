"""Tensor channels between NumPy or PyTorch programs and JVM services.

The modules here hold the channels and listeners. May use: _arrays, _memory, _session, _transport, _values, _wire.
"""

from ._arrays.dtypes import dtype
from ._arrays.message import Message
from ._asyncio import AsyncChannel, AsyncListener, connect_async, listen_async
from ._blocking import Channel, Listener, connect, listen
from ._sharing import empty, seal
from ._values.errors import ChannelError, Error, RequestError, SendError
from ._values.peer import Peer
from ._values.settings import Settings

__version__ = "0.1.0.dev0"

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
    "empty",
    "listen",
    "listen_async",
    "seal",
]
