"""Memory that one Python end hands to another: what is copied, when it is reused, and when it is freed."""

import os
import signal
import subprocess
import sys
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy
import pytest
from remote import Spawn, place_of, shared_files
from support import PATIENT, SOON_S, Open, Pair, await_stopped, await_true, noise, through

import tensorferry
from tensorferry import ChannelError, SendError
from tensorferry._session import giver, outbound, taker

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="shm needs Linux")

KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture
def provider() -> str:
    return "shm"


def filled(size: int, value: int) -> Any:
    array = tensorferry.empty(size, numpy.uint8)
    array[:] = value
    return array


def give(pair: Pair, tensors: Any) -> tensorferry.Message:
    pair[0].send(tensors, give=True)
    return pair[1].receive()


def settle(pair: Pair) -> None:
    """The sender has then heard of all that the receiver has dropped."""
    pair[1].send({})
    pair[0].receive()


def test_a_given_array_is_not_copied_and_is_no_longer_the_senders(pair: Pair) -> None:
    x = filled(MIB, 7)

    arrived = give(pair, {"x": x, "small": numpy.arange(3), "none": numpy.empty((0, 2))})

    assert place_of(arrived["x"]) == place_of(x) is not None
    assert (arrived["x"] == 7).all() and arrived["x"].flags.writeable
    assert arrived["small"].tolist() == [0, 1, 2] and arrived["none"].shape == (0, 2)
    uses: list[Callable[[], object]] = [lambda: pair[0].send({"x": x}), lambda: tensorferry.seal({"x": x})]
    for use in uses:
        with pytest.raises(ValueError, match="given away"):
            use()
    with pytest.raises(ValueError, match="read-only"):
        x[0] = 1
    assert through(pair, 5 * numpy.ones(1)) == 5


@pytest.mark.parametrize("size", [32 * KIB, 3 * MIB + 1, 20 * MIB])
def test_what_is_not_given_whole_is_copied_once_and_stays_the_senders(pair: Pair, size: int) -> None:
    shareable = tensorferry.empty(size + 64, numpy.uint8)
    shareable[:] = noise(size + 64)

    for x, is_given in ((noise(size), True), (shareable, False), (shareable[64:], True), (shareable[:size], True)):
        expected = x.copy()
        pair[0].send({"x": x}, give=is_given, confirm=False)
        x += 1
        arrived = pair[1].receive()["x"]

        assert numpy.array_equal(arrived, expected)
        assert place_of(arrived) not in (None, place_of(x))


def test_tensors_of_every_origin_share_a_message(pair: Pair) -> None:
    sealed = tensorferry.seal({"a": noise(100_001, 1), "b": noise(5000, 2)})
    given, tied = filled(70_001, 3), filled(MIB, 4)
    tensors = {"odd": noise(3), "a": sealed["a"], "wide": numpy.arange(3, dtype="c16"), "given": given}
    tensors |= {"b": sealed["b"], "unaligned": sealed["a"][1:], "plain": noise(50_000), "t": tied, "u": tied}
    expected = {name: each.copy() for name, each in tensors.items()}

    arrived = give(pair, tensors)

    assert list(arrived) == list(expected) and arrived["t"] is arrived["u"]
    assert all(numpy.array_equal(arrived[name], each) for name, each in expected.items())
    assert all(place_of(arrived[name]) == place_of(tensors[name]) is not None for name in ("a", "given", "t"))


def test_an_array_is_given_back_and_forth_with_no_copy(pair: Pair) -> None:
    x = filled(MIB, 0)
    place = place_of(x)

    for turn in range(300):
        x = give(pair if turn % 2 else (pair[1], pair[0]), {"x": x})["x"]
        x[turn] = 1
        assert turn > 20 or place_of(x) == place

    assert x.sum() == 300


def test_a_block_is_reused_only_after_its_last_view_is_gone(pair: Pair) -> None:
    size = 5 * 64 * KIB
    view = through(pair, numpy.full(size, 1, "u1"))[:10]
    place = place_of(view)
    others = set()
    for _ in range(20):
        others.add(place_of(through(pair, numpy.full(size, 2, "u1"))))
        settle(pair)
    assert view.tolist() == [1] * 10 and place not in others and len(others) <= 2

    del view
    settle(pair)

    assert place in [place_of(each) for each in [through(pair, noise(size)) for _ in range(3)]]


def test_a_receive_into_arrays_returns_the_block(pair: Pair) -> None:
    into, before = {"x": numpy.empty(MIB, "u1")}, shared_files()
    for seed in range(10):
        pair[0].send({"x": noise(MIB, seed)})
        assert pair[1].receive(into=into)["x"].tobytes() == into["x"].tobytes() == noise(MIB, seed).tobytes()
        settle(pair)

    assert len(shared_files() - before) <= 2


def test_a_sealed_snapshot_keeps_its_structure_its_ties_and_its_values(open_pair: Open) -> None:
    shareable, plain = filled(3 * MIB, 1), noise(MIB)
    state = {"model": OrderedDict(a=shareable, b=plain, tied=plain), 3: [numpy.ones(()), None, (1.5, numpy.ones(0))]}
    place = place_of(shareable)

    sealed = tensorferry.seal(state)
    shareable[:] = plain[:] = 9

    for pair in (open_pair(), open_pair()):
        for _ in range(2):
            arrived = give(pair, sealed).to_numpy()
            model = arrived["model"]
            assert type(model) is OrderedDict and model["b"] is model["tied"]
            assert (model["a"] == 1).all() and numpy.array_equal(model["b"], noise(MIB))
            assert place_of(model["a"]) == place
            assert place_of(model["b"]) == place_of(sealed.to_numpy()["model"]["b"]) is not None
            assert repr(arrived[3]) == repr(state[3])
            with pytest.raises(ValueError):
                model["a"].flags.writeable = True
    assert through(pair, shareable).tolist()[:2] == [9, 9] and not tensorferry.seal({})


def test_sealing_one_array_does_not_disturb_another_that_is_on_its_way(open_pair: Open) -> None:
    onward = open_pair(budget=0)
    arrived = give(open_pair(), {"a": noise(MIB, 1), "b": noise(MIB, 2)})
    onward[0].send({"a": arrived["a"]}, give=True, confirm=False)

    sealed = tensorferry.seal({"b": arrived["b"]})
    arrived["b"][:] = 0

    assert place_of(onward[1].receive()["a"]) == place_of(arrived["a"])
    assert numpy.array_equal(sealed["b"], noise(MIB, 2))


def test_pytorch_computes_into_shareable_memory_and_writes_only_its_own_copy_of_what_is_sealed(pair: Pair) -> None:
    torch = pytest.importorskip("torch")
    for dtype in (torch.float32, torch.bfloat16, torch.bool, torch.complex64):
        y = tensorferry.empty((256, 256), dtype)
        torch.mul(torch.ones(256, 256, dtype=dtype), torch.ones(1, dtype=dtype), out=y)
        arrived = give(pair, {"y": y}).to_torch()["y"]
        assert place_of(arrived) == place_of(y) is not None
        assert torch.equal(arrived, torch.ones(256, 256, dtype=dtype))

    sealed = tensorferry.seal({"first": torch.ones(5000), "w": torch.ones(MIB), "small": torch.ones(2)})
    message = give(pair, sealed)
    written = message.to_torch()
    for tensor in written.values():
        tensor[1] = 5

    assert place_of(written["w"]) == place_of(sealed["w"]) is not None
    assert all((each[name] == 1).all() for each in (sealed, message) for name in ("first", "w"))
    assert through(pair, written["w"])[:3].tolist() == [1, 5, 1]


@pytest.mark.parametrize(
    ("shape", "dtype", "error"),
    [(-1, "f4", ValueError), (1.5, "f4", TypeError), (MIB, object, TypeError), ((MIB, MIB, MIB), "f4", MemoryError)],
)
def test_empty_refuses_what_it_cannot_make(shape: Any, dtype: Any, error: type[Exception]) -> None:
    with pytest.raises(error):
        tensorferry.empty(shape, dtype)


def test_keeping_one_tensor_frees_the_rest_of_its_message(pair: Pair, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(taker, "MAX_IDLE_BYTES", 0)
    kept = []
    for number in range(5):
        pair[0].send({"before": noise(4 * MIB + 1), "kept": noise(20_000, number), "after": noise(4 * MIB)})
        kept.append(pair[1].receive()["kept"])
        settle(pair)
    tiny = give(pair, {"large": noise(MIB), "tiny": noise(16 * KIB - 1)})["tiny"]

    assert place_of(tiny) is None
    assert all(numpy.array_equal(each, noise(20_000, number)) for number, each in enumerate(kept))
    assert all(resident_bytes(each) < 3 * MIB for each in kept)


def resident_bytes(array: Any) -> int:
    """Of the file in which it lies."""
    inode = (place_of(array) or [0])[0]
    with os.scandir("/proc/self/fd") as entries:
        return next(512 * each.stat().st_blocks for each in entries if each.stat().st_ino == inode)


def test_a_chain_of_three_shares_one_block_until_the_last_has_dropped_it(spawn: Spawn) -> None:
    middle, last = spawn(), spawn()
    address = last.run("listener = tensorferry.listen(':0', PATIENT); listener.address")
    middle.run(f"onward = tensorferry.connect({address!r}, PATIENT)")
    last.run("channel = listener.accept(); kept = []")
    channel, size, places = middle.dial(), 7 * 64 * KIB, []

    for value in range(6):
        x = filled(size, value)
        channel.send(tensorferry.seal({"x": x}) if value % 2 else {"x": x}, give=True)
        places.append(place_of(x))
        del x
        middle.run("onward.send(channel.receive(), give=True); channel.send({})")
        channel.receive()
        assert last.run("kept.append(channel.receive()['x']); place_of(kept[-1])") == places[-1]
    assert len(set(places)) == 6

    last.run("kept[0] = None; channel.send({})")
    middle.run("onward.receive(); channel.send({})")
    channel.receive()
    await_true(lambda: place_of(filled(size, 99)) == places[0])

    middle.process.kill()
    with pytest.raises(ChannelError):
        channel.receive()
    later = [filled(size, 99) for _ in range(8)]
    assert last.run("[set(each.tolist()) for each in kept[1:]]") == [{1}, {2}, {3}, {4}, {5}]
    assert not {*map(place_of, later)} & {*places[1:]}


def test_an_array_outlives_its_sender_its_channel_and_the_exit(spawn: Spawn) -> None:
    sender, receiver = spawn(), spawn()
    address = receiver.run("listener = tensorferry.listen(':0', PATIENT); listener.address")
    sender.run(f"channel = tensorferry.connect({address!r}, PATIENT)")
    receiver.run("channel = listener.accept()")
    sender.run("""
        channel.send({"x": numpy.ones(1 << 20, "u1")})
        channel.send(tensorferry.seal({"x": numpy.full(1 << 20, 2, "u1")}))
    """)
    sender.process.kill()
    sender.process.wait()

    assert receiver.run("""
        class Last:
            def __del__(self, write=os.write):
                self.arrays[0] += 2
                write(1, b"%r" % [each.tobytes().count(each[0]) * int(each[0]) >> 20 for each in self.arrays])
        await_true(lambda: channel.closed)
        last = Last()
        last.cycle, last.arrays = last, [channel.receive()["x"], channel.receive()["x"]]
        channel.close()
        del channel
        gc.collect()
        all(map(place_of, last.arrays))
    """)
    assert (receiver.process.communicate(), receiver.process.returncode) == (("[3, 2]", ""), 0)


def test_with_few_descriptors_a_receiver_still_keeps_everything(spawn: Spawn) -> None:
    remote = spawn()
    remote.run("import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))")
    channel = remote.dial()
    for number in range(200):
        tensors = {"x": noise(40_000, number)}
        channel.send(tensorferry.seal(tensors) if number % 3 == 0 else tensors, confirm=False)

    remote.run("""
        kept = [channel.receive() for _ in range(200)]
        kept += [tensorferry.seal({"x": noise(40_000, number)}) for number in range(200, 220)]
        for message in kept:
            channel.send(message, give=True)
    """)

    assert remote.run("len(open_files())") < 32
    arrived = [channel.receive()["x"] for _ in range(220)]
    assert all(numpy.array_equal(each, noise(40_000, number)) for number, each in enumerate(arrived))
    assert channel.provider_reason == remote.run("channel.provider_reason") == "the peer is on this host"


def test_with_no_descriptor_left_messages_go_through_the_socket_for_a_while(spawn: Spawn) -> None:
    remote = spawn()
    channel = remote.dial()
    remote.run("""
        import contextlib, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        hoard = []
        with contextlib.suppress(OSError):
            while True:
                hoard.append(os.dup(0))
    """)
    echo = "channel.send(channel.receive())"

    for code, is_shared in ((echo, False), (f"[*map(os.close, hoard)]; {echo}", True)):
        remote.begin(code)
        channel.send({"x": noise(MIB)}, confirm=False)
        arrived = channel.receive()["x"]
        remote.result()
        assert numpy.array_equal(arrived, noise(MIB)) and bool(place_of(arrived)) == is_shared


def test_mappings_and_descriptors_go_back_to_where_they_began(spawn: Spawn) -> None:
    remote = spawn()

    assert remote.run("""
        from tensorferry._memory import blocks
        blocks.IDLE_S = 0
        gc.disable()
        def work():
            with tensorferry.listen(":0", PATIENT) as listener, tensorferry.connect(listener.address, PATIENT) as one:
                with listener.accept() as other:
                    sealed = tensorferry.seal({"x": noise(1 << 20), "y": tensorferry.empty(1 << 20)})
                    for size in range(1, 20):
                        for tensors in ({"x": noise(size << 16)}, {"x": tensorferry.empty(size << 13)}, sealed):
                            one.send(tensors, give=True)
                            other.send(other.receive(), give=True)
                            kept = one.receive()
                    one.send({"never received": noise(1 << 20)})
                    assert shared_files()
                    return kept
        def files():
            return [each for each in open_files() if "eventfd" not in each]
        tensorferry.empty(1 << 20)
        before = [each for each in files() if "memfd" not in each]
        kept = work()
        await_true(lambda: len(shared_files()) == 2)
        del kept
        await_true(lambda: not shared_files() and files() == before)
        True
    """)
    remote.exit()


def test_a_stopped_receiver_bounds_what_waits_for_it(spawn: Spawn, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(outbound, "_MAX_UNSETTLED_PLACED_BYTES", 2 * MIB)
    remote = spawn()
    channel, before = remote.dial(), shared_files()
    remote.process.send_signal(signal.SIGSTOP)
    await_stopped(remote.process.pid)

    for _ in range(12):
        with pytest.raises(TimeoutError):
            channel.ask({"x": noise(MIB + 1)}, timeout=SOON_S / 5)

    assert len(shared_files() - before) <= 3
    remote.process.send_signal(signal.SIGCONT)
    channel.send({"last": noise(MIB)})
    assert remote.run("'last' in next(each for each in channel if not each.is_request)")


def test_a_killed_receiver_fails_the_sends_and_frees_their_blocks(spawn: Spawn) -> None:
    remote = spawn()
    channel = remote.dial(budget=1)
    blocks = [filled(MIB, value) for value in range(3)]
    inodes = {(place_of(each) or [0])[0] for each in blocks}
    while blocks:
        channel.send({"x": blocks.pop()}, give=True, confirm=False)
    remote.run("kept = channel.receive()")

    remote.process.kill()

    with pytest.raises(SendError):
        channel.close()
    await_true(lambda: not inodes & shared_files())


def test_a_message_too_large_to_copy_goes_through_the_socket(pair: Pair, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(giver, "MAX_COPIED_BYTES", MIB)
    x = filled(MIB, 3)

    arrived = give(pair, {"x": x, "plain": noise(5 * MIB)})

    assert place_of(arrived["x"]) is None
    assert (arrived["x"] == 3).all() and numpy.array_equal(arrived["plain"], noise(5 * MIB))


def needs(*command: str) -> None:
    if subprocess.run(["env", *command, "true"], capture_output=True).returncode:
        pytest.skip(f"needs the right to run {' '.join(command)}")


EXCHANGE = """
    channel.send({"x": noise(1 << 20, 1)}, confirm=False)
    channel.send(tensorferry.seal({"x": noise(1 << 20, 2)}))
    arrived = [channel.receive()["x"] for _ in range(2)]
    assert all(numpy.array_equal(each, noise(1 << 20, 1 + index)) for index, each in enumerate(arrived))
    assert not any(map(place_of, arrived))
    channel.send({})
    channel.receive()
    channel.provider, channel.provider_reason
"""


@pytest.mark.parametrize(
    ("under", "first", "settings", "expected", "reason"),
    [
        ((), "os.setuid(65534)", {"insecure": True}, "shm", "another user"),
        (("unshare", "--pid", "--kill-child", "--mount-proc"), "pass", {}, "shm", "another PID namespace"),
        ((), "pass", {"providers": ["tcp"]}, "tcp", "shm is not used"),
    ],
)
def test_bytes_go_through_a_socket_with_a_reason(
    spawn: Spawn, under: tuple[str, ...], first: str, settings: dict[str, Any], expected: str, reason: str
) -> None:
    needs(*under)
    if "setuid" in first and os.geteuid():
        pytest.skip("needs root")
    listener, dialler = spawn(), spawn(*under)
    address = listener.run(f"listener = tensorferry.listen(':0', replace(PATIENT, **{settings})); listener.address")
    dialler.run(f"noise(1); {first}; channel = tensorferry.connect({address!r}, PATIENT)")
    listener.run("channel = listener.accept()")

    for end in (listener, dialler):
        end.begin(EXCHANGE)

    for provider, why in (listener.result(), dialler.result()):
        assert provider == expected and reason in why


def test_another_network_namespace_gets_tcp_with_a_reason(spawn: Spawn) -> None:
    needs("unshare", "--net", "sh", "-c", "ip link add type veth")
    listener, dialler = spawn("unshare", "--net"), spawn("unshare", "--net")
    dialler.run("pass")
    link = f"ip link add tf type veth peer name tf netns {dialler.process.pid}"
    assert listener.run(f"os.system('{link} && ip address add 10.0.0.1/30 dev tf && ip link set tf up')") == 0
    assert dialler.run("os.system('ip address add 10.0.0.2/30 dev tf && ip link set tf up')") == 0
    settings = "replace(PATIENT, insecure=True)"
    address = listener.run(f"listener = tensorferry.listen('10.0.0.1:0', {settings}); listener.address")
    dialler.run(f"channel = tensorferry.connect({address!r}, PATIENT)")
    listener.run("channel = listener.accept()")

    for end in (listener, dialler):
        end.begin(EXCHANGE)

    for provider, why in (listener.result(), dialler.result()):
        assert provider == "tcp" and "different network namespaces" in why


def test_the_dialler_chooses_among_the_providers_that_both_allow() -> None:
    with tensorferry.listen(":0", PATIENT) as listener:
        for providers, reason in ((["shm", "tcp"], "on this host"), (["tcp", "shm"], "the dialler prefers tcp")):
            with tensorferry.connect(listener.address, replace(PATIENT, providers=providers)) as dialler:
                for end in (dialler, listener.accept()):
                    assert end.provider == providers[0] and reason in end.provider_reason
    with (
        tensorferry.listen(":0", replace(PATIENT, providers=["shm"])) as listener,
        pytest.raises(ChannelError, match="allow one") as failure,
    ):
        tensorferry.connect(listener.address, replace(PATIENT, providers=["tcp"]))
    assert failure.value.kind == "INCOMPATIBLE"
