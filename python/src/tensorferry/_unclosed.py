"""Ends the channels that a program did not close: in good order, unless the code that used them has crashed."""

import asyncio
import atexit
import sys
import threading
import traceback
import weakref
from collections.abc import Iterable
from functools import partial
from types import FrameType
from typing import Any

from ._session.session import Session, established
from ._transport.call import Call
from ._transport.reactor import log
from ._values.errors import SendError

GRACE_S = 2
"""How long a program that has failed waits for its earlier sends."""

_watched_tasks: "weakref.WeakSet[asyncio.Task[Any]]" = weakref.WeakSet()


def failure_of(error: BaseException | None) -> str | None:
    """What the peer is told, unless that is a normal way to leave."""
    if error is None or isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code):
        return None
    return f"the Python program failed with {type(error).__name__}"


def note_use(session: Session, user: "threading.Thread | asyncio.Task[Any] | None") -> None:
    session.last_user, session.crash = _nobody, None
    if user is not None:
        session.last_user = weakref.ref(user)
    if isinstance(user, asyncio.Task) and user not in _watched_tasks:
        _watched_tasks.add(user)
        user.add_done_callback(_on_task_done)


def _nobody() -> None:
    pass


def on_dropped(session: Session) -> None:
    if session.crash:
        session.fail(session.crash, session.settings.close_timeout)
    else:
        session.close(None)


def _note_crash(user: object, frames: Iterable[FrameType], reason: str) -> None:
    """Marks the channels that it used last or had in a variable. Their next use takes the mark off."""
    held = {id(value) for frame in frames for value in list(frame.f_locals.values())}
    for session in established.copy():
        if session.handle_id in held or session.last_user() is user:
            session.crash = reason


def _on_task_done(task: "asyncio.Task[Any]") -> None:
    # Only a task that raised has frames. Asking for its exception would keep asyncio from logging it.
    frames = task.get_stack()
    # One that is just a call of a channel, as `gather` makes, hands its exception on.
    if frames and frames[0].f_globals.get("__package__") != __package__:
        _note_crash(task, frames, "a task of the Python program failed")


def _on_thread_crash(crash: Any) -> None:
    if reason := failure_of(crash.exc_value):
        _note_crash(crash.thread, (frame for frame, _ in traceback.walk_tb(crash.exc_traceback)), reason)
    _next_thread_hook(crash)


_next_thread_hook, threading.excepthook = threading.excepthook, _on_thread_crash


@atexit.register
def _on_exit() -> None:
    sessions = [each for each in established.copy() if each.reactor.is_usable]
    failure = None if hasattr(sys, "ps1") else failure_of(getattr(sys, "last_value", None))
    for session in sessions:  # All at once, so that the waits for stalled peers overlap.
        session.reactor.run(partial(session.fail, failure, GRACE_S) if failure else partial(on_dropped, session))
    for session in sessions:
        try:
            Call(session.reactor, session.close).wait(None)
        except SendError as error:
            log.warning("a channel that was never closed lost %s", error)
