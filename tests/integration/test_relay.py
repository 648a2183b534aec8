"""The host's end of the agent's protocol, with no VM: against the agent, and against a liar."""

import contextlib
import fcntl
import os
import random
import signal
import struct
import subprocess
import termios
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

from harness.agent import MAGIC, PAYLOAD_MAX, Frame, frame, words
from harness.liar import HELLO, STARTED
from harness.monitor import DEADLINE_S, wait_until
from harness.peers import RELAY
from harness.terminal import Terminal

DATA = random.Random(2).randbytes(5 << 20)
OLD_HELLO = frame(Frame.HELLO, MAGIC + words(1))


def relay(listener, script, *options):
    return [RELAY, "--socket", listener.path, *options, "--", "sh", "-c", script]


def run(command, **options):
    return subprocess.run(command, **dict(stdout=PIPE, stderr=PIPE, timeout=DEADLINE_S) | options)


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(command, **dict(stdout=PIPE, stderr=PIPE) | options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_pipes_pass_both_ways_unchanged(local_agent):
    done = run(relay(local_agent, "tee copy; cat copy >&2; exit 9", "--input"), input=DATA)
    assert (done.returncode, done.stdout, done.stderr) == (9, DATA, DATA)


def test_files_pass_both_ways_unchanged(local_agent, tmp_path):
    (tmp_path / "in").write_bytes(DATA)
    with open(tmp_path / "in") as source, open(tmp_path / "out", "w") as sink:
        run(relay(local_agent, "cat", "--input"), stdin=source, stdout=sink, check=True)
    assert (tmp_path / "out").read_bytes() == DATA


def test_input_that_is_not_passed_is_left_unread(local_agent, tmp_path):
    (tmp_path / "in").write_bytes(b"mine")
    with open(tmp_path / "in", "rb") as source:
        assert run(relay(local_agent, "cat"), stdin=source, check=True).stdout == b""
        assert source.read() == b"mine"


def test_output_may_be_non_blocking(local_agent):
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with running(relay(local_agent, "head -c 5M /dev/zero"), stdout=writer) as process:
        os.close(writer)
        os.set_blocking(reader, True)
        with open(reader, "rb") as output:
            assert output.read() == bytes(5 << 20)
        assert process.wait(DEADLINE_S) == 0


def test_reader_that_leaves_gives_the_command_sigpipe(local_agent):
    with running(relay(local_agent, "exec yes")) as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert process.wait(DEADLINE_S) == 128 + signal.SIGPIPE
        assert process.stderr.read() == b""


def test_output_that_cannot_be_written_is_a_failure(local_agent):
    with open("/dev/full", "w") as full:
        done = run(relay(local_agent, "echo lost"), stdout=full)
    assert done.returncode == 125 and b"No space left" in done.stderr


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2"])
def test_signal_is_passed_to_the_command(local_agent, name):
    script = f"trap 'exit 42' {name}; echo ready; read line"
    with running(["env", "--default-signal", *relay(local_agent, script, "--input")],
                 stdin=PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.Signals["SIG" + name])
        assert process.wait(DEADLINE_S) == 42


def test_nohup_keeps_a_hang_up_from_the_command(local_agent):
    with running(["nohup", *relay(local_agent, "echo ready; cat", "--input")],
                 stdin=PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGHUP)
        assert process.communicate(b"alive", DEADLINE_S)[0] == b"alive"


def is_gone(pid):
    return not Path(f"/proc/{int(pid)}").exists()


def test_command_that_ignores_a_signal_is_killed_after_the_grace(local_agent):
    script = "trap '' INT; echo $$; exec sleep 1000"
    with running(relay(local_agent, script, "--grace=50")) as process:
        pid = process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(DEADLINE_S) == 130
    wait_until(lambda: is_gone(pid), "the command to be killed")


def test_time_limit_kills_the_command_and_keeps_its_output(local_agent):
    done = run(relay(local_agent, "trap '' TERM; echo $$; exec sleep 1000", "--timeout=1500"))
    assert (done.returncode, done.stderr) == (124, b"")
    wait_until(lambda: is_gone(done.stdout), "the command to be killed")


def test_time_limit_holds_against_a_stalled_reader(local_agent):
    with running(relay(local_agent, "exec yes", "--timeout=300")) as process:
        assert process.wait(DEADLINE_S) == 124


def test_time_limit_may_be_as_long_as_any(local_agent):
    assert run(relay(local_agent, "sleep 0.1; exit 3", f"--timeout={2**64 - 1}")).returncode == 3


def test_missing_directory_is_made_on_request(local_agent, tmp_path):
    directory = tmp_path / "a/b"
    assert run(relay(local_agent, "pwd", "--directory", directory)).returncode == 125
    done = run(relay(local_agent, "pwd", "--directory", directory, "--make-directory"))
    assert done.stdout == bytes(directory) + b"\n"


@pytest.mark.parametrize("inherited", [[], ["env", "--block-signal=ALRM"]], ids=["plain", "masked"])
def test_stalled_reader_does_not_hold_up_a_signal(local_agent, tmp_path, inherited):
    def pipe_is_full():
        (queued,) = struct.unpack("i", fcntl.ioctl(process.stdout, termios.FIONREAD, bytes(4)))
        return queued == fcntl.fcntl(process.stdout, fcntl.F_GETPIPE_SZ)

    script = f"trap 'touch {tmp_path}/seen' TERM; cat /dev/zero"
    with running([*inherited, *relay(local_agent, script)]) as process:
        wait_until(pipe_is_full, "the pipe to fill")
        process.terminate()
        wait_until((tmp_path / "seen").exists, "the signal to arrive")


def test_terminal_passes_size_and_keys_and_is_restored(local_agent):
    script = ("trap 'stty size' WINCH; trap 'exit 5' INT; stty size; "
              "while :; do sleep 0.01; done")
    with Terminal(33, 101) as terminal:
        before = terminal.modes
        process = terminal.start(*relay(local_agent, script, "--input", "--terminal=7"))
        terminal.wait_for(b"33 101\r\n")
        assert not terminal.modes[3] & (termios.ICANON | termios.ECHO | termios.ISIG)
        terminal.resize(50, 132)
        terminal.wait_for(b"50 132\r\n")
        terminal.type(b"\x03")
        assert process.wait(DEADLINE_S) == 5
        assert terminal.modes == before


def answer(liar, said, *options, hang_up=False):
    with running(relay(liar, "true", *options), stdin=DEVNULL) as process:
        with liar.socket.accept()[0] as stream:
            stream.sendall(said)
            if hang_up:
                stream.close()
            stdout, stderr = process.communicate(timeout=DEADLINE_S)
    return process.returncode, stdout, stderr


LIES = {
    "another protocol": b"HTTP/1.1 200 OK\r\n",
    "wrong magic": frame(Frame.HELLO, words(1, 1)),
    "short hello": frame(Frame.HELLO, MAGIC),
    "status before the start": HELLO + frame(Frame.EXITED, words(0)),
    "second start": STARTED + frame(Frame.STARTED, words(2)),
    "unknown frame": STARTED + frame(77),
    "oversized frame": STARTED + words(Frame.STDOUT, PAYLOAD_MAX + 1),
    "screen that was not asked for": STARTED + frame(Frame.SCREEN, b"\x1b[2J"),
    "exit code that wraps to success": STARTED + frame(Frame.EXITED, words(256)),
    "status with no code": STARTED + frame(Frame.EXITED),
    "signal that wraps to success": STARTED + frame(Frame.KILLED, words(128, 0)),
    "failure that is a success": STARTED + frame(Frame.FAILED, words(0)),
    "short failure": STARTED + frame(Frame.FAILED, b"\x7f"),
}


@pytest.mark.parametrize("lie", LIES)
def test_agent_that_breaks_the_protocol_is_a_failure(liar, lie):
    code, stdout, stderr = answer(liar, LIES[lie])
    assert (code, stdout) == (125, b"") and b"the guest's agent sent" in stderr


@pytest.mark.parametrize("said", [b"", HELLO, STARTED, STARTED + words(Frame.EXITED, 4)])
def test_stream_that_ends_early_is_never_a_success(liar, said):
    code, _, stderr = answer(liar, said, hang_up=True)
    assert code == 125 and b"ended" in stderr


def test_silent_agent_is_given_up_on(liar):
    code, _, stderr = answer(liar, HELLO, "--start-timeout=50")
    assert code == 125 and b"did not answer in time" in stderr


@pytest.mark.parametrize("said", [b"", STARTED], ids=["silent", "started"])
def test_time_limit_holds_against_an_agent_that_does_not_answer(liar, said):
    assert answer(liar, said, "--timeout=100") == (124, b"", b"")


def test_limits_that_were_hit_are_passed_on(liar):
    said = STARTED + frame(Frame.LIMITS, words(0xF6)) + frame(Frame.EXITED, words(1))
    assert answer(liar, said) == (1, b"", b"relay: limits 6\n")


def test_agent_of_version_1_is_sent_only_frames_that_it_knows(liar):
    with running(relay(liar, "true", "--timeout=1000", "--make-directory")) as process:
        with liar.socket.accept()[0] as stream, stream.makefile("rb") as heard:
            stream.sendall(OLD_HELLO + frame(Frame.STARTED, words(2)))
            expected = b"".join([*(frame(Frame.ARGUMENT, word) for word in (b"sh", b"-c", b"true")),
                                 frame(Frame.EXEC), frame(Frame.CLOSE, words(0)),
                                 frame(Frame.SIGNAL, words(signal.SIGKILL))])
            assert heard.read(len(expected)) == expected
        assert process.wait(DEADLINE_S) == 124


def test_agent_of_version_1_never_runs_as_root_what_was_meant_for_a_user(liar):
    code, _, stderr = answer(liar, OLD_HELLO, "--user=nobody")
    assert code == 125 and b"too old" in stderr


def test_agent_of_a_later_version_is_understood(liar):
    hello = frame(Frame.HELLO, MAGIC + words(9, 0xFFFF))
    said = hello + frame(Frame.STARTED, words(2)) + frame(Frame.EXITED, words(6))
    assert answer(liar, said)[0] == 6


def test_agent_message_cannot_control_the_terminal(liar):
    said = HELLO + frame(Frame.FAILED, words(127) + b"a\x1b[2J\n\0\x9bb" + b"c" * 5000)
    code, _, stderr = answer(liar, said)
    assert code == 127 and stderr.startswith(b"relay: a?[2J???bccc") and len(stderr) < 1100


def test_endless_credit_does_not_fill_memory(liar):
    with open("/dev/zero") as zero, running(relay(liar, "true", "--input"), stdin=zero) as process:
        with liar.socket.accept()[0] as stream:
            stream.sendall(STARTED)
            for _ in range(200):
                stream.sendall(frame(Frame.CREDIT, words(0xFFFFFFFF)) + frame(Frame.STDOUT, b"\n"))
                assert process.stdout.readline() == b"\n"
            bytes_read = Path(f"/proc/{process.pid}/io").read_text().split()[1]
            assert int(bytes_read) < 2 << 20
