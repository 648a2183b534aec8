"""The real hutch against an agent that says seeded garbage, or never stops talking."""

import contextlib
import json
import random
import re
import shutil
import signal
import subprocess
from subprocess import DEVNULL
from tempfile import TemporaryFile

import pytest

from harness.agent import PAYLOAD_MAX, Frame, Tree, entry, frame, words
from harness.hutch import Hutch, plant
from harness.liar import (ESCAPES, HELLO, OK, STARTED, SUCCESS, Keeper, change_frame, command_frame,
                          creating_with_agent, garbage, install_guest_with_no_agent, say,
                          some_bytes, tree_frames)
from harness.monitor import CHECKOUT, DEADLINE_S, wait_until
from harness.proc import descriptor_count, name_of, status_number

EXEC, COPY = ["exec", "-i", "liar", "true"], ["cp", "liar:/x", "copy"]
SEEDS = range(100)
# More than a socket holds, so hutch has been reading by the time that one is sent.
BURST_SIZE = 1 << 20
GROWTH_MAX_KIB = 1024
# What hutch itself says: a few short lines of plain text.
OWN_WORDS = re.compile(rb"(hutch: [ -~]{1,1100}\n){0,4}")


@pytest.fixture
def lone_hutch():
    """With one sandbox, `liar`, that is only a record and a stand-in for its keeper."""
    with Hutch() as hutch, Keeper(plant(hutch, "sandboxes/liar")) as hutch.keeper:
        yield hutch
        shutil.rmtree(hutch.home / "sandboxes")


@pytest.fixture
def sanitized_hutch(lone_hutch):
    subprocess.run([CHECKOUT / "tools/build", "build-asan", "hutch"], check=True)
    lone_hutch.program = CHECKOUT / "build-asan/hutch"
    return lone_hutch


def hear(hutch, said, *args):
    with hutch.keeper.next_agent() as agent, hutch.start(*args, stdout=DEVNULL) as process:
        say(agent, said)
        stderr = process.communicate(timeout=DEADLINE_S)[1]
    assert process.returncode >= 0 and OWN_WORDS.fullmatch(stderr), stderr
    return process.returncode


def audit_log(hutch):
    log, = hutch.home.glob("audits/*")
    return log.read_text()


@pytest.mark.host
def test_garbage_in_answer_to_a_command_ends_it_cleanly_and_is_on_record(sanitized_hutch):
    codes = [hear(sanitized_hutch, garbage(random.Random(seed), STARTED, command_frame), *EXEC)
             for seed in SEEDS]
    records = map(json.loads, audit_log(sanitized_hutch).splitlines())
    ends = [record for record in records if record["event"] == "exit"]
    assert [end["exit_code"] for end in ends] == codes
    assert {end["end"] for end in ends} >= {"exited", "out_of_memory", "failed", "lost"}


@pytest.mark.host
def test_garbage_in_answer_to_a_copy_touches_nothing_outside_its_destination(
        sanitized_hutch, tmp_path):
    secret = tmp_path / "outside/secret"
    secret.parent.mkdir()
    secret.write_text("secret")
    before = secret.stat(), secret.parent.stat().st_ctime_ns
    for seed in SEEDS:
        inside = tmp_path / str(seed)
        inside.mkdir()
        (inside / "door").symlink_to(secret.parent)
        said = garbage(random.Random(seed), STARTED + entry(Tree.DIRECTORY), tree_frames)
        assert hear(sanitized_hutch, said, "cp", "liar:/x/.", inside) in (0, 125)
    assert (secret.stat(), secret.parent.stat().st_ctime_ns) == before
    assert len(list(tmp_path.iterdir())) == len(SEEDS) + 1
    made = [path.lstat() for path in tmp_path.glob("[0-9]*/[!d]*")]
    assert len(made) > len(SEEDS) // 2 and not any(status.st_mode & 0o6000 for status in made)
    for seed in SEEDS[:20]:
        said = garbage(random.Random(seed), STARTED, command_frame)
        assert hear(sanitized_hutch, said, "cp", secret.parent, "liar:/x") in (0, 125)


@pytest.mark.host
def test_garbage_in_answer_to_diff_is_printed_as_plain_lines(sanitized_hutch):
    lines = []
    for seed in SEEDS[:30]:
        with sanitized_hutch.keeper.next_agent() as agent, TemporaryFile() as output:
            with sanitized_hutch.start("diff", "liar", stdout=output) as process:
                say(agent, garbage(random.Random(seed), STARTED, change_frame))
                assert OWN_WORDS.fullmatch(process.stderr.read()) and process.wait() in (0, 125)
            output.seek(0)
            lines += output.readlines()
    assert len(lines) > 30 and all(re.fullmatch(rb"[ACD?] [ -~]+\n", line) for line in lines)


FLOODS = {
    "output": (EXEC, b"", frame(Frame.STDOUT, bytes(PAYLOAD_MAX))),
    "changing streams": (EXEC, b"", frame(Frame.STDOUT, b"\xff" * 99) + frame(Frame.STDERR, b"\0")),
    "empty output": (EXEC, b"", frame(Frame.STDOUT) + frame(Frame.STDERR) * 2
                     + frame(Frame.LIMITS, bytes(200))),
    "credit": (EXEC, b"", frame(Frame.CREDIT, words(2**32 - 1) * 4)),
    "entries": (COPY, entry(Tree.DIRECTORY), entry(Tree.SPECIAL, b"x" * 200)),
    "empty data": (COPY, entry(Tree.FILE), frame(Tree.DATA) + frame(Tree.HOLE, words(0, 0))),
}


@pytest.mark.parametrize("flood", FLOODS)
def test_flood_fills_neither_memory_nor_the_audit_log(lone_hutch, tmp_path, flood):
    """The agent reads nothing, and the command's input is endless too."""
    args, opening, unit = FLOODS[flood]
    burst = unit * (BURST_SIZE // len(unit))
    with open("/dev/zero") as zero, lone_hutch.keeper.next_agent() as agent:
        with lone_hutch.start(*args, stdin=zero, stdout=DEVNULL, stderr=DEVNULL,
                              cwd=tmp_path) as process:
            agent.sendall(STARTED + opening + burst)
            early = status_number(process.pid, "VmHWM")
            agent.sendall(burst * 4)
            assert status_number(process.pid, "VmHWM") - early < GROWTH_MAX_KIB
            if args is COPY:
                process.send_signal(signal.SIGTERM)
                with pytest.raises(ConnectionError):
                    while True:
                        agent.sendall(burst)
            else:
                agent.sendall(SUCCESS)
            assert process.wait(DEADLINE_S) == (-signal.SIGTERM if args is COPY else 0)
    assert len(audit_log(lone_hutch)) < 512 << 10


def test_time_limit_holds_against_an_agent_that_never_stops_talking(lone_hutch):
    with lone_hutch.keeper.next_agent() as agent:
        with lone_hutch.start("exec", "--timeout=0.1s", "liar", "true", stdout=DEVNULL) as process:
            with pytest.raises(ConnectionError):
                agent.sendall(STARTED)
                while True:
                    agent.sendall(frame(Frame.STDOUT, b"y\n") * 1000)
            assert process.wait(DEADLINE_S) == 124


@contextlib.contextmanager
def creating(hutch, *answers):
    with creating_with_agent(hutch, "liar", answers) as (code, stderr):
        assert OWN_WORDS.fullmatch(stderr), stderr
        yield code, stderr


@pytest.fixture
def hutch_with_no_agent(hutch):
    install_guest_with_no_agent(hutch)
    return hutch


@pytest.mark.linux
def test_keeper_that_is_lied_to_at_the_start_says_so_and_leaves_nothing(hutch_with_no_agent):
    for said, cause in [
        (OK + HELLO + words(Frame.FAILED, 2**32 - 1), b"too long"),
        (OK + HELLO + HELLO + SUCCESS, b"bad frame of type 128"),
        (OK + frame(Frame.FAILED, words(125) + ESCAPES * 200), b"?]0;title"),
    ]:
        with creating(hutch_with_no_agent, said) as (code, stderr):
            assert code == 125 and cause in stderr
        assert hutch_with_no_agent.litter() == []


@pytest.mark.linux
def test_garbage_in_answer_to_a_keeper_fails_the_start_or_is_passed_over(hutch_with_no_agent):
    codes = set()
    for seed in SEEDS[:10]:
        dice = random.Random(seed)
        answer = dice.choice([SUCCESS, command_frame(dice),
                              frame(Frame.FAILED, words(1) + some_bytes(dice))])
        said = OK + garbage(dice, HELLO + answer, command_frame)
        with creating(hutch_with_no_agent, said) as (code, _):
            codes.add(code)
            if code == 0:
                hutch_with_no_agent.check("rm", "liar")
        assert hutch_with_no_agent.litter() == []
    assert codes == {0, 125}


@pytest.mark.linux
def test_keeper_outlives_garbage_and_keeps_nothing_of_it(hutch_with_no_agent):
    hutch = hutch_with_no_agent
    lies = [ESCAPES * 9, OK + ESCAPES, OK + STARTED + frame(77), OK + bytes(1 << 20)]
    honest = OK + STARTED + frame(Frame.STDOUT, b"fine") + SUCCESS
    with creating(hutch, OK + HELLO + SUCCESS, honest, *lies, honest) as (code, _):
        assert code == 0 and hutch.check("exec", "liar", "true") == "fine"
        keeper, = (pid for pid in hutch.processes() if name_of(pid) == "hutch-keeper")
        descriptors = descriptor_count(keeper)
        for _ in lies:
            assert OWN_WORDS.fullmatch(hutch.refusal("exec", "liar", "true").encode())
        assert hutch.check("exec", "liar", "true") == "fine"
        wait_until(lambda: descriptor_count(keeper) <= descriptors, "the keeper to let go")
