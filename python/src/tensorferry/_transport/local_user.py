"""Admits only this process's user and root to a loopback port, by the owner of the peer's socket."""

import contextlib
import errno
import os
import socket
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from .._values.errors import ChannelError, printable

# From linux/netlink.h, linux/sock_diag.h, linux/inet_diag.h and net/tcp_states.h.
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_ALL_BITS = 0xFFFF_FFFF
_ESTABLISHED = 1
_LOOPBACK_INDEX = 1
_REQUEST = struct.Struct("=IHH8x BB2xI 36sIII")
"""nlmsghdr and inet_diag_req_v2."""
_ANSWER = struct.Struct("=4xH10x xB2x48x12xII")
"""The type in nlmsghdr, and the state, uid and inode in inet_diag_msg."""

_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)
_TABLE_READS = 3
_REMEDY = (
    "with no secret or TLS, a listener admits only its own user and root: "
    "give both ends a secret, or the listener Settings(insecure=True)"
)


class _End(NamedTuple):
    ip: bytes
    port: int


class _Socket(NamedTuple):
    state: int
    uid: int
    inode: int


class LocalUsers:
    """Admits all if the system cannot tell: it then does not find the listener's own socket either."""

    def __init__(self, listener: socket.socket) -> None:
        ours, inode = _end(listener.getsockname()), os.fstat(listener.fileno()).st_ino
        self._find: Callable[[_End, _End], _Socket | None] | None = None
        for find in (_ask_kernel, _search_tables) if sys.platform == "linux" else ():
            try:
                found = find(ours, _End(bytes(len(ours.ip)), 0))
            except OSError as error:
                if error.errno in _SHORTAGES:
                    raise
                continue
            if found and found.inode == inode:
                self._find = find
                break
        self._unmapped_uid = _unmapped_uid()

    def check(self, accepted: socket.socket) -> None:
        if self._find is None:
            return
        try:
            found = self._find(_end(accepted.getpeername()), _end(accepted.getsockname()))
            accepted.getpeername()  # Fails after a reset, when the port may already be someone else's.
        except OSError as error:
            raise _refusal(f"a user who cannot be looked up ({error.strerror})") from None
        # A socket that its process has closed has no inode, and may show the uid 0.
        if found is None or found.state != _ESTABLISHED or not found.inode:
            raise _refusal("a user who has no open socket on this host")
        if found.uid == self._unmapped_uid:
            raise _refusal("a user from outside this user namespace")
        if found.uid not in (0, os.geteuid()):
            raise _refusal(_name(found.uid))


def _refusal(user: str) -> ChannelError:
    return ChannelError(f"the dialler is {user}, and {_REMEDY}", "UNAUTHENTICATED")


def _end(address: tuple[Any, ...]) -> _End:
    host, port = address[:2]
    return _End(socket.inet_pton(socket.AF_INET6 if ":" in host else socket.AF_INET, host), port)


def _ask_kernel(local: _End, remote: _End) -> _Socket | None:
    """One hash look-up, however many sockets there are. IPv4 also finds an IPv6 socket with a mapped address."""
    family = socket.AF_INET if len(local.ip) == 4 else socket.AF_INET6
    ends = struct.pack("!HH16s16s", local.port, remote.port, local.ip, remote.ip)
    header = (_REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST)
    query = (family, socket.IPPROTO_TCP, _ALL_BITS, ends, _LOOPBACK_INDEX, _ALL_BITS, _ALL_BITS)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_REQUEST.pack(*header, *query))
        answer = kernel.recv(8192, socket.MSG_DONTWAIT)  # The kernel has answered within the send.
    kind, *fields = _ANSWER.unpack_from(answer.ljust(_ANSWER.size, b"\0"))
    return _Socket(*fields) if kind == _SOCK_DIAG_BY_FAMILY else None


def _search_tables(local: _End, remote: _End) -> _Socket | None:
    """For a kernel or a sandbox without sock_diag. A table that changes while it is read may skip a row."""
    mapped = bytes(10) + b"\xff\xff" if len(local.ip) == 4 else b""
    wanted = {
        table: " ".join(_as_in_table(prefix + end.ip, end.port) for end in (local, remote))
        for table, prefix in (("tcp", b""), ("tcp6", mapped))
    }
    for table, ends in [*wanted.items()] * _TABLE_READS:
        with contextlib.suppress(FileNotFoundError), open(f"/proc/net/{table}") as rows:
            for fields in (row.split() for row in rows if f" {ends} " in row):
                if inode := int(fields[9]):
                    return _Socket(int(fields[3], 16), int(fields[7]), inode)
    return None


def _as_in_table(ip: bytes, port: int) -> str:
    return "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", ip)) + f":{port:04X}"


def _unmapped_uid() -> int | None:
    """What all users that this user namespace does not map look like, if there are any."""
    with contextlib.suppress(FileNotFoundError, PermissionError):
        if sum(map(int, Path("/proc/self/uid_map").read_text().split()[2::3])) < _ALL_BITS:
            return int(Path("/proc/sys/kernel/overflowuid").read_text())
    return None


def _name(uid: int) -> str:
    """From the file, since `pwd` may wait for a directory server."""
    with contextlib.suppress(OSError), open("/etc/passwd", errors="replace") as users:
        for fields in (line.split(":") for line in users):
            if fields[2:3] == [str(uid)]:
                return f"user {printable(fields[0], 64)} (uid {uid})"
    return f"user {uid}"
