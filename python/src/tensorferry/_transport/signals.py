"""Keeps Python's signal handlers from running while the main thread changes a channel.

A handler runs between any two bytecodes and may raise, as Ctrl-C's does, which would leave the channel half updated.
Blocking the signal does not help: another thread would take it, and the handler would still run here.
"""

import contextlib
import ctypes
import importlib
import os
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

# The public functions wrap these in conversions to enums, which take ten times as long as the calls.
_raw = importlib.import_module("_signal")
_get_handler, _set_handler = _raw.getsignal, _raw.signal
_NUMBERS = sorted(int(each) for each in signal.valid_signals() if each < 32)
_ACTION_BYTES = 256
_sigaction: Any = ctypes.PyDLL(None).sigaction if os.name == "posix" else lambda *arguments: 0

main_thread = threading.main_thread().ident
pending: dict[int, FrameType | None] = {}
"""The signals that came since `hold`."""
wake: Callable[[], object] | None = None
"""Ends the main thread's sleep, so that it gets to `release`."""

_seen: list[object] = []
_handlers: dict[int, Any] = {}
_actions = {number: ctypes.create_string_buffer(_ACTION_BYTES) for number in _NUMBERS}
_held: list[int] = []


def hold() -> None:
    """For the main thread. `release` must follow, also if this raises."""
    current = [*map(_get_handler, _NUMBERS)]
    if current != _seen:
        _note(current)
    for number in _handlers:
        _sigaction(number, None, _actions[number])  # Setting a handler also resets what native code has installed.
        _held.append(number)
        _set_handler(number, _defer)


def release() -> None:
    """Runs the handlers of the signals that came, and so may raise anything."""
    global wake
    wake = None
    try:
        for number in _held:
            _set_handler(number, _handlers[number])
            _sigaction(number, _actions[number], None)
    finally:
        _held.clear()
        if pending:
            _run_pending()


def _note(current: list[Any]) -> None:
    global _seen, _handlers
    _handlers = {
        number: _handlers[number] if handler is _defer else handler
        for number, handler in zip(_NUMBERS, current, strict=True)
        if callable(handler)
    }
    _seen = current


def _defer(number: int, frame: FrameType | None) -> None:
    if not _held:  # Another signal's handler cut `release` short.
        _handlers[number](number, frame)
        return
    pending[number] = frame
    if wake:
        wake()


def _run_pending() -> None:
    with contextlib.ExitStack() as handlers:  # All run, also if one raises.
        while pending:
            number, frame = pending.popitem()
            handlers.callback(_handlers[number], number, frame)


def _on_fork() -> None:
    global main_thread
    main_thread = threading.get_ident()
    pending.clear()
    release()  # The parent's main thread may have been in a call.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_on_fork)
