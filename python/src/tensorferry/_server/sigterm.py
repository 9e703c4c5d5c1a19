"""A handler of SIGTERM that forked children do not inherit, or `Process.terminate` could not end them."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

_replaced: list[tuple[object, Any]] = []
"""Our handler and the one before it, while ours is installed."""
_forking = threading.local()


@contextlib.contextmanager
def handled_by(act: Callable[[], object]) -> Iterator[None]:
    """Does nothing unless this is the main thread."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(*_: object) -> None:
        act()

    before = signal.signal(signal.SIGTERM, handle) or signal.SIG_DFL
    _replaced.append((handle, before))
    try:
        yield
    finally:
        _replaced.pop()
        signal.signal(signal.SIGTERM, before)


def _before_fork() -> None:
    """Python forgets a signal that it has caught in a new child, so one must wait until the handler is gone."""
    term = signal.SIGTERM
    _forking.is_blocking = bool(_replaced) and term not in signal.pthread_sigmask(signal.SIG_BLOCK, [term])


def _after_fork() -> None:
    if getattr(_forking, "is_blocking", False):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


def _in_child() -> None:
    for ours, before in reversed(_replaced):
        if signal.getsignal(signal.SIGTERM) is ours:
            signal.signal(signal.SIGTERM, before)
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
