"""Keeps the user's own tensors on a subscriber's latest version."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from .._arrays.message import Message
from .._arrays.targets import Targets
from .._transport.reactor import log
from .subscriber import Subscriber, Version


class LiveModel:
    """A PyTorch module, or a mapping of names to writable tensors, that changes only between requests."""

    def __init__(self, subscriber: Subscriber, model: Any) -> None:
        self._subscriber = subscriber
        self._model = model
        self._changed = threading.Condition()
        self._users: list[int] = []
        """The thread of each request that is under way."""
        self._loaded: Version | None = None
        """None while the tensors may be a mixture."""
        self._refused: Version | None = None

    @contextlib.contextmanager
    def use(self, *, timeout: float | None = None) -> Iterator[Version]:
        """Run each request in this block, throughout which the model holds the version that it gives.

        If there is a newer one, it first waits for the blocks under way, and copies that in. `timeout` bounds the wait
        for the first version. One that does not fit the model is logged and skipped, but the first raises ValueError.
        """
        fallback = self._loaded or self._subscriber.next(timeout=timeout)
        thread = threading.get_ident()
        with self._changed:
            # A thread that is in a block already would wait for itself.
            while thread not in self._users and self._is_due(latest := self._subscriber.latest() or fallback):
                if self._users:
                    self._changed.wait()
                else:
                    self._load(latest)
                    break
            version = self._loaded
            assert version is not None
            self._users.append(thread)
        fallback = latest = version  # So that a long request keeps no other.
        try:
            yield version
        finally:
            with self._changed:
                self._users.remove(thread)
                self._changed.notify_all()

    def _is_due(self, latest: Version) -> bool:
        if self._loaded is None:
            return True
        return latest not in (self._loaded, self._refused) and self._subscriber.latest() is not None

    def _load(self, version: Version) -> None:
        before, self._loaded, self._refused = self._loaded, None, None
        try:  # Every ValueError comes before the first write.
            targets = Targets(self._model.state_dict() if hasattr(self._model, "state_dict") else self._model)
            if mismatch := targets.mismatch(version._pieces.layout.specs, {}):
                raise ValueError(mismatch)
            try:
                targets.fill(Message(version.tensors, {}))
            finally:
                targets.tell_autograd()
            self._loaded = version
        except ValueError as error:
            problem = f"version {version.number} does not fit the model: {str(error).partition('; the message')[0]}"
            if before is None:
                raise ValueError(problem) from None
            self._loaded, self._refused = before, version
            log.warning("%s, so it stays on version %s", problem, before.number)
