import codecs
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import cbor2
import numpy
import pytest
from raw_peer import RawPeer
from support import PATIENCE_S, PATIENT, noise, through

import tensorferry
from tensorferry import ChannelError
from tensorferry._wire import tcp_framing

Options = dict[str, Any]


@pytest.fixture(scope="module")
def certificates(tmp_path_factory: pytest.TempPathFactory) -> Path:
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    folder = tmp_path_factory.mktemp("certificates")
    signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:false -addext subjectAltName="
    for name, options in {
        "ca": "",
        "stranger": "-addext subjectAltName=IP:127.0.0.1",
        "store": signed + "DNS:store.example.org,IP:127.0.0.1",
        "worker": signed + "URI:spiffe://example.org/worker,IP:::1",
    }.items():
        request = f"req -x509 -newkey ed25519 -nodes -keyout {name}.key -out {name}.crt -subj /CN={name} {options}"
        subprocess.run(["openssl", *request.split()], cwd=folder, check=True, capture_output=True)
    return folder


def tls(folder: Path, name: str, trusted: str = "ca") -> Options:
    return {"tls_cert": folder / f"{name}.crt", "tls_key": folder / f"{name}.key", "tls_ca": folder / f"{trusted}.crt"}


def meet(listening: Options, dialling: Options) -> tuple[tensorferry.Peer, tensorferry.Peer]:
    with (
        tensorferry.listen(":0", replace(PATIENT, **listening)) as listener,
        tensorferry.connect(listener.address, replace(PATIENT, providers=["tcp"], **dialling)) as dialler,
        listener.accept() as accepted,
    ):
        assert numpy.array_equal(through((dialler, accepted), noise(5 << 20)), noise(5 << 20))
        return dialler.peer, accepted.peer


def refusal(listening: Options, dialling: Options) -> str:
    with tensorferry.listen(":0", replace(PATIENT, **listening)) as listener:
        with pytest.raises(ChannelError) as failure:
            tensorferry.connect(listener.address, replace(PATIENT, **dialling))
        with pytest.raises(TimeoutError):
            listener.accept(timeout=0)
    assert failure.value.kind == "UNAUTHENTICATED"
    return str(failure.value)


@pytest.mark.parametrize(
    "content", ["é\nb\n".encode(), codecs.BOM_UTF8 + " é\r\nb\r\n".encode(), "é\r\nb\r\n".encode("utf-16")]
)
def test_a_secret_file_is_read_as_editors_save_it(tmp_path: Path, content: bytes) -> None:
    (tmp_path / "secret").write_bytes(content)

    assert meet({"secret_file": tmp_path / "secret"}, {"secret": "é\nb"})[0].name == "python"


def test_a_wrong_or_one_sided_secret_is_refused(caplog: pytest.LogCaptureFixture) -> None:
    assert "differ" in refusal({"secret": "hunter1"}, {"secret": "hunter2"})
    assert "dialler has none" in refusal({"secret": "hunter1"}, {})
    assert "listener has none" in refusal({}, {"secret": "hunter1"})
    assert "refused 127.0.0.1" in caplog.text
    assert "hunter" not in caplog.text + repr(tensorferry.Settings(secret="hunter1"))


def test_a_dialler_says_nothing_to_a_listener_without_the_secret() -> None:
    heard = bytearray()

    def pose(server: socket.socket) -> None:
        with server.accept()[0] as connection:
            messages = [{"type": "challenge", "nonce": bytes(32)}, {"type": "proof", "mac": bytes(32)}]
            connection.sendall(b"TFERRY\1\0" + b"".join(tcp_framing.message(cbor2.dumps(each)) for each in messages))
            while data := connection.recv(4096):
                heard.extend(data)

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        pool.submit(pose, server)
        with pytest.raises(ChannelError, match="did not prove"):
            tensorferry.connect(server.getsockname(), replace(PATIENT, secret="s", name="private"))

    assert b"proof" in heard and b"private" not in heard


def test_a_proof_cannot_be_skipped() -> None:
    with tensorferry.listen(":0", replace(PATIENT, secret="s")) as listener, closing(RawPeer(listener.address)) as peer:
        peer.greet()
        peer.say("challenge", nonce=bytes(32))
        peer.say("hello", minVersion=1, maxVersion=1)

        assert "in place of proof" in peer.expect("abort")["reason"]


def test_a_listener_follows_its_secret_files(tmp_path: Path) -> None:
    first, second = tmp_path / "first", tmp_path / "second"
    first.write_text("old")
    with tensorferry.listen(":0", replace(PATIENT, secret_file=first, second_secret_file=second)) as listener:
        second.write_text("new")
        for secret in ("old", "new"):
            tensorferry.connect(listener.address, replace(PATIENT, secret=secret)).close()
        second.replace(first)

        with pytest.raises(ChannelError, match="differ"):
            tensorferry.connect(listener.address, replace(PATIENT, secret="old"))


def test_a_bad_file_fails_at_once(tmp_path: Path, certificates: Path) -> None:
    (tmp_path / "blank").write_text("\n")
    with pytest.raises(ValueError, match="blank is empty"):
        meet({"secret_file": tmp_path / "blank"}, {})
    with pytest.raises(FileNotFoundError, match="missing"):
        meet({}, tls(certificates, "missing"))
    with pytest.raises(ValueError, match="not a certificate and its key"):
        meet(tls(certificates, "store") | {"tls_key": certificates / "worker.key"}, {})


@pytest.mark.parametrize("setting", ["tls_cert", "tls_key", "tls_ca"])
@pytest.mark.parametrize("damage", ["missing", "folder", "empty", "cut short", "UTF-16", "wrong kind"])
def test_a_bad_pem_file_is_named_alone(tmp_path: Path, certificates: Path, setting: str, damage: str) -> None:
    good, bad = tls(certificates, "store"), tmp_path / "bad.pem"
    text = good[setting].read_text()
    other = good["tls_cert" if setting == "tls_key" else "tls_key"].read_bytes()
    contents = {"empty": b"", "cut short": text[:70].encode(), "UTF-16": text.encode("utf-16"), "wrong kind": other}
    if damage in contents:
        bad.write_bytes(contents[damage])
    elif damage == "folder":
        bad.mkdir()

    with pytest.raises((OSError, ValueError), match="bad.pem.*UTF-16" if damage == "UTF-16" else "bad.pem") as failure:
        tensorferry.listen(":0", replace(PATIENT, **good | {setting: bad}))

    assert str(certificates) not in str(failure.value)


def test_pem_files_from_windows_are_read(tmp_path: Path, certificates: Path) -> None:
    for path in tls(certificates, "store").values():
        (tmp_path / path.name).write_text(path.read_text(), "utf-8-sig", newline="\r\n")

    assert meet(tls(tmp_path, "store"), tls(certificates, "worker"))[0].identity == "store.example.org"


def test_only_loopback_is_open_to_all(monkeypatch: pytest.MonkeyPatch, certificates: Path) -> None:
    create_server = socket.create_server
    monkeypatch.setattr(socket, "create_server", lambda address, **options: create_server(("127.0.0.1", 0)))

    for address in ("0.0.0.0:0", "[::]:0"):
        with pytest.raises(ValueError, match="insecure=True"):
            tensorferry.listen(address)
    allowed: list[Options] = [{"insecure": True}, {"secret": "s"}, tls(certificates, "store")]
    for options in allowed:
        tensorferry.listen("0.0.0.0:0", tensorferry.Settings(**options)).close()


def test_tls_tells_each_end_who_the_other_is(certificates: Path) -> None:
    peers = meet(tls(certificates, "store") | {"secret": "s"}, tls(certificates, "worker") | {"secret": "s"})

    assert [each.identity for each in peers] == ["store.example.org", "spiffe://example.org/worker"]


def test_peer_names_replace_the_host_and_single_certificates_can_be_trusted(certificates: Path) -> None:
    dialling = tls(certificates, "store", trusted="worker") | {"tls_peer_names": ["0:0:0:0:0:0:0:1"]}

    assert meet(tls(certificates, "worker"), dialling)[0].identity == "spiffe://example.org/worker"


@pytest.mark.parametrize("limit", [{}, {"tls_peer_names": ["store.example.org"]}, {"secret": "a long secret of ours"}])
def test_a_relay_under_tls_needs_peer_names_or_a_secret(
    certificates: Path, limit: Options, caplog: pytest.LogCaptureFixture
) -> None:
    settings = replace(PATIENT, **tls(certificates, "store"), **limit)
    with (
        tensorferry.Publisher.listen(":0", settings) as publisher,
        tensorferry.Subscriber.follow(publisher.address, "m", settings) as subscriber,
    ):
        publisher.publish("m", {"x": noise(8)}, 1)
        assert subscriber.next(timeout=PATIENCE_S).number == 1
        assert (subscriber._server is not None) == bool(limit)
    assert caplog.text.count("any trusted certificate") == (0 if limit else 1)


def test_tls_refuses(certificates: Path) -> None:
    store, worker, stranger = (tls(certificates, name) for name in ("store", "worker", "stranger"))
    others = {"tls_peer_names": ["other"]}

    assert "requires TLS" in refusal(store, {})
    assert "does not speak TLS" in refusal({}, worker)
    assert "certificate is refused" in refusal(stranger, worker)
    assert "UNKNOWN_CA" in refusal(store, stranger)
    assert "mismatch" in refusal(worker, store)
    assert "no name that is allowed" in refusal(store | others, worker)
    assert "no name that is allowed" in refusal(store, worker | others)
