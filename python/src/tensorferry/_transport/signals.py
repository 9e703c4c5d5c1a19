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
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

# The public functions wrap these in conversions to enums, which take ten times as long as the calls.
_raw = importlib.import_module("_signal")
_get_handler, _set_handler = _raw.getsignal, _raw.signal
_NAMES = "INT TERM HUP QUIT ALRM VTALRM PROF USR1 USR2 CHLD PIPE TSTP CONT WINCH XCPU XFSZ IO BREAK"
_NUMBERS = [int(number) for name in _NAMES.split() if (number := getattr(signal, "SIG" + name, None))]
_ACTION_BYTES = 256
_ACTION_FIELDS = slice(0, 16), slice(136, 140)
"""A `struct sigaction`'s handler, mask and flags. The C library leaves garbage between them."""
_ACTIONS_STAY_S = 0.001
"""Native code is taken to install no lasting handler between two calls that are this close."""
_sigaction: Any = ctypes.PyDLL(None).sigaction if os.name == "posix" else lambda *arguments: 0

main_thread = threading.main_thread().ident
pending: dict[int, FrameType | None] = {}
"""The signals that came since `hold`."""
wake: Callable[[], object] | None = None
"""Ends the main thread's sleep, so that it gets to `release`."""

_seen: list[object] = []
_handlers: dict[int, Any] = {}
_native_actions: dict[int, Any] = {}
"""Setting a handler resets these, which native code or `siginterrupt` has installed."""
_actions_stay_until = 0.0
_held: list[tuple[int, Any]] = []


def hold() -> None:
    """For the main thread. `release` must follow, also if this raises."""
    current = [*map(_get_handler, _NUMBERS)]
    if current != _seen or time.monotonic() > _actions_stay_until:
        _note(current)
    for entry in _handlers.items():
        _held.append(entry)
        found = _set_handler(entry[0], _defer)
        if found is not entry[1] and not _is_known(found, *entry):
            del _held[-1:]
    if len(_held) < len(_handlers):  # A handler ran just now, and set another or made a call of its own.
        release()
        hold()


def release() -> None:
    """Runs the handlers of the signals that came, and so may raise anything."""
    global wake
    wake = None
    try:
        for number, handler in _held:
            found = _set_handler(number, handler)
            if (found is _defer or _is_known(found, number, handler)) and number in _native_actions:
                _sigaction(number, _native_actions[number], None)
    finally:
        _held.clear()
        if pending:
            _run_pending()


def _is_known(found: object, number: int, known: object) -> bool:
    """Of a handler that was just replaced. One that the program has set since it had the known one is put back."""
    if found is _defer or found == known:
        return True
    _set_handler(number, found)
    return False


def _note(current: list[Any]) -> None:
    global _seen, _handlers, _actions_stay_until
    _handlers = {
        number: _handlers[number] if handler is _defer else handler
        for number, handler in zip(_NUMBERS, current, strict=True)
        if callable(handler)
    }
    for number, handler in _handlers.items():
        found, plain = ctypes.create_string_buffer(_ACTION_BYTES), ctypes.create_string_buffer(_ACTION_BYTES)
        _sigaction(number, None, found)
        _is_known(_set_handler(number, handler), number, handler)
        _sigaction(number, found, plain)
        _native_actions.pop(number, None)
        if any(found[part] != plain[part] for part in _ACTION_FIELDS):
            _native_actions[number] = found
    _seen, _actions_stay_until = current, time.monotonic() + _ACTIONS_STAY_S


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
