"""Another Python process, which runs the code that a test gives it, and ways to see what memory a process shares."""

import ast
import contextlib
import os
import subprocess
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

from support import PATIENCE_S, read_line

import tensorferry

_PRELUDE = """
import gc, os, signal, sys, threading, time, numpy, tensorferry
from dataclasses import replace
from remote import open_files, place_of, shared_files
from support import PATIENCE_S, PATIENT, await_true, noise
signal.signal(signal.SIGINT, signal.default_int_handler)
"""


class Remote:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process

    def run(self, code: str) -> Any:
        """Gives the value of its last line, which must be a literal."""
        self.begin(code)
        return self.result()

    def begin(self, code: str) -> None:
        print(repr(textwrap.dedent(code)), file=self.process.stdin, flush=True)

    def result(self) -> Any:
        line = read_line(self.process)
        assert line, f"{self.process.communicate()[1]}It ended with {self.process.returncode}."
        return ast.literal_eval(line)

    def dial(self, name: str = "channel", **settings: Any) -> tensorferry.Channel:
        """Gives it a channel of that name, and returns the other end. Both have those settings."""
        settings = {"handshake_timeout": PATIENCE_S, "peer_timeout": PATIENCE_S, **settings}
        with tensorferry.listen(":0", tensorferry.Settings(**settings)) as listener:
            self.run(f"{name} = tensorferry.connect({listener.address!r}, tensorferry.Settings(**{settings}))")
            return listener.accept()

    def exit(self) -> None:
        assert (self.process.communicate(), self.process.returncode) == (("", ""), 0)


Spawn = Callable[..., Remote]


def place_of(tensor: Any) -> tuple[int, int] | None:
    """The inode of the shared file in which it starts, and its offset there."""
    address = tensor.data_ptr() if hasattr(tensor, "data_ptr") else tensor.ctypes.data
    for span, _, offset, _, inode, *_ in _mappings():
        start, stop = (int(each, 16) for each in span.split("-"))
        if start <= address < stop:
            return int(inode), int(offset, 16) + address - start
    return None


def shared_files() -> set[int]:
    """The inodes of those that this process has mapped."""
    return {int(fields[4]) for fields in _mappings()}


def open_files() -> list[str]:
    names = []
    for number in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            names.append(os.readlink(f"/proc/self/fd/{number}"))
    return sorted(names)


def _mappings() -> list[list[str]]:
    return [line.split() for line in Path("/proc/self/maps").read_text().splitlines() if "tensorferry-pool" in line]


def serve() -> None:
    names = vars(sys.modules["__main__"])
    exec(_PRELUDE, names)
    for line in sys.stdin:
        code = ast.parse(ast.literal_eval(line))
        last = code.body.pop() if isinstance(code.body[-1], ast.Expr) else None
        exec(compile(code, "<test>", "exec"), names)
        print(repr(eval(ast.unparse(last), names) if last else None), flush=True)
