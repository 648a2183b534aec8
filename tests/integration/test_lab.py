"""hutch-lab, seen from outside. A lab takes seconds to start, so tests share one if they can."""

import contextlib
import fcntl
import os
import select
import shutil
import signal
import subprocess
import termios
from pathlib import Path
from struct import pack

import pytest

from harness.monitor import BUILD, DEADLINE_S, wait_until
from harness.proc import children_of, name_of

pytestmark = pytest.mark.host

LAB = BUILD / "hutch-lab"
LAB_FAILED = 125
TRUE = "/bin/true"


def run_lab(*arguments, **options):
    options.setdefault("input", b"")
    return subprocess.run([LAB, *arguments], capture_output=True, timeout=DEADLINE_S, **options)


@contextlib.contextmanager
def start_lab(*arguments, **options):
    streams = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    with subprocess.Popen([LAB, *arguments], **(streams | options)) as lab:
        try:
            yield lab
        finally:
            lab.kill()


def state_of(pid):
    """The state's letter in /proc, or None once the process is dead."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
        return None if state == "Z" else state
    return None


def helpers_of(lab):
    """Waits for QEMU, which starts last, and returns the lab's children in their order."""

    def started():
        children = children_of(lab.pid)
        return children and name_of(children[-1]).startswith("qemu") and children

    return wait_until(started, "QEMU")


class TestOneCommand:
    ARGUMENTS = [b"", b"two words", b"'\"$HOME\\", b"line\nbreak", b"\xff\xfe", b"--counted"]
    ENVIRONMENT = {b"PATH": b"/usr/bin:/bin", b"ODD": b"a=b \n\xff", b"EMPTY": b""}
    INPUT = bytes(range(256)) * 8192
    SCRIPT = r"""
        printf '%s\0' "$@" >arguments
        cat /proc/$$/environ >environment
        { umask; pwd; } >surroundings
        cat
        printf 'error\0\r\n' >&2
        sleep 1000 &
        exit 7
    """

    @pytest.fixture(scope="class")
    def directory(self, tmp_path_factory):
        directory = tmp_path_factory.mktemp("lab") / "comma, space and back\\slash"
        directory.mkdir()
        return directory

    @pytest.fixture(scope="class", autouse=True)
    def result(self, directory):
        return run_lab("--", "sh", "-c", self.SCRIPT, "sh", *self.ARGUMENTS, cwd=directory,
                       env=self.ENVIRONMENT, input=self.INPUT, umask=0o027)

    def test_exit_code_passes_without_waiting_for_the_background(self, result):
        assert result.returncode == 7

    def test_streams_stay_apart_and_binary_safe(self, result):
        assert result.stderr == b"error\0\r\n"
        assert result.stdout == self.INPUT

    def test_arguments_pass_unchanged(self, directory):
        assert (directory / "arguments").read_bytes().split(b"\0")[:-1] == self.ARGUMENTS

    def test_environment_passes_with_the_programs_on_the_path(self, directory):
        variables = (directory / "environment").read_bytes().split(b"\0")[:-1]
        path = os.fsencode(f"{BUILD.resolve()}:/usr/bin:/bin:/usr/sbin:/sbin")
        assert dict(v.split(b"=", 1) for v in variables) == self.ENVIRONMENT | {b"PATH": path}

    def test_umask_and_directory_pass(self, directory):
        assert (directory / "surroundings").read_text() == f"0027\n{directory}\n"


class Shell:
    """A shell in a lab, which takes one command after another."""

    END = b"-- end --\n"

    def __init__(self, lab):
        self.lab = lab

    def send(self, script):
        self.lab.stdin.write(f"{script}\n".encode())
        self.lab.stdin.flush()

    def run(self, script):
        """Returns what the script wrote on either stream."""
        self.send(f"({script}) </dev/null 2>&1; printf -- '{self.END.decode()}'")
        output = b""
        while not output.endswith(self.END):
            output += (line := self.lab.stdout.readline())
            assert line, f"the lab ended: {self.lab.stderr.read().decode()}"
        return output.removesuffix(self.END).decode().strip()


class TestRunningLab:
    @pytest.fixture(scope="class")
    def top(self, tmp_path_factory):
        top = tmp_path_factory.mktemp("lab")
        for name in "current", "lent", "private":
            (top / name).mkdir()
        return top

    @pytest.fixture(scope="class")
    def shell(self, top):
        # A process group whose parent is in the same session, or SIGTSTP would be ignored.
        with start_lab("--share", "../lent", "--memory", "1024", cwd=top / "current",
                       env=os.environ | {"SHELL": "/bin/sh"}, preexec_fn=os.setpgrp) as lab:
            yield Shell(lab)

    def test_has_one_cpu_and_the_memory_asked_for(self, shell):
        assert shell.run("nproc --all") == "1"
        assert 900 < int(shell.run("grep MemTotal /proc/meminfo").split()[1]) / 1024 <= 1024

    def test_has_no_network_device(self, shell):
        assert shell.run("ls /sys/class/net") == "lo"
        classes = shell.run("cat /sys/bus/pci/devices/*/class").split()
        assert classes and not [code for code in classes if code.startswith("0x02")]

    def test_has_kvm_and_tun_for_every_user(self, shell):
        assert shell.run("cat /sys/module/kvm_amd/parameters/npt") == "Y"
        assert shell.run("stat -c %A /dev/kvm /dev/net/tun").split() == ["crw-rw-rw-"] * 2

    def test_has_both_versions_of_cgroups(self, shell):
        assert "memory" in shell.run("cat /sys/fs/cgroup/cgroup.controllers").split()
        assert "cpu.shares" in shell.run(
            "mkdir /tmp/v1 && mount -t cgroup -o cpu none /tmp/v1 && ls /tmp/v1").split()

    def test_has_huge_pages(self, shell):
        assert shell.run("cd /proc/sys/vm && echo 4 >nr_hugepages && cat nr_hugepages") == "4"

    def test_lets_a_user_make_namespaces(self, shell):
        assert shell.run("cd /; setpriv --reuid 1234 --regid 1234 --clear-groups "
                         "unshare --map-root-user --mount --net id -u") == "0"

    def test_shared_directories_work_both_ways(self, shell, top):
        (top / "current/from-host").write_text("one")
        assert shell.run("cat from-host; printf two >../lent/from-lab") == "one"
        assert (top / "lent/from-lab").read_text() == "two"

    def test_other_writes_stay_in_the_lab(self, shell):
        for path in f"/tmp/hutch-lab-test-{os.getpid()}", f"/usr/hutch-lab-test-{os.getpid()}":
            assert shell.run(f"echo kept >{path}; cat {path}") == "kept"
            assert not os.path.exists(path)

    def test_host_enforces_that_its_root_is_read_only(self, shell, top):
        output = shell.run("mkdir /tmp/host && mount -t virtiofs export0 /tmp/host && "
                           f"LC_ALL=C touch /tmp/host{top}/private/file")
        assert "Read-only file system" in output
        assert not any((top / "private").iterdir())

    @pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2"])
    def test_signal_reaches_the_command(self, shell, name):
        shell.send(f"got=; trap got={name} {name}; echo set\n"
                   'until [ "$got" ]; do sleep 0.1; done; echo "got $got"')
        assert shell.lab.stdout.readline() == b"set\n"
        os.killpg(shell.lab.pid, signal.Signals["SIG" + name])
        assert shell.lab.stdout.readline().decode() == f"got {name}\n"

    def test_clock_keeps_interrupting_in_case_the_timer_is_lost(self, shell):
        def count():
            return int(shell.run("grep rtc /proc/interrupts").split()[1])

        before = count()
        wait_until(lambda: count() >= before + 2, "two interrupts")

    def test_suspending_the_job_does_not_pause_the_lab(self, shell, top):
        shell.send("echo waiting; until [ -e go ]; do sleep 0.1; done; : >went")
        assert shell.lab.stdout.readline() == b"waiting\n"
        os.killpg(shell.lab.pid, signal.SIGTSTP)
        try:
            wait_until(lambda: state_of(shell.lab.pid) == "T", "hutch-lab to stop")
            (top / "current/go").touch()
            wait_until((top / "current/went").exists, "the lab to go on")
        finally:
            os.killpg(shell.lab.pid, signal.SIGCONT)


class Terminal:
    def __init__(self):
        self.master, self.slave = os.openpty()
        self.unread = b""

    def close(self):
        os.close(self.master)
        os.close(self.slave)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, pack("4H", rows, columns, 0, 0))

    def read_line(self):
        while b"\n" not in self.unread:
            assert select.select([self.master], [], [], DEADLINE_S)[0], f"only got {self.unread}"
            self.unread += os.read(self.master, 4096)
        line, _, self.unread = self.unread.partition(b"\n")
        return line.decode().rstrip("\r")

    def session(self):
        """Options for Popen that start a session on this terminal."""
        return dict(stdin=self.slave, stdout=self.slave, start_new_session=True,
                    preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))


def test_terminal_passes_size_and_keys_and_is_restored(tmp_path):
    script = """
        trap 'stty size' WINCH
        stty -echo
        for fd in 0 1 2; do [ -t $fd ] && printf '%s ' $fd; done; stty size
        until read -r line; do :; done
        trap - WINCH
        echo "read $line"
        exec sleep 1000
    """
    with contextlib.closing(Terminal()) as terminal:
        terminal.resize(31, 113)
        modes = termios.tcgetattr(terminal.slave)
        with start_lab("sh", "-c", script, cwd=tmp_path, **terminal.session()) as lab:
            assert terminal.read_line() == "0 1 31 113"
            assert not termios.tcgetattr(terminal.slave)[3] & (termios.ICANON | termios.ISIG)
            terminal.resize(50, 60)
            assert terminal.read_line() == "50 60"
            os.write(terminal.master, b"typo\x15word\r")
            assert terminal.read_line() == "read word"
            os.write(terminal.master, b"\x03")
            assert lab.wait(DEADLINE_S) == 128 + signal.SIGINT
        assert termios.tcgetattr(terminal.slave) == modes


def test_lab_that_powers_off_is_an_error_although_qemu_exits_0(tmp_path):
    result = run_lab("sh", "-c", "echo o >/proc/sysrq-trigger; sleep 1000", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (LAB_FAILED, b"")
    assert b"Power down" in result.stderr
    assert result.stderr.endswith(b"hutch-lab: the lab died before the command finished\n")


@pytest.mark.parametrize("victim", [0, 1, 2], ids=["root's virtiofsd", "share's virtiofsd", "QEMU"])
def test_losing_a_helper_is_an_error(tmp_path, victim):
    with start_lab("sleep", "1000", cwd=tmp_path) as lab:
        helpers = helpers_of(lab)
        os.kill(helpers[victim], signal.SIGKILL)
        assert lab.wait(DEADLINE_S) == LAB_FAILED
        assert b"the lab died" in lab.stderr.read()
        assert not any(map(state_of, helpers))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_survives_a_signal_during_start_up(tmp_path, number):
    with start_lab("sleep", "1000", cwd=tmp_path) as lab:
        helpers = helpers_of(lab)
        lab.send_signal(number)
        assert lab.wait(DEADLINE_S) in (-number, 128 + number)
        wait_until(lambda: not any(map(state_of, helpers)), "QEMU and virtiofsd to end")


def test_counted_lab_repeats_its_times_and_skips_idle_time(tmp_path):
    program = tmp_path / "program"
    program.write_bytes(Path(TRUE).read_bytes())
    program.chmod(0o755)
    # The first round takes the look-ups that reach the host.
    script = f"""
        for round in 0 1 2 3; do
            start=${{EPOCHREALTIME//[.,]}}
            for i in {{1..20}}; do ./program; {TRUE}; done
            echo $((${{EPOCHREALTIME//[.,]}} - start))
        done
        sleep {2 * DEADLINE_S}
    """
    result = run_lab("--counted", "--copy", program.name, "--copy", TRUE, "bash", "-c", script,
                     cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    times_us = [int(line) for line in result.stdout.split()[1:]]
    assert max(times_us) < 1.1 * min(times_us)


@pytest.mark.x86_64
def test_guests_timers_fire_though_the_lab_first_took_its_tsc_for_too_slow(tmp_path):
    """A busy host does that now and then. The counted lab's TSC runs at 1 GHz."""
    qemu = tmp_path / "qemu-system-x86_64"
    qemu.write_text(f'#!/bin/bash\nexec {shutil.which(qemu.name)} '
                    '"${@/#console=/tsc_early_khz=998000 console=}"\n')
    qemu.chmod(0o755)
    script = "grep -o tsc_early_khz /proc/cmdline; cd /tmp; hutch run --cold -- sleep 1; dmesg"
    result = run_lab("--counted", "sh", "-ec", script, cwd=tmp_path,
                     env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(b"tsc_early_khz") and b"TSC rate below" not in result.stdout


@pytest.mark.parametrize("arguments, message", [
    (["--frobnicate"], "--frobnicate"),
    (["--memory", "1"], "from 256 to"),
    (["--share", "missing"], "cannot share missing: No such file"),
    (["--share", TRUE], "Not a directory"),
    (["--share", "/proc"], "the lab has one of its own"),
    (["--copy", "missing"], "cannot copy missing: No such file"),
    (["--log", "missing/log"], "cannot create missing/log"),
])
def test_bad_option_is_refused_with_its_cause(tmp_path, arguments, message):
    result = run_lab(*arguments, "true", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (LAB_FAILED, b"")
    assert message in result.stderr.decode()


def test_missing_qemu_is_named(tmp_path):
    result = run_lab("true", cwd=tmp_path, env={"PATH": str(tmp_path)})
    assert result.returncode == LAB_FAILED
    assert b"cannot run qemu-system-" in result.stderr
