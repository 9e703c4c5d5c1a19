"""A process that a JVM's `PythonWorkers` has started. Its other half is `WorkerProcess.java`.

Standard output carries lines for the JVM: `ready PID PORT`, then `busy MILLISECONDS` at each beat, or `missing WHY`.
"""

import contextlib
import faulthandler
import fcntl
import functools
import importlib
import os
import select
import signal
import sys
import threading
import time
from typing import Any, NoReturn

from ._server.server import Server
from ._values.settings import Settings

_MARK = "tensorferry-worker"


def main(secret: str, target: str, beat_ms: str, stuck_ms: str) -> None:
    """Serves `target`, which is `module:function`, until SIGTERM."""
    _end_with_jvm()
    status = os.dup(1)
    os.dup2(2, 1)
    faulthandler.enable()
    sys.argv = [target]
    handler = _find(target, status)
    try:
        server = Server("127.0.0.1:0", handler, Settings(secret=secret))
    except TypeError as error:
        _give_up(status, f"{target} cannot be served: {error}")
    _tell(status, f"ready {os.getpid()} {server.address.rpartition(':')[2]}")
    arguments = (status, server, int(beat_ms) / 1000, int(stuck_ms) / 1000)
    threading.Thread(target=_beat, args=arguments, name="tensorferry-beat", daemon=True).start()
    server.run()


def _end_with_jvm() -> None:
    """Only the JVM can write to standard input, so its end is the JVM's, or the JVM's order to die."""
    # A group of its own holds what the handler starts, and keeps a terminal's Ctrl-C for the JVM.
    with contextlib.suppress(PermissionError):  # It leads one already.
        os.setsid()
    pipe = os.dup(0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    if sys.platform == "linux":
        # The kernel kills the group, so no GIL is needed. PR_SET_PDEATHSIG would also fire when the
        # JVM's thread ends, and not at all behind a wrapper script.
        fcntl.fcntl(pipe, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)
        _die_at_end_of(pipe, 0)
    else:
        threading.Thread(target=_die_at_end_of, args=(pipe, None), name="tensorferry-jvm", daemon=True).start()


def _die_at_end_of(pipe: int, timeout: float | None) -> None:
    if select.select([pipe], [], [], timeout)[0]:
        os.killpg(os.getpid(), signal.SIGKILL)


def _find(target: str, status: int) -> Any:
    name, _, path = target.partition(":")
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            _give_up(status, f"there is no module {name} in {os.getcwd()} or on the path: set PYTHONPATH")
        _give_up(status, f"{name} needs a package that {sys.executable} lacks ({error}): install it there")
    try:
        return functools.reduce(getattr, path.split("."), module)
    except AttributeError:
        _give_up(status, f"{getattr(module, '__file__', None) or name} has no {path}: name one of its functions")


def _beat(status: int, server: Server, interval: float, limit: float) -> None:
    """Says how long the handler has been busy. A thread that needs no GIL shows where, if that gets too long."""
    forking = threading.Lock()

    def before_fork() -> None:
        # A child that inherited the watch would wait for its thread at exit.
        forking.acquire()
        faulthandler.cancel_dump_traceback_later()

    os.register_at_fork(before=before_fork, after_in_parent=forking.release, after_in_child=forking.release)
    while True:
        busy = server.busy_for
        if busy < limit:
            with forking:
                faulthandler.dump_traceback_later(limit - busy, file=2)
        _tell(status, f"busy {int(busy * 1000)}")
        time.sleep(interval)


def _give_up(status: int, problem: str) -> NoReturn:
    _tell(status, "missing " + " ".join(problem.split()))
    sys.exit(1)


def _tell(status: int, line: str) -> None:
    # The first line break ends whatever a wrapper script has left unfinished.
    os.write(status, f"\n{_MARK} {line}\n".encode(errors="backslashreplace"))
