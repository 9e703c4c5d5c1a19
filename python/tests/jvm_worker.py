"""What the JVM's PythonWorkersTest has its workers serve."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy

from tensorferry import Message

Reply = dict[str, object]


def double(request: Message) -> Reply:
    request["x"][...] *= 2
    return {"x": request["x"]}


def who(request: Message) -> Reply:
    return {"x": numpy.array([os.getpid(), int(os.environ["TENSORFERRY_WORKER"])], numpy.int64)}


def fail(request: Message) -> Reply:
    raise KeyError("no such layer")


def talk(request: Message) -> Reply:
    print("tensorferry-worker busy 999999999")
    print("red \x1b[31m", file=sys.stderr)
    os.write(1, b"bad \xff\n" + b"x" * 10_000 + b"\nlast words")
    return {"x": numpy.array([len(sys.stdin.read())], numpy.int64)}


def crash(request: Message) -> Reply:
    Path("pids").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
    os._exit(3)


def sleep(request: Message) -> Reply:
    time.sleep(3600)
    return {}


def freeze(request: Message) -> Reply:
    os.kill(os.getpid(), signal.SIGSTOP)
    return {}


def hold_gil(request: Message) -> Reply:
    child = subprocess.Popen(["sleep", "600"])
    Path("pids.tmp").write_text(f"{os.getpid()} {child.pid}")
    ctypes.PyDLL(None).system(b"mv pids.tmp pids; sleep 600")
    return {}


def wait_for_file(request: Message) -> Reply:
    Path("started").touch()
    while not Path("go").exists():
        time.sleep(0.01)
    return double(request)


METHODS = {each.__name__: each for each in (double, who, fail, talk, crash, sleep, freeze, hold_gil, wait_for_file)}
