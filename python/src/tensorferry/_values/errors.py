"""The ways in which a call fails, and the checks of text."""

from typing import Literal, get_args

Kind = Literal[
    "UNREACHABLE",
    "REJECTED",
    "UNAUTHENTICATED",
    "INCOMPATIBLE",
    "TIMED_OUT",
    "PEER_LOST",
    "PROTOCOL_ERROR",
    "CORRUPTED",
    "LOCAL_FAILURE",
    "CLOSED",
]
Outcome = Literal["DECLINED", "NOT_SENT", "UNKNOWN"]
Code = Literal["overloaded", "deadline", "invalid", "unavailable", "internal"]
CODES: tuple[Code, ...] = get_args(Code)


class Error(Exception):
    """The base of this package's exceptions."""


class ChannelError(Error, ConnectionError):
    """A channel could not be opened, or has ended. `kind` says why."""

    def __init__(self, message: str, kind: Kind = "LOCAL_FAILURE") -> None:
        super().__init__(message)
        self.kind = kind


class SendError(Error):
    """A message did not arrive or, if `outcome` is "UNKNOWN", may not have."""

    def __init__(self, message: str, outcome: Outcome = "UNKNOWN") -> None:
        super().__init__(message)
        self.outcome = outcome


class SendTimeout(SendError, TimeoutError):
    """Lets a caller catch a send's timeout as either."""


class RequestError(Error):
    """The peer answered a request with a failure. With the `code` "overloaded" or "unavailable", it did not run."""

    trace: str | None = None
    """Where it failed, if the peer said so."""

    def __init__(self, message: str, code: Code = "internal") -> None:
        super().__init__(message)
        self.code = code


def violation(what: str) -> ChannelError:
    return ChannelError(f"the peer broke the protocol: {what}", "PROTOCOL_ERROR")


def corruption(what: str) -> ChannelError:
    return ChannelError(f"{what} failed its checksum: check the network and both hosts' memory", "CORRUPTED")


def printable(text: str, limit: int = 400) -> str:
    """A peer's text, made safe for a terminal or a log."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:limit])
    return shown + "..." if len(text) > limit else shown


def encode_text(text: object, what: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be str, but {text!r} is {type(text).__name__}")
    return text.encode()
