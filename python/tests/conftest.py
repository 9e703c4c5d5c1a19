import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
from remote import Remote, Spawn
from support import PATIENT, Open, Pair, Start

import tensorferry


@pytest.fixture(params=["shm", "tcp"])
def provider(request: pytest.FixtureRequest) -> str:
    if request.param == "shm" and sys.platform != "linux":
        pytest.skip("shm needs Linux")
    return str(request.param)


@pytest.fixture
def open_pair(provider: str) -> Iterator[Open]:
    """Gives a dialler and the channel that accepted it. The keywords are the latter's settings."""
    with ExitStack() as stack:

        def open_(**settings: Any) -> Pair:
            with tensorferry.listen(":0", replace(PATIENT, providers=[provider], **settings)) as listener:
                dialler = stack.enter_context(tensorferry.connect(listener.address, PATIENT))
                return dialler, stack.enter_context(listener.accept())

        yield open_


@pytest.fixture
def pair(open_pair: Open) -> Pair:
    return open_pair()


@pytest.fixture
def start(monkeypatch: pytest.MonkeyPatch) -> Iterator[Start]:
    """Starts Python with those arguments, and ends it after the test."""
    monkeypatch.setenv("PYTHONPATH", str(Path(tensorferry.__file__).parent.parent), prepend=os.pathsep)
    with ExitStack() as stack:

        def start_(*arguments: str) -> "subprocess.Popen[str]":
            pipe = subprocess.PIPE
            command = [sys.executable, "-u", *arguments]
            process = stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True))
            stack.callback(process.kill)
            return process

        yield start_


@pytest.fixture
def spawn(start: Start, monkeypatch: pytest.MonkeyPatch) -> Spawn:
    """Starts a `Remote`. The arguments are a command to run it under."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    python = ["-W", "ignore::DeprecationWarning", "-c", "import remote; remote.serve()"]

    def spawn_(*under: str) -> Remote:
        if not under:
            return Remote(start(*python))
        return Remote(start("-c", f"import os; os.execvp({under[0]!r}, {[*under, sys.executable, *python]})"))

    return spawn_
