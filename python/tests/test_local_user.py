"""With no secret or TLS, a listener admits only its own user and root."""

import os
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pytest
from support import PATIENT, Start, read_line

import tensorferry
from tensorferry import ChannelError
from tensorferry._transport import local_user
from tensorferry._transport.local_user import LocalUsers

pytestmark = pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root on Linux")

NOBODY = 65534


@contextmanager
def acting_as(uid: int) -> Iterator[None]:
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)


@pytest.fixture(params=["sock_diag", "tables"])
def either_source(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    other = "_search_tables" if request.param == "sock_diag" else "_ask_kernel"
    monkeypatch.setattr(local_user, other, lambda local, remote: None)


@contextmanager
def dialled_by(uid: int, host: str, dialled: str) -> Iterator[tuple[LocalUsers, socket.socket, socket.socket]]:
    family, dialling = (socket.AF_INET6 if ":" in each else socket.AF_INET for each in (host, dialled))
    try:
        socket.create_server((host if dialling == socket.AF_INET else "::1", 0), family=dialling).close()
    except OSError:
        pytest.skip("needs IPv6")
    with acting_as(uid):
        peer = socket.socket(dialling)
    with peer, socket.create_server((host, 0), family=family) as server:
        peer.connect((dialled, server.getsockname()[1]))
        with server.accept()[0] as accepted:
            yield LocalUsers(server), accepted, peer


@pytest.mark.usefixtures("either_source")
@pytest.mark.parametrize("hosts", [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", "::ffff:127.0.0.1"), ("::1", "::1")])
def test_the_owner_of_the_peers_socket_decides(hosts: tuple[str, str]) -> None:
    for uid in (0, 1234):
        with dialled_by(uid, *hosts) as (users, accepted, _), acting_as(1234):
            users.check(accepted)
    with dialled_by(1234, *hosts) as (users, accepted, _), pytest.raises(ChannelError, match="1234"):
        users.check(accepted)


@pytest.mark.usefixtures("either_source")
@pytest.mark.parametrize("resets", [False, True])
def test_a_socket_that_was_closed_does_not_pass_for_roots(resets: bool) -> None:
    with dialled_by(NOBODY, "127.0.0.1", "127.0.0.1") as (users, accepted, peer):
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
        peer.close()

        with pytest.raises(ChannelError, match="no open socket|cannot be looked up"):
            users.check(accepted)


def test_where_the_system_cannot_tell_all_are_admitted(monkeypatch: pytest.MonkeyPatch) -> None:
    for source in ("_ask_kernel", "_search_tables"):
        monkeypatch.setattr(local_user, source, lambda local, remote: None)

    with tensorferry.listen(":0", PATIENT) as listener, tensorferry.connect(listener.address, PATIENT):
        assert listener.accept().peer.name == "python"


def dial_as_nobody(start: Start, address: str, secret: str | None) -> str:
    program = f"""
import os, tensorferry
os.setuid({NOBODY})
try:
    tensorferry.connect({address!r}, tensorferry.Settings(secret={secret!r})).close()
    print("admitted")
except tensorferry.ChannelError as error:
    print(error.kind, error)
"""
    return read_line(start("-c", program))


def test_another_user_is_refused_by_name(start: Start, caplog: pytest.LogCaptureFixture) -> None:
    with tensorferry.listen(":0", PATIENT) as listener:
        refusal = dial_as_nobody(start, listener.address, None)
        with pytest.raises(TimeoutError):
            listener.accept(timeout=0)

    assert refusal.startswith("UNAUTHENTICATED")
    for text in (refusal, caplog.text):
        assert "user nobody" in text and "a secret" in text and "insecure=True" in text


@pytest.mark.parametrize("settings", [{"insecure": True}, {"secret": "s"}])
def test_a_secret_or_insecure_admits_another_user(start: Start, settings: dict[str, Any]) -> None:
    with tensorferry.listen(":0", replace(PATIENT, **settings)) as listener:
        assert dial_as_nobody(start, listener.address, settings.get("secret")) == "admitted"


def test_users_that_a_namespace_does_not_map_are_not_taken_for_its_own(start: Start) -> None:
    unshare = ["unshare", f"--map-user={NOBODY}"]
    if subprocess.run(["env", *unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs unshare and user namespaces")
    serve = "import sys, tensorferry; listener = tensorferry.listen(':0'); print(listener.address); sys.stdin.read()"
    process = start("-c", f"import os; os.execvp('unshare', {[*unshare, sys.executable, '-uc', serve]})")

    assert "outside this user namespace" in dial_as_nobody(start, read_line(process), None)
