"""The agent against docs/agent.md, with no VM."""

import contextlib
import random
import signal
import socket
from pathlib import Path

import pytest

from harness.agent import PAYLOAD_MAX, Frame, frame, words
from harness.monitor import wait_until
from harness.proc import descriptor_count

DATA = random.Random(1).randbytes(3 << 20)
TERMINAL = (24, 80, 7)
EXEC_CAT = frame(Frame.ARGUMENT, b"cat") + frame(Frame.EXEC)


def test_agent_greets_with_its_version(local_agent):
    with local_agent.session() as session:
        assert session.version == 2


def test_arguments_variables_and_directory_arrive_exactly(local_agent, tmp_path):
    arguments = [b"", b"two words", b"\xff\n'\"$x", b"x" * (PAYLOAD_MAX - 1)]
    script = r'printf "%s\0" "$@" "$ODD" "${EMPTY-unset}" "$(pwd -P)"'
    result = local_agent.run(["sh", "-c", script, "sh", *arguments],
                             env={"ODD": "a=b\nc", "EMPTY": ""}, cwd=tmp_path)
    assert result.stdout.split(b"\0") == [*arguments, b"a=b\nc", b"", bytes(tmp_path), b""]


def test_streams_are_binary_safe_and_kept_apart(local_agent):
    result = local_agent.run("tee copy; cat copy copy >&2", DATA)
    assert (result.status, result.stdout, result.stderr) == (0, DATA, DATA * 2)


@pytest.mark.parametrize("command, options, status, failure", [
    ("exit 0", {}, 0, ""),
    ("exit 255", {}, 255, ""),
    ("exit 127", {}, 127, ""),
    ("kill -KILL $$", {}, 137, ""),
    ("kill -PIPE $$", {}, 141, ""),
    (["no-such-program"], {}, 127, "cannot run no-such-program: No such file"),
    ([""], {}, 127, "cannot run"),
    (["true"], {"env": {"PATH": "/nowhere"}}, 127, "cannot run true"),
    (["/etc/passwd"], {}, 126, "cannot run /etc/passwd: Permission denied"),
    (["/"], {}, 126, "cannot run /"),
    (["true"], {"cwd": "/nowhere"}, 125, "cannot enter the directory /nowhere"),
    (["true"], {"user": "no-such-user"}, 125, "there is no user no-such-user"),
    (["true"], {"user": "4294967295"}, 125, "there is no user 4294967295"),
    (["true"], {"user": "0:no-such-group"}, 125, "there is no group no-such-group"),
    ([], {}, 125, "no arguments"),
])
def test_last_frame_says_how_the_command_ended(local_agent, command, options, status, failure):
    result = local_agent.run(command, **options)
    assert result.status == status
    assert failure in result.failure and bool(failure) == bool(result.failure)


def test_command_inherits_no_descriptor_and_no_signal_mask(local_agent):
    with local_agent.spawn(["cat"], terminal=TERMINAL) as other:
        assert local_agent.run(["ls", "/proc/self/fd"]).text.split() == ["0", "1", "2", "3"]
        assert "SigBlk:\t0000000000000000" in local_agent.run(["cat", "/proc/self/status"]).text
        other.communicate()


def test_signal_reaches_the_group_past_input_that_nobody_reads(local_agent):
    with local_agent.spawn("trap 'exit 3' TERM; sh -c 'echo ready; exec sleep 1000'") as session:
        session.wait_for(b"ready")
        session.write(DATA[:session.credit])
        session.signal(signal.SIGTERM)
        assert session.wait().status == 3


def test_signal_sent_with_exec_is_not_lost(local_agent):
    with local_agent.session() as session:
        session.socket.sendall(EXEC_CAT + frame(Frame.SIGNAL, words(signal.SIGTERM)))
        assert session.wait().status == 128 + signal.SIGTERM


def test_time_limit_holds_without_the_host(local_agent):
    with local_agent.session() as session:
        session.send(Frame.TIME_LIMIT, words(200, 0))
        session.start(["sleep", "1000"])
    wait_until(lambda: not Path(f"/proc/{session.pid}").exists(), "the command to be killed")


def test_limits_are_reported_only_on_request(local_agent):
    assert local_agent.run("true").limits is None
    assert local_agent.run("true", watch_limits=True).limits is not None


def test_closing_an_output_gives_its_writer_sigpipe(local_agent):
    with local_agent.spawn(["yes"]) as session:
        session.send(Frame.CLOSE, words(1))
        assert session.wait().status == 128 + signal.SIGPIPE


def test_command_may_leave_its_input_unread(local_agent):
    assert local_agent.run("head -c 5", DATA).stdout == DATA[:5]


def test_output_waits_for_a_host_that_does_not_read(local_agent):
    with local_agent.spawn(["head", "-c", "50M", "/dev/zero"]) as stalled:
        for _ in range(50):
            assert local_agent.run(["echo", "served"]).text == "served"
        written = Path(f"/proc/{stalled.pid}/io").read_text().split()[3]
        assert int(written) < 2 << 20
        assert stalled.wait().stdout == bytes(50 << 20)


def test_many_commands_run_at_once_and_leave_nothing_open(local_agent):
    with local_agent.session():
        before = descriptor_count(local_agent.process.pid) - 1
    with contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(local_agent.spawn(
            f"cat; exit {n}", terminal=(24, 80, 4) if n % 2 else None)) for n in range(100)]
        for n, session in reversed(list(enumerate(sessions))):
            result = session.communicate(b"%d" % n)
            assert (result.status, result.text) == (n, str(n))
    wait_until(lambda: descriptor_count(local_agent.process.pid) == before, "descriptors to close")


# Waits for the file `go`, writes more than any buffer holds, and then leaves the file `done`.
SURVIVOR = "until [ -e go ]; do sleep 0.01; done; head -c 5M /dev/zero && touch done"


@pytest.mark.parametrize("terminal", [None, TERMINAL])
def test_command_outlives_its_connection(local_agent, tmp_path, terminal):
    local_agent.spawn(SURVIVOR, cwd=tmp_path, terminal=terminal).close()
    local_agent.run("touch go", cwd=tmp_path)
    wait_until((tmp_path / "done").exists, "the command to finish")


def test_background_process_neither_delays_the_status_nor_dies(local_agent, tmp_path):
    result = local_agent.run(f"({SURVIVOR}) & echo parent", cwd=tmp_path)
    assert (result.status, result.text) == (0, "parent")
    (tmp_path / "go").touch()
    wait_until((tmp_path / "done").exists, "the background process to finish")


def test_host_that_half_closes_still_gets_the_output(local_agent):
    with local_agent.spawn(["cat"]) as session:
        session.write(b"all of it")
        session.socket.shutdown(socket.SHUT_WR)
        assert session.wait().stdout == b"all of it"
        assert session.reader.read() == b""


def test_frames_may_arrive_in_any_pieces(local_agent):
    with local_agent.session() as session:
        for byte in frame(Frame.ARGUMENT, b"true") + frame(Frame.EXEC):
            session.socket.send(bytes([byte]))
        assert session.wait().status == 0


def test_terminal_has_a_size_and_control_keys(local_agent):
    script = "trap 'stty size' WINCH; stty size; while :; do sleep 0.01; done"
    with local_agent.spawn(script, terminal=(31, 97, 7)) as session:
        session.wait_for(b"31 97\r\n")
        session.send(Frame.RESIZE, words(40, 120))
        session.wait_for(b"40 120\r\n")
        session.write(b"\x03")
        assert session.wait().status == 128 + signal.SIGINT


@pytest.mark.parametrize("streams", range(1, 8))
def test_only_the_chosen_streams_are_on_the_terminal(local_agent, streams):
    script = "n=0; for fd in 0 1 2; do [ -t $fd ] && n=$((n | 1 << fd)); done; exit $n"
    assert local_agent.run(script, terminal=(24, 80, streams)).status == streams


@pytest.mark.parametrize("typed", [b"", b"line\n", b"no newline"])
def test_input_can_end_on_a_terminal(local_agent, typed):
    assert local_agent.run(["cat"], typed, terminal=(24, 80, 1)).stdout == typed


def test_all_that_was_written_to_the_terminal_precedes_the_status(local_agent):
    result = local_agent.run("head -c 300000 /dev/zero", terminal=TERMINAL)
    assert result.screen == bytes(300000)


def test_command_that_lets_go_of_its_terminal_is_not_hung_up_on(local_agent):
    script = "exec </dev/null >/dev/null 2>&1; sleep 0.2; exit 4"
    assert local_agent.run(script, terminal=TERMINAL).status == 4


REFUSALS = {
    "no frame of type 99": frame(99),
    "no frame of type 128": frame(Frame.HELLO),
    "frame that is too long": words(Frame.ARGUMENT, PAYLOAD_MAX + 1),
    "holds a NUL": frame(Frame.ARGUMENT, b"a\0b"),
    "command is too long": frame(Frame.ARGUMENT, b"x" * PAYLOAD_MAX) * 65,
    "not NAME=VALUE": frame(Frame.VARIABLE, b"=x"),
    "has one already": frame(Frame.DIRECTORY, b"/") * 2,
    "length is 4, not 12": frame(Frame.TERMINAL, words(1)),
    "8 is not a set": frame(Frame.TERMINAL, words(1, 1, 8)),
    "must come after EXEC": frame(Frame.SIGNAL, words(9)),
    "must come before EXEC": EXEC_CAT + frame(Frame.EXEC),
    "1000 is not a signal": EXEC_CAT + frame(Frame.SIGNAL, words(1000)),
    "3 is not a standard stream": EXEC_CAT + frame(Frame.CLOSE, words(3)),
    "follows the end": EXEC_CAT + frame(Frame.CLOSE, words(0)) + frame(Frame.STDIN, b"x"),
    "beyond the credit": EXEC_CAT + frame(Frame.STDIN, bytes(PAYLOAD_MAX)) * 20,
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_bad_frame_is_refused_by_name_and_harms_no_other_session(local_agent, cause):
    with local_agent.spawn(["cat"]) as bystander, local_agent.session() as session:
        session.socket.sendall(REFUSALS[cause])
        result = session.wait()
        assert result.status == 125 and cause in result.failure
        assert bystander.communicate(b"fine").stdout == b"fine"
