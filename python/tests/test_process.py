"""Forks, interrupts and exits, each in a process of its own."""

import signal
import subprocess
import textwrap
from collections.abc import Callable, Iterator

import pytest
from support import PATIENCE_S, PATIENT, Start, read_line

import tensorferry
from tensorferry import Channel, ChannelError

Dial = Callable[[str], tuple["subprocess.Popen[str]", Channel]]

PRELUDE = f"""
import os, signal, sys, threading, tensorferry
signal.signal(signal.SIGINT, signal.default_int_handler)
settings = tensorferry.Settings(handshake_timeout={PATIENCE_S}, peer_timeout={PATIENCE_S})
channel = tensorferry.connect(sys.argv[1], settings)
channel.receive()
"""


@pytest.fixture
def dial(start: Start) -> Iterator[Dial]:
    """Runs a program that has `channel`, and gives the other end."""
    with tensorferry.listen(":0", PATIENT) as listener:

        def dial_(program: str) -> tuple["subprocess.Popen[str]", Channel]:
            process = start(
                "-W", "ignore::DeprecationWarning", "-c", PRELUDE + textwrap.dedent(program), listener.address
            )
            channel = listener.accept(timeout=PATIENCE_S)
            channel.send({})
            return process, channel

        yield dial_


def test_a_forked_child_does_not_hold_the_channel_or_the_port(dial: Dial) -> None:
    process, channel = dial("""
        listener = tensorferry.listen(":0")
        if os.fork() == 0:
            print(listener.address)
        sys.stdin.read()
    """)
    address = read_line(process)
    process.kill()
    process.wait()

    with pytest.raises(ChannelError) as failure:
        channel.receive()

    assert "silent" not in str(failure.value)
    tensorferry.listen(address).close()


def test_a_forked_child_leaves_its_parents_channel_alone_and_opens_its_own(dial: Dial) -> None:
    process, channel = dial("""
        if os.fork() == 0:
            try:
                channel.send({"child": b""})
            except tensorferry.ChannelError as error:
                print(error)
            channel.close()
            with tensorferry.listen(":0") as listener, tensorferry.connect(listener.address) as own:
                listener.accept().send({"own": b""})
                print(*own.receive())
            sys.exit()
        os.wait()
        channel.send({"parent": b""})
    """)

    assert [list(each) for each in channel] == [["parent"]]
    assert process.communicate() == ("this belongs to the parent process: a forked child opens its own\nown\n", "")


def test_an_exit_delivers_what_was_sent_and_says_goodbye(dial: Dial) -> None:
    process, channel = dial("""
        threading.Thread(target=lambda: list(channel), daemon=True).start()
        channel.send({"x": bytes(20 << 20)}, confirm=False)
    """)

    assert [each["x"].size for each in channel] == [20 << 20]
    assert (process.communicate(), process.returncode) == (("", ""), 0)


def test_an_uncaught_exception_is_a_failure_for_the_peer(dial: Dial) -> None:
    _, channel = dial("raise KeyError")

    with pytest.raises(ChannelError, match="Python program failed"):
        channel.receive()


HANDLERS = """
import types
def before_its_first_call(channel):
    raise KeyError
def after_a_send(holder):
    holder.channel.send({"x": bytes(1 << 20)}, confirm=False)
    raise KeyError
def run(handler, argument):
    thread = threading.Thread(target=handler, args=(argument,))
    thread.start()
    thread.join()
"""


@pytest.mark.parametrize("ending", ["", "del channel; sys.stdin.read()"])
@pytest.mark.parametrize(
    ("crash", "messages"),
    [("run(before_its_first_call, channel)", 0), ("run(after_a_send, types.SimpleNamespace(channel=channel))", 1)],
)
def test_a_thread_that_crashes_is_a_failure_for_the_peer(dial: Dial, crash: str, messages: int, ending: str) -> None:
    _, channel = dial(f"{HANDLERS}{crash}\n{ending}")

    assert [channel.receive()["x"].size for _ in range(messages)] == [1 << 20] * messages
    with pytest.raises(ChannelError, match="failed with KeyError"):
        channel.receive()


def test_a_channel_that_goes_on_after_a_threads_crash_closes_in_good_order(dial: Dial) -> None:
    process, channel = dial(f"{HANDLERS}run(before_its_first_call, channel)\nchannel.send({{}})")

    assert len(list(channel)) == 1
    assert process.communicate()[1].endswith("KeyError\n")


def test_ctrl_c_ends_a_wait_and_leaves_the_channel_working(dial: Dial) -> None:
    process, channel = dial("""
        try:
            channel.ask({}, timeout=None)
        except KeyboardInterrupt:
            channel.send({"interrupted": b""})
        with channel:
            channel.receive()
    """)

    assert channel.receive().is_request
    process.send_signal(signal.SIGINT)
    assert list(channel.receive()) == ["interrupted"]
    process.send_signal(signal.SIGINT)
    with pytest.raises(ChannelError, match="Python program failed"):
        channel.receive()
    assert process.communicate()[1].endswith("KeyboardInterrupt\n")


def test_a_signal_that_does_not_wake_the_main_thread_still_ends_its_wait(dial: Dial) -> None:
    _, channel = dial("""
        def interrupt():
            channel.receive()
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
        channel.ask({}, timeout=None)
    """)

    assert channel.receive().is_request
    channel.send({})
    with pytest.raises(ChannelError, match="Python program failed"):
        channel.receive(timeout=PATIENCE_S)


def test_importing_starts_no_thread_and_needs_no_pytorch(start: Start) -> None:
    process = start("-c", "import sys, threading, tensorferry; print(threading.active_count(), 'torch' in sys.modules)")

    assert read_line(process) == "1 False"
