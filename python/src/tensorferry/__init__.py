"""Tensor channels between NumPy or PyTorch programs and JVM services.

The modules here hold the channels and listeners. May use: _arrays, _memory, _session, _transport, _values, _wire.
"""

from ._arrays.dtypes import dtype
from ._arrays.message import Message
from ._asyncio import AsyncChannel, AsyncListener, connect_async, listen_async
from ._blocking import Channel, Listener, connect, listen
from ._clients.reconnecting import AsyncReconnectingChannel, ReconnectingChannel, keep_connected, keep_connected_async
from ._clients.service_client import AsyncServiceClient, ServiceClient
from ._server.methods import batched
from ._server.server import Server, serve
from ._sharing import empty, seal
from ._values.errors import ChannelError, Error, RequestError, SendError
from ._values.peer import Peer
from ._values.settings import Settings
from ._versions.catalog import SubscriberInfo
from ._versions.live_model import LiveModel
from ._versions.publisher import Publisher
from ._versions.rank import Rank
from ._versions.subscriber import Subscriber, Version

__version__ = "0.1.0.dev0"

__all__ = [
    "AsyncChannel",
    "AsyncListener",
    "AsyncReconnectingChannel",
    "AsyncServiceClient",
    "Channel",
    "ChannelError",
    "Error",
    "Listener",
    "LiveModel",
    "Message",
    "Peer",
    "Publisher",
    "Rank",
    "ReconnectingChannel",
    "RequestError",
    "SendError",
    "Server",
    "ServiceClient",
    "Settings",
    "Subscriber",
    "SubscriberInfo",
    "Version",
    "batched",
    "connect",
    "connect_async",
    "dtype",
    "empty",
    "keep_connected",
    "keep_connected_async",
    "listen",
    "listen_async",
    "seal",
    "serve",
]
