"""hutch run, with real guests. The `hutch` fixture checks that none leaves anything behind."""

import glob
import os
import random
import shutil
import signal
import struct
from pathlib import Path

import pytest

from harness.arch import ARCH
from harness.hutch import Hutch
from harness.images import directory, entry, new_docker_save, tar
from harness.jail import user_with_kvm
from harness.monitor import DEADLINE_S, wait_until
from harness.terminal import Terminal

pytestmark = pytest.mark.linux

JAIL = "sandboxes/*/jail/*/*/root"
READY = ["sh", "-c", "echo ready; exec sleep 1000"]
# It fills memory in one system call. One that grows by steps has the guest thrash for long first.
HOG = "echo 1 >/proc/sys/vm/overcommit_memory; exec dd if=/dev/zero of=/dev/null bs=1G"


@pytest.mark.smoke
def test_headline_command_prints_linux_and_exits_7_without_root(hutch):
    if os.geteuid() == 0:
        hutch.become(user_with_kvm())
    done = hutch("run", "--", "sh", "-c", "uname -s; exit 7")
    assert (done.returncode, done.stdout, done.stderr) == (7, b"Linux\n", b"")


class TestEveryOption:
    INPUT = random.Random(3).randbytes(1 << 20)
    ARGUMENTS = [b"", b"a b", b"\xff\n", b"--help"]
    SCRIPT = r"""
        cat
        printf '%s\0' "$(nproc)" "$(awk '/MemTotal/ { print $2 }' /proc/meminfo)" "$(pwd)" \
            "$SET" "$PASSED" "${PRIVATE-unset}" "${ABSENT-unset}" "$@" >&2
    """

    @pytest.fixture(scope="class")
    def done(self):
        with Hutch() as hutch:
            hutch.env |= {"PASSED": "from the host", "PRIVATE": "secret"}
            return hutch("run", "--cold", "--cpus", "2", "--memory", "0.25G", "--timeout", "1h",
                         "-i", "-w", "/var/tmp", "-e", "SET=a=b", "-e", "PASSED", "-e", "ABSENT",
                         "--", "sh", "-c", self.SCRIPT, "sh", *self.ARGUMENTS, input=self.INPUT)

    @pytest.fixture
    def facts(self, done):
        return done.stderr.split(b"\0")[:-1]

    def test_input_and_output_pass_unchanged(self, done):
        assert (done.returncode, done.stdout) == (0, self.INPUT)

    def test_machine_has_the_size_asked_for(self, facts):
        assert facts[0] == b"2" and 200 << 10 < int(facts[1]) < 256 << 10

    def test_only_the_variables_named_are_passed(self, facts):
        assert facts[2:7] == [b"/var/tmp", b"a=b", b"from the host", b"unset", b"unset"]

    def test_arguments_arrive_as_typed(self, facts):
        assert facts[7:] == self.ARGUMENTS


@pytest.mark.parametrize("args, code, message", [
    (["--timeout", "0.2s", "--", "sh", "-c", "trap '' TERM; yes >/dev/null"], 124, "time limit"),
    (["--", "/etc/passwd"], 126, "cannot run /etc/passwd: Permission denied"),
    (["--", "no-such-program"], 127, "cannot run no-such-program"),
    (["--", "sh", "-c", "echo c >/proc/sysrq-trigger"], 125, "panicked: sysrq triggered crash"),
    (["--", "sh", "-c", "poweroff -f"], 125, "shut down before the command ended"),
    (["--", "sh", "-c", HOG], 137, "out of memory and killed the command: raise --memory"),
    (["--", "sh", "-c", f"echo 2 >/proc/sys/vm/panic_on_oom; {HOG}"], 125,
     "ran out of memory: raise --memory from 48M"),
], ids=["timeout", "not-executable", "not-found", "panic", "power-off", "hog", "kernel-starved"])
def test_each_way_to_end_has_its_code_and_message(hutch, args, code, message):
    done = hutch("run", "--memory", "48M", *args)
    assert (done.returncode, done.stdout) == (code, b"")
    assert message in done.stderr.decode() and done.stderr.count(b"\n") == 1


def test_image_gives_the_command_and_its_context_unless_options_do(hutch):
    busybox = Path(shutil.which("busybox")).read_bytes()
    root = tar(entry("busybox", busybox, mode=0o755), directory("srv"),
               entry("etc/passwd", b"app:x:7:8::/srv:/none\n"))
    script = 'echo $A $(pwd) $(/busybox id -u) "$@"'
    config = dict(Env=["A=image"], WorkingDir="/srv", User="app", Cmd=["default"],
                  Entrypoint=["/busybox", "sh", "-c", script, "sh"])
    hutch.check("image", "import", "-", "app", input=new_docker_save(root, config=config))

    def run(*args):
        return hutch.check("run", "--image", "app", *args)

    assert run() == "image /srv 7 default"
    assert run("-e", "A=option", "-w", "/", "-u", "0", "--", "given") == "option / 0 given"
    assert run("--entrypoint", "/busybox", "--", "echo", "replaced") == "replaced"
    assert run("--entrypoint", "", "--", "/busybox", "echo", "dropped") == "dropped"


def test_monitor_is_jailed_and_ctrl_c_ends_it(hutch):
    with hutch.start("run", "--", *READY, start_new_session=True) as process:
        assert process.stdout.readline() == b"ready\n"
        (pid,) = hutch.monitors()
        proc = Path(f"/proc/{pid}")
        for kind in ("cgroup", "ipc", "mnt", "net", "pid", "uts"):
            assert os.readlink(proc / "ns" / kind) != os.readlink(f"/proc/self/ns/{kind}")
        status = (proc / "status").read_text()
        assert "CapEff:\t0000000000000000" in status
        has_own_users = os.readlink(proc / "ns/user") != os.readlink("/proc/self/ns/user")
        assert "Uid:\t0\t" not in status if os.geteuid() == 0 else has_own_users
        mounts = {m[4]: m[5] for m in map(str.split, (proc / "mountinfo").read_text().splitlines())}
        for shared in ("/hutch-vmm", "/root.img", "/disk.img", "/1-1.layer", "/memory"):
            assert mounts[shared].startswith("ro")

        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=DEADLINE_S) == (b"", b"")
        assert process.returncode == 130


def test_terminal_runs_an_interactive_shell_and_is_restored(hutch):
    with Terminal(30, 100) as terminal:
        before = terminal.modes
        process = terminal.start(hutch.program, "run", "-it", "--", "sh", env=hutch.env)
        terminal.wait_for(b"# ")
        terminal.type(b"echo $TERM $(stty size) $(tty); sh -c 'echo $((6 * 7))!; sleep 1000'\r")
        terminal.wait_for(b"xterm 30 100 /dev/pts/0\r\n42!")
        terminal.type(b"\x1a")
        terminal.wait_for(b"Stopped")
        terminal.type(b"kill -KILL $$\r")
        assert process.wait(DEADLINE_S) == 137
        assert terminal.modes == before


def test_kill_9_leaves_nothing(hutch):
    with hutch.start("run", "--", *READY) as process:
        assert process.stdout.readline() == b"ready\n"
        assert hutch.monitors()
        process.kill()
    wait_until(lambda: not hutch.processes(), "the keeper and the monitor to end")
    assert not hutch.litter()


def test_next_run_removes_a_sandbox_whose_keeper_was_killed(hutch):
    with hutch.start("run", "--name", "job", "--", *READY) as process:
        assert process.stdout.readline() == b"ready\n"
        os.kill(hutch.inspect("job")["keeper_pid"], signal.SIGKILL)
        assert b"keeper of sandbox 'job' has ended" in process.communicate(timeout=DEADLINE_S)[1]
        assert process.returncode == 125
    assert hutch.states() == {"job": "stopped"}
    assert hutch.check("run", "--name", "job", "--", "hostname") == "job"


def halting_kernel():
    """An Image whose code is `wfi` in a loop, or an ELF file of one segment with `hlt` in one."""
    if ARCH == "aarch64":
        return struct.pack("<2I6Q4sI", 0xD503207F, 0x17FFFFFF, 0, 4096, 0, 0, 0, 0, b"ARM\x64", 0)
    address, code = 16 << 20, b"\xf4\xeb\xfd"
    header = struct.pack("<16sHHIQQQI6H", b"\x7fELF\2\1\1", 2, 62, 1, address, 64, 0, 0, 64, 56, 1,
                         0, 0, 0)
    return header + struct.pack("<II6Q", 1, 5, 120, address, address, 3, 3, 1) + code


class TestGuestThatNeverBoots:
    @pytest.fixture(autouse=True)
    def install(self, hutch):
        hutch.install({"guest/vmlinux": halting_kernel()})

    def test_it_is_given_up_on(self, hutch):
        done = hutch("run", "--", "true", env=hutch.env | {"HUTCH_BOOT_TIMEOUT": "1s"})
        assert done.returncode == 125 and b"did not boot within 1 s" in done.stderr

    def test_a_signal_ends_the_wait(self, hutch):
        with hutch.start("run", "--", "true") as process:
            wait_until(hutch.monitors, "the monitor")
            process.terminate()
            assert process.communicate(timeout=DEADLINE_S) == (b"", b"")
            assert process.returncode == 143

    def test_the_monitors_death_is_reported(self, hutch):
        with hutch.start("run", "--", "true") as process:
            wait_until(lambda: list(hutch.home.glob(f"{JAIL}/vsock")), "the machine")
            os.kill(hutch.monitors()[0], signal.SIGKILL)
            assert b"killed by signal 9" in process.communicate(timeout=DEADLINE_S)[1]
            assert process.returncode == 125

    def test_create_whose_keeper_is_killed_leaves_no_sandbox(self, hutch):
        with hutch.start("create", "--name", "box") as process:
            wait_until(hutch.monitors, "the monitor")
            os.kill(hutch.inspect("box")["keeper_pid"], signal.SIGKILL)
            assert process.wait(DEADLINE_S) == 125
        assert not hutch.litter()

    def test_kill_9_at_any_step_of_the_start_leaves_no_monitor(self, hutch):
        def reached(step):
            # Unlike Path.glob(), this bears the removal of a directory meanwhile.
            return set(glob.glob(step, root_dir=hutch.home))

        for step in ("sandboxes/*", JAIL, f"{JAIL}/*.pid", f"{JAIL}/vsock"):
            old = reached(step)
            with hutch.start("run", "--", "true"):
                wait_until(lambda: reached(step) - old, step)
            wait_until(lambda: not hutch.processes(), "the keeper and the monitor to end")


def test_damaged_kernel_is_refused_with_its_cause(hutch):
    hutch.install({"guest/vmlinux": halting_kernel()[:62]})
    done = hutch("run", "--", "true")
    assert done.returncode == 125 and b"kernel" in done.stderr and b"/vmlinux" in done.stderr
