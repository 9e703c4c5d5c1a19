"""Lets the one handler's thread receive from the one client itself, which saves a hop between threads.

The client's own thread stands by meanwhile. It takes over again if it finds the handler busy, since then more requests
may be coming that must be queued or refused.
"""

import threading

from .._arrays.message import Message
from .._values.errors import ChannelError
from .caller import Caller

_LOOK_S = 0.005
_IDLE_S = 0.01
"""After this long with no request, the handler's thread goes back to the queue, which other clients fill."""


class LoneCaller:
    def __init__(self) -> None:
        self.caller: Caller | None = None
        self._is_receiving = False
        self._released = threading.Event()

    def stand_by(self, caller: Caller) -> None:
        """For that caller's thread. If both threads receive for a moment, no harm is done."""
        self._released.clear()
        self.caller = caller
        while not self._released.wait(_LOOK_S) and self._is_receiving:
            pass
        self.caller = None

    def receive(self, caller: Caller) -> Message | None:
        self._is_receiving = True
        try:
            return caller.channel.receive(timeout=_IDLE_S)
        except (TimeoutError, EOFError, ChannelError):
            self.release()
            return None
        finally:
            self._is_receiving = False

    def release(self) -> None:
        self.caller = None
        self._released.set()
