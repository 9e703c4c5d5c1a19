"""Names that do not resolve, and ports where something else listens."""

import http.server
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from support import PATIENCE_S, PATIENT, SOON_S, Start

import tensorferry
from tensorferry import ChannelError

HUNG_LOOK_UPS = f"""
import asyncio, socket, threading, tensorferry
real, hung = socket.getaddrinfo, threading.Semaphore(0)
def look_up(host, *rest, **options):
    if host == "hung.invalid":
        hung.release()
        threading.Event().wait()
    return real("127.0.0.1", *rest, **options)
socket.getaddrinfo = look_up

async def main():
    settings = tensorferry.Settings(handshake_timeout={PATIENCE_S})
    opens = [tensorferry.connect_async, tensorferry.listen_async] * 20
    tasks = [asyncio.create_task(each("hung.invalid:1", settings)) for each in opens]
    for _ in tasks:
        await asyncio.to_thread(hung.acquire)
    for host in ("127.0.0.1", "answered.invalid"):
        async with await tensorferry.listen_async((host, 0), settings) as listener:
            await (await tensorferry.connect_async(listener.address.replace("127.0.0.1", host), settings)).close()
    print("connected")
asyncio.run(main())
"""


def test_hung_look_ups_hold_up_no_other_call_and_no_exit(start: Start) -> None:
    assert start("-c", HUNG_LOOK_UPS).communicate(timeout=PATIENCE_S) == ("connected\n", "")


def test_a_look_up_that_hangs_or_fails_is_an_error(monkeypatch: pytest.MonkeyPatch) -> None:
    may_fail = threading.Event()

    def look_up(*arguments: object, **options: object) -> None:
        may_fail.wait(PATIENCE_S)
        raise socket.gaierror("no such name")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    with pytest.raises(ChannelError, match="cannot look up hung.invalid: no answer") as hung:
        tensorferry.connect("hung.invalid:1", tensorferry.Settings(handshake_timeout=SOON_S))
    may_fail.set()
    with pytest.raises(ChannelError, match="no such name") as failed:
        tensorferry.listen("failed.invalid:0", PATIENT)

    assert hung.value.kind == failed.value.kind == "UNREACHABLE"


@pytest.mark.parametrize("secret", [None, "s"])
def test_an_http_port_is_not_a_listener(secret: str | None, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("secrets.token_bytes", bytes)  # A nonce may hold a line's end by chance.
    monkeypatch.setattr(socket, "getfqdn", str)
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()

        with pytest.raises(ChannelError, match="it is not a Tensorferry listener") as failure:
            tensorferry.connect(f":{server.server_port}", replace(PATIENT, secret=secret))

    assert failure.value.kind == "INCOMPATIBLE"


@pytest.mark.parametrize("answer", [b"SSH-2.0-mock\r\n", b""])
def test_nor_is_a_port_that_answers_otherwise_or_hangs_up(answer: bytes) -> None:
    def serve(server: socket.socket) -> None:
        with server.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(answer)

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        pool.submit(serve, server)

        with pytest.raises(ChannelError, match="not (be )?a Tensorferry listener"):
            tensorferry.connect(server.getsockname(), PATIENT)
