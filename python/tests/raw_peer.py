"""A dialler that the test steps by hand, and that shares no code with the package."""

import hashlib
import os
import socket
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cbor2
from support import PATIENCE_S

DESCRIPTOR, INLINE, ANNOUNCE, READY, DECLINED, CANCEL, CONFIRM_ALL, GOODBYE, PUSH = range(1, 10)
PLACES, RETURN, CANNOT_MAP, CANCEL_REQUEST = range(10, 14)
CHUNK_BYTES = 2048
CELL = {"local": 0, "remote": 0}
_CONTROL, _BULK = 7, 8


def record(kind: int, body: bytes = b"", flag: int = 0) -> bytes:
    return struct.pack("<BBxxI", kind, flag, len(body)) + body + bytes(-len(body) % 8)


def describe(*shape: int, dtype: int = 2, name: bytes = b"x", count: int = 1, key: bytes = b"") -> bytes:
    tensor = struct.pack(f"<H{len(name)}sBB{len(shape)}Q", len(name), name, dtype, len(shape), *shape)
    metadata = struct.pack(f"<II{len(key)}sI", 1, len(key), key, 0) if key else bytes(4)
    return record(DESCRIPTOR, struct.pack("<I", count) + tensor * count + metadata, 1)


def announce(size: int) -> bytes:
    return describe(size) + record(ANNOUNCE, struct.pack("<I", CHUNK_BYTES))


def grant(message: int, offset: int, length: int, number: int) -> bytes:
    return record(READY, struct.pack("<QQIIHH", message, offset, length, number, 0, 0))


class RawPeer:
    def __init__(self, address: str) -> None:
        host, port = address.split(":")
        self.socket = socket.create_connection((host, int(port)), PATIENCE_S)
        self._input = self.socket.makefile("rb")
        self.frames_sent = 0
        self.frames_received = 0
        self.settled = 0
        self.last_flag = 0
        self.pairs = [0, 0]

    def close(self) -> None:
        self._input.close()
        self.socket.close()

    def greet(self) -> None:
        self.socket.sendall(b"TFERRY\1\0")
        assert self._input.read(8) == b"TFERRY\1\0"

    def shake_hands(
        self, *, frames: int = 16, chunks: int = 4, chunk_bytes: int = CHUNK_BYTES, **terms: object
    ) -> None:
        self.set_up("tcp", frames, chunks, chunk_bytes, terms)
        self.say("connected", pairs=[CELL])
        self.probe()
        self.get_ready()

    def set_up(self, provider: str, frames: int, chunks: int, chunk_bytes: int, terms: dict[str, object]) -> Any:
        """Returns the listener's address."""
        self.greet()
        terms = {"providers": [provider], "windowBytes": 1 << 20, "heartbeatMs": 60_000, **terms}
        self.say("hello", minVersion=1, maxVersion=9, terms=terms, addedLater=[1.5, None])
        self.say("aTypeAddedLater")
        self.say("numNics", provider=provider, nics=1)
        ends = {
            name: {"lid": 0, "qpn": number, "psn": 0, "mtu": 4096, "maxMessageBytes": 4 << 20}
            for name, number in (("control", _CONTROL), ("bulk", _BULK))
        }
        sizes = {"frames": frames, "frameBytes": 8192, "chunks": chunks, "chunkBytes": chunk_bytes}
        self.say("setupInfo", sizes=sizes, pairs=[dict[str, object](CELL, **ends)])
        cell = self.expect("setupInfo")["pairs"][0]
        self.pairs = [cell["control"]["qpn"], cell["bulk"]["qpn"]]
        return cell["control"]

    def probe(self) -> None:
        for pair in self.pairs:
            self.write(2, pair, b"")

    def get_ready(self) -> None:
        self.say("ready", pairs=[CELL])
        self.say("controlPair", pair=CELL, nextFrame=0)
        self.expect("controlPair")

    def write(self, kind: int, pair: int, payload: bytes, immediate: int = 0) -> None:
        self.socket.sendall(struct.pack("<4I", kind, pair, len(payload), immediate) + payload)

    def say(self, kind: str, **fields: object) -> None:
        self.write(1, 0, cbor2.dumps(dict(type=kind, **fields)))

    def frame(self, records: bytes = b"", settled: int = 0) -> None:
        self.write(2, self.pairs[0], struct.pack("<IIQ", self.frames_sent, self.frames_received, settled) + records)
        self.frames_sent += 1

    def chunk(self, number: int, payload: bytes) -> None:
        self.write(2, self.pairs[1], payload, number)

    def expect(self, kind: str) -> Any:
        """Skips to the next bootstrap message of that type."""
        messages = (cbor2.loads(payload) for pair, payload in self._reads() if pair is None)
        return next(each for each in messages if each["type"] == kind)

    def next_chunk(self) -> bytes:
        return next(payload for pair, payload in self._reads() if pair == _BULK)

    def next_frame(self) -> list[tuple[int, bytes]]:
        frame = next(payload for pair, payload in self._reads() if pair == _CONTROL)
        records, offset = [], 16
        while offset < len(frame):
            kind, self.last_flag, length = struct.unpack_from("<BBxxI", frame, offset)
            records.append((kind, frame[offset + 8 : offset + 8 + length]))
            offset += 8 + length + -length % 8
        return records

    def await_record(self, kind: int) -> bytes:
        while not (found := [body for each, body in self.next_frame() if each == kind]):
            pass
        return found[0]

    def rest(self) -> bytes:
        return self._input.read()

    def _reads(self) -> Iterator[tuple[int | None, bytes]]:
        while header := self._input.read(16):
            kind, pair, length, _ = struct.unpack("<4I", header)
            payload = self._input.read(length)
            if kind == 2 and pair == _CONTROL and payload:
                self.frames_received += 1
                (self.settled,) = struct.unpack_from("<Q", payload, 8)
            yield (pair if kind == 2 else None), payload


class LocalPeer(RawPeer):
    """One on `shm`. After the handshake, its methods use the Unix socket."""

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self._sockets: list[Any] = [self._input, self.socket]
        self.address = self.set_up("shm", 1024, 4, 1 << 20, {"features": ["shm-socket", "hand-over", "push"]})

    def close(self) -> None:
        for each in self._sockets:
            each.close()

    def call(self, said: bytes) -> socket.socket:
        host = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip() + os.readlink(b"/proc/self/ns/net")
        caller = socket.socket(socket.AF_UNIX)
        self._sockets.append(caller)
        caller.settimeout(PATIENCE_S)
        caller.connect("\0tensorferry-" + hashlib.sha256(self.address["gid"] + host).hexdigest()[:32])
        caller.sendall(said)
        return caller

    def link(self) -> None:
        caller = self.call(b"TFERRY\1\1" + self.address["token"])
        assert caller.recv(100) == b"TFERRY\1\1", "its probes must wait for `connected`"
        self.say("connected", pairs=[CELL])
        self.get_ready()
        self.socket, self._input = caller, caller.makefile("rb")
        self._sockets.append(self._input)
        self.probe()
