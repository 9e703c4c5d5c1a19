"""The shared secret and the TLS files, as a handshake needs them."""

import codecs
import os
import ssl
import stat
from pathlib import Path
from typing import Any, NoReturn

from .._values.settings import Settings
from .._wire import checksums

_MAX_SECRET_BYTES = 1 << 20
_STREAM = "stream"
_BLANKS = "".join(map(chr, range(0x21)))


class Credentials:
    """Raises OSError or ValueError for a file that is missing, empty or damaged."""

    def __init__(self, settings: Settings, *, listening: bool) -> None:
        if settings.checksums and not checksums.function():
            raise ImportError(f"checksums are on: {checksums.REMEDY}")
        self._settings = settings
        self._listening = listening
        self._versions = self._file_versions()
        self.keys = _keys(settings, listening)
        self.tls = _context(settings, listening)

    def current(self) -> "Credentials":
        """These, or new ones if a file has changed."""
        if self._file_versions() == self._versions:
            return self
        return Credentials(self._settings, listening=self._listening)

    def _file_versions(self) -> list[object]:
        given = self._settings
        paths = (given.secret_file, given.second_secret_file, given.tls_cert, given.tls_key, given.tls_ca)
        return [_version(path) for path in paths if path is not None]


def certificate_names(certificate: dict[str, Any]) -> list[str]:
    alternatives = certificate.get("subjectAltName")
    if alternatives is None:
        return [value for part in certificate.get("subject", ()) for key, value in part if key == "commonName"]
    return [
        value.strip().lower() if kind == "IP Address" else value
        for kind, value in alternatives
        if kind in ("DNS", "IP Address", "URI")
    ]


def _version(path: str | os.PathLike[str]) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    # A pipe cannot be read again.
    is_stream = not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode))
    return _STREAM if is_stream else (status.st_ino, status.st_size, status.st_ctime_ns)


def _keys(settings: Settings, listening: bool) -> list[bytes]:
    if settings.secret is not None:
        first = _key_of_text(settings.secret)
    elif settings.secret_file is not None:
        first = _key_of_file(Path(settings.secret_file))
    else:
        return []
    if not first:
        raise ValueError(f"the secret{f' in {settings.secret_file}' if settings.secret_file else ''} is empty")
    if listening and settings.second_secret_file is not None and os.path.exists(settings.second_secret_file):
        second = _key_of_file(Path(settings.second_secret_file))
        return [first, second] if second else [first]
    return [first]


def _key_of_text(text: str) -> bytes:
    return text.replace("\r\n", "\n").strip(_BLANKS).encode()


def _key_of_file(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(_MAX_SECRET_BYTES + 1)
    if len(content) > _MAX_SECRET_BYTES:
        raise ValueError(f"{path} is over 1 MiB, which is too long for a secret")
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return _key_of_text(content.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except UnicodeDecodeError:
        return content


def _context(settings: Settings, listening: bool) -> ssl.SSLContext | None:
    if settings.tls_cert is None or settings.tls_key is None or settings.tls_ca is None:
        return None

    def refuse_password() -> NoReturn:  # OpenSSL would otherwise ask for one on the terminal.
        raise ValueError(f"{settings.tls_key} is encrypted: decrypt it with `openssl pkey`")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if listening else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = not listening and not settings.tls_peer_names
    context.verify_mode = ssl.CERT_REQUIRED
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # tls_ca may list single certificates.
    if listening:
        setattr(context, "num_tickets", 0)  # noqa: B010 - older type stubs lack it
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, refuse_password)
    except OSError as error:  # OpenSSL does not say which file is at fault.
        if getattr(error, "reason", None) in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise ValueError(f"{settings.tls_cert} and {settings.tls_key} are not a certificate and its key") from None
        if _version(settings.tls_cert) != _STREAM:
            _load_certificates(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), settings.tls_cert)
        if _version(settings.tls_cert) == _STREAM or str(getattr(error, "reason", "")).endswith(("SMALL", "WEAK")):
            raise ValueError(f"cannot use {settings.tls_cert} with {settings.tls_key}: {error}") from None
        _refuse(settings.tls_key, "private key", error)
    _load_certificates(context, settings.tls_ca)
    return context


def _load_certificates(context: ssl.SSLContext, path: str | os.PathLike[str]) -> None:
    try:
        context.load_verify_locations(path)
    except OSError as error:
        _refuse(path, "certificate", error)


def _refuse(path: str | os.PathLike[str], wanted: str, error: OSError) -> NoReturn:
    remedy = f"it holds no valid {wanted} in PEM ({error})"
    if _version(path) != _STREAM:
        with open(path, "rb") as file:  # If it cannot be read, this error names it.
            start = file.read(2)
        if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            remedy = "it is in UTF-16, so save it as UTF-8"
    raise ValueError(f"cannot use {path}: {remedy}") from None
