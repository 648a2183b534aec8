"""A sandbox that stays: create, exec, ls, pause, stop, start and rm."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.jail import user_with_kvm
from harness.monitor import DEADLINE_S, wait_until
from harness.walkthrough import run_walkthrough

pytestmark = pytest.mark.linux

READY = ["sh", "-c", "echo ready; exec sleep 1000"]


@pytest.fixture(scope="module")
def shared(module_hutch):
    name = module_hutch.check("create", "--name", "box", "--label", "team=a=b", "-e", "KEPT=yes",
                              "-e", "REPLACED=no", "-w", "/tmp")
    assert name == "box"
    return module_hutch


def test_sandbox_is_listed_and_described(shared):
    assert shared.check("ls").splitlines()[1].split()[:4] == ["box", "running", "1", "512M"]
    assert shared.check("ls", "-q", "--label", "team=a=b") == "box"
    assert shared.check("ls", "-q", "--label", "team=a") == ""
    facts = shared.inspect("box")
    assert (facts["labels"], facts["disk_mib"]) == ({"team": "a=b"}, 10240)
    assert [facts["monitor_pid"]] == shared.monitors()


def test_name_that_is_taken_is_refused_and_its_sandbox_unharmed(shared):
    assert "a sandbox named 'box' already" in shared.refusal("create", "--name", "box")
    assert shared.sh("box", "hostname") == "box"


def test_commands_take_their_context_from_create_unless_they_say(shared):
    show = ["sh", "-c", "echo $KEPT $REPLACED $PWD $(id -u)"]
    assert shared.check("exec", "box", *show) == "yes no /tmp 0"
    assert shared.check("exec", "-e", "REPLACED=yes", "-w", "/", "-u", "12", "box", "--",
                        *show) == "yes yes / 12"


def test_tree_is_copied_in_and_out_again(shared, tmp_path):
    data = os.urandom(1 << 20)
    (tmp_path / "a:b/sub").mkdir(parents=True)
    (tmp_path / "a:b/sub/data").write_bytes(data)
    (tmp_path / "a:b/sub/data").chmod(0o4750)
    (tmp_path / "a:b/link").symlink_to("sub/data")
    shared.check("cp", "-u", "nobody", "./a:b", "box:/src", cwd=tmp_path)
    assert shared.sh("box", "cd /src; stat -c '%U %a' link sub/data; ln sub/data twin; "
                     "mknod disk b 254 0").splitlines() == ["nobody 777", "nobody 4750"]

    done = shared("cp", "box:src", tmp_path)
    assert done.returncode == 0 and b"left out 1" in done.stderr
    assert sorted(os.listdir(tmp_path / "src")) == ["link", "sub", "twin"]
    status = (tmp_path / "src/twin").stat()
    assert (status.st_mode, status.st_nlink, status.st_uid) == (0o100750, 2, os.getuid())
    assert (tmp_path / "src/link").read_bytes() == data
    assert "no directory /no: create it" in shared.refusal("cp", tmp_path, "box:/no/where")
    assert "/nothing: No such file" in shared.refusal("cp", "box:/nothing", tmp_path)


def test_arguments_arrive_as_typed(shared):
    arguments = [b"--", b"", b"-i", b"--help", b"a 'b' $c\\", b"\xff\n"]
    done = shared("exec", "box", "--", "printf", r"%s\0", *arguments)
    assert done.stdout.split(b"\0")[:-1] == arguments


def test_many_commands_run_at_once(shared):
    script = "touch /tmp/at-$0; until [ -e /tmp/go ]; do sleep 1; done; exit $0"
    with ThreadPoolExecutor(12) as pool:
        runs = [pool.submit(shared, "exec", "box", "sh", "-c", script, str(n)) for n in range(12)]
        shared.sh("box", "until [ $(ls /tmp/at-* | wc -l) = 12 ]; do sleep 1; done 2>&-; >/tmp/go")
        assert [run.result().returncode for run in runs] == list(range(12))


def test_timeout_ends_the_command_and_its_children_but_not_the_sandbox(shared):
    done = shared("exec", "--timeout", "3s", "box", "sh", "-c",
                  "trap '' TERM; setsid sleep 4321 & echo started; sleep 4321")
    assert (done.returncode, done.stdout) == (124, b"started\n")
    assert b"time limit of 3 s (--timeout)" in done.stderr
    wait_until(lambda: "4321" not in shared.sh("box", "ps"), "the children to go")


def test_shell_reads_its_input(shared):
    done = shared("shell", "box", input=b"echo $((6 * 7)); exit 3\n")
    assert (done.returncode, done.stdout) == (3, b"42\n")


@pytest.mark.x86_64  # as only that lab has tmux
def test_shell_in_tmux_has_the_windows_size_and_job_control_and_restores_the_terminal(shared):
    def tmux(*args):
        return subprocess.check_output(["tmux", "-f/dev/null", "-S", shared.directory / "tmux",
                                        *args], env=shared.env, text=True)

    def enter(keys, expected):
        tmux("send-keys", *keys)
        wait_until(lambda: expected in tmux("capture-pane", "-p"), repr(expected))

    script = f'modes=$(stty -g); {shared.program} shell box; echo "code $?"; ' \
             '[ $modes = $(stty -g) ] && echo restored; exec cat'
    tmux("new-session", "-d", "-x100", "-y40", "sh", "-c", script)
    try:
        enter([], "#")
        enter(["stty size", "Enter"], "40 100")
        tmux("resize-window", "-x90", "-y35")
        enter(["until stty size | grep 35.90; do sleep 1; done", "Enter"], "35 90\n")
        enter(["sh -c 'echo $((6 * 7))!; exec cat'", "Enter"], "42!")
        enter(["C-z"], "Stopped")
        enter(["clear; fg", "Enter"], "exec cat")
        enter(["twice", "Enter"], "twice\ntwice")
        enter(["C-c"], "^C")
        enter(["exit $?", "Enter"], "code 130\nrestored")
    finally:
        tmux("kill-server")


def test_paused_sandbox_refuses_commands_and_then_goes_on(shared):
    with shared.start("exec", "-i", "box", "cat", stdin=-1) as cat:
        cat.stdin.write(b"before\n")
        cat.stdin.flush()
        assert cat.stdout.readline() == b"before\n"
        shared.check("pause", "box")
        assert shared.states() == {"box": "paused"}
        assert "'hutch resume box'" in shared.refusal("exec", "box", "true")
        shared.check("resume", "box")
        assert cat.communicate(b"after\n", DEADLINE_S) == (b"after\n", b"")
    assert shared.states() == {"box": "running"}


def test_start_leaves_a_sandbox_running_even_if_it_was_paused(shared):
    shared.check("pause", "box")
    shared.check("start", "box", "box")
    assert shared.sh("box", "hostname") == "box"


def test_copy_that_does_not_fit_names_the_limit(shared, tmp_path):
    (tmp_path / "big").write_bytes(b"x" * (4 << 20))
    shared.sh("box", "fallocate -l $((($(stat -f -c %a /) - 512) * 4096)) /fill")
    assert "raise --disk from 10G" in shared.refusal("cp", tmp_path / "big", "box:/")
    shared.check("exec", "box", "rm", "/fill")


def test_stopped_sandbox_has_no_process_and_keeps_its_disk(hutch):
    if os.geteuid() == 0:
        hutch.become(user_with_kvm())
    name = hutch.check("create", "--cold")
    hutch.sh(name, "echo unsynced >/kept; rm /bin/vi")
    hutch.check("pause", name)
    hutch.check("stop", name, name)
    assert (hutch.states(), hutch.processes()) == ({name: "stopped"}, [])
    assert f"'hutch start {name}'" in hutch.refusal("exec", name, "true")

    # Nothing that a reboot of the host would change is part of it: not even where it is.
    hutch.home = hutch.home.rename(hutch.directory / "moved")
    hutch.env["HUTCH_HOME"] = str(hutch.home)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: hutch.check("start", name), range(3)))
    assert len(hutch.monitors()) == 1
    assert hutch.sh(name, "cat /kept; [ ! -e /bin/vi ]; hostname") == f"unsynced\n{name}"


@pytest.mark.parametrize("victim, reason", [("keeper_pid", "keeper was killed"),
                                            ("monitor_pid", "killed by signal 9")])
def test_after_a_kill_ls_tells_the_truth_and_what_was_synced_is_there(hutch, victim, reason):
    hutch.check("create", "--name", "box")
    hutch.sh("box", "echo synced >/kept; sync")
    with hutch.start("exec", "box", *READY) as command:
        assert command.stdout.readline() == b"ready\n"
        os.kill(hutch.inspect("box")[victim], signal.SIGKILL)
        assert command.wait(DEADLINE_S) == 125
    wait_until(lambda: hutch.states() == {"box": "stopped"}, "the sandbox to be listed as stopped")
    assert reason in hutch.inspect("box")["stop_reason"]
    if victim == "keeper_pid":
        hutch.check("start", "box")
        assert hutch.sh("box", "cat /kept") == "synced"


def test_rm_ends_the_commands_of_a_sandbox_even_if_its_keeper_is_suspended(hutch):
    assert hutch("run", "--keep", "--name", "box", "--", "sh", "-c", "exit 3").returncode == 3
    with hutch.start("exec", "box", *READY) as command:
        assert command.stdout.readline() == b"ready\n"
        os.kill(hutch.inspect("box")["keeper_pid"], signal.SIGSTOP)
        assert "no sandbox 'other'" in hutch.refusal("rm", "other", "box")
        assert b"the sandbox was removed" in command.communicate(timeout=DEADLINE_S)[1]
    assert (hutch.processes(), hutch.litter()) == ([], [])


def test_command_that_a_stop_cuts_short_says_so(hutch):
    hutch.check("create", "--name", "box")
    with hutch.start("exec", "box", *READY) as command:
        assert command.stdout.readline() == b"ready\n"
        hutch.check("stop", "box")
        assert command.communicate(timeout=DEADLINE_S)[1] == b"hutch: the sandbox was stopped\n"
        assert command.returncode == 125


def test_stop_does_not_wait_behind_a_command_that_the_guest_never_accepts(hutch):
    def sockets():
        links = subprocess.run(["ls", "-l", f"/proc/{keeper}/fd"], capture_output=True).stdout
        return set(re.findall(rb"socket:\S+", links))

    hutch.env["HUTCH_BOOT_TIMEOUT"] = "1h"
    hutch.check("create", "--name", "box")
    keeper, monitor = map(hutch.inspect("box").get, ("keeper_pid", "monitor_pid"))
    hutch.audit("box")  # By its end, the keeper has the socket for the guest's processes.
    os.kill(monitor, signal.SIGSTOP)
    idle = sockets()
    with hutch.start("exec", "box", "true") as command:
        wait_until(lambda: len(sockets() - idle) == 2, "the keeper to dial")
        with hutch.start("stop", "box"):
            assert b"the sandbox was stopped" in command.communicate(timeout=DEADLINE_S)[1]


@pytest.mark.lab
def test_monitor_gets_a_cgroup_where_it_is_asked_for_or_does_not_start(hutch):
    parent = Path("/sys/fs/cgroup", hutch.directory.name)
    hutch.env["HUTCH_CGROUP"] = parent.name
    assert "HUTCH_CGROUP: no cgroup" in hutch.refusal("create")
    (parent.parent / "cgroup.subtree_control").write_text("+cpu +memory +pids")
    parent.mkdir()
    name = hutch.check("create")
    (cgroup,) = parent.glob("hutch-*")
    assert [(cgroup / file).read_text() for file in ("cgroup.procs", "cpu.max", "pids.max")] == [
        f"{hutch.inspect(name)['monitor_pid']}\n", "100000 100000\n", "34\n"]
    os.kill(hutch.inspect(name)["keeper_pid"], signal.SIGKILL)
    hutch.check("rm", name)
    parent.rmdir()


def test_lifetime_holds_against_a_guest_that_has_stopped_its_own_agent(hutch):
    hutch.check("create", "--name", "box", "--timeout", "8s")
    done = hutch("exec", "box", "sh", "-c",
                 "cd /sys/fs/cgroup; mkdir ice; echo 1 >ice/cgroup.procs; "
                 "echo 1 >ice/cgroup.freeze; sleep 1000")
    assert done.returncode == 124 and b"time limit of 8 s (--timeout)" in done.stderr
    wait_until(lambda: not hutch.processes(), "the keeper to end")
    reason = hutch.inspect("box")["stop_reason"]
    assert "time limit" in reason and "its guest killed" in reason


def test_guide_runs_as_it_stands(monkeypatch):
    monkeypatch.setenv("HUTCH_CGROUP", "none")
    run_walkthrough("docs/guide.md", timeout=4 * DEADLINE_S)
