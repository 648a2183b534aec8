"""hutch-jailer, with the probe of tests/probe/ or any other program in the monitor's place."""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.monitor import BUILD, DEADLINE_S
from harness.proc import status_of

JAILER = BUILD / "hutch-jailer"
PROBE = BUILD / "tests/probe/probe"

UID, GID = 61234, 61235
ORDINARY_USER = dict(user=UID, group=GID, extra_groups=[])


def user_with_kvm():
    return ORDINARY_USER | dict(extra_groups=[os.stat("/dev/kvm").st_gid])


def _host_can_make_every_jail():
    if os.geteuid() != 0 or os.statvfs("/tmp").f_flag & (os.ST_NODEV | os.ST_NOEXEC):
        return False
    attempts = [(["unshare", "--mount", "true"], {}),
                (["unshare", "--map-root-user", "--mount", "true"], ORDINARY_USER)]
    return all(subprocess.run(command, capture_output=True, cwd="/", **user).returncode == 0
               for command, user in attempts)


# The marks for a module of jail tests: they run in the lab unless they can run here.
NEEDS_PRIVILEGE = [] if _host_can_make_every_jail() else [pytest.mark.lab]


class Process:
    """A process that need not be our child."""

    def __init__(self, pid):
        self.pid = pid
        self.proc = Path(f"/proc/{pid}")
        self.pidfd = os.pidfd_open(pid)

    def status(self, field):
        return status_of(self.pid)[field]

    def namespace(self, kind):
        return os.readlink(self.proc / "ns" / kind)

    def signal(self, number):
        signal.pidfd_send_signal(self.pidfd, number)

    def has_ended(self, timeout=DEADLINE_S):
        return bool(select.select([self.pidfd], [], [], timeout)[0])

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            self.signal(signal.SIGKILL)
        assert self.has_ended()
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_PIDFD, self.pidfd, os.WEXITED)
        os.close(self.pidfd)


class Probe:
    """The probe, on pipes to the process that was started for it."""

    def __init__(self, command, **popen):
        self.launched = subprocess.Popen([*map(str, command)], stdin=subprocess.PIPE, text=True,
                                         stdout=subprocess.PIPE, **popen)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.launched.kill()
        self.launched.__exit__(*exception)

    def ask(self, *words):
        """The answer to a command, or None if the probe died of it."""
        print(*words, file=self.launched.stdin, flush=True)
        return self.answer()

    def answer(self):
        line = self.launched.stdout.readline()
        assert line != "unknown\n"
        return line.strip() if line else None


class Jail(contextlib.ExitStack):
    """
    A `directory` that any user can reach, with the jailer, the `program` and the `base` of a jail
    whose root will be `root`. With `rootless`, an ordinary user runs the jailer.
    """

    def __init__(self, program=PROBE, rootless=False, id="vm"):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp(prefix="hutch-", dir="/tmp"))
        self.callback(shutil.rmtree, self.directory)
        self.directory.chmod(0o755)
        self.jailer = Path(shutil.copy(JAILER, self.directory))
        self.program = Path(shutil.copy(program, self.directory))
        self.rootless = rootless
        self.id = id
        self.base = self.directory / "jails"
        self.root = self.base / self.program.name / id / "root"
        self.pid_file = self.root / f"{self.program.name}.pid"
        self.user = ORDINARY_USER if rootless else {}
        self.make_directory(self.base)

    def make_directory(self, path):
        """Makes a directory and its parents, for the jail's user."""
        if not path.exists():
            self.make_directory(path.parent)
            path.mkdir()
            os.chown(path, UID, GID)
        return path

    def make_file(self, path, text):
        """Makes a file that the jail's user may write to."""
        self.make_directory(path.parent)
        path.write_text(text)
        os.chown(path, UID, GID)
        return path

    def command(self, *flags, **replacements):
        """`replacements` change the usual flags; None leaves one out."""
        usual = dict(id=self.id, exec_file=self.program, chroot_base_dir=self.base)
        usual |= {} if self.rootless else dict(uid=UID, gid=GID)
        words = [self.jailer, *["--rootless"] * self.rootless]
        for name, value in (usual | replacements).items():
            words += [] if value is None else ["--" + name.replace("_", "-"), value]
        return [*map(str, words), *map(str, flags)]

    def run(self, *flags, prefix=(), popen=(), **replacements):
        """Waits for the process that it starts, and for all that hold its output."""
        return subprocess.run([*prefix, *self.command(*flags, **replacements)], text=True,
                              stdin=subprocess.DEVNULL, capture_output=True, timeout=DEADLINE_S,
                              **self.user | dict(popen))

    def refusal(self, *flags, **keywords):
        """The message of a run that must fail."""
        result = self.run(*flags, **keywords)
        assert (result.returncode, result.stdout) == (1, ""), result
        assert result.stderr.startswith("hutch-jailer: ") and result.stderr.count("\n") == 1
        return result.stderr

    def start(self, *flags, prefix=(), popen=(), **replacements):
        """Returns the Probe once it answers."""
        command = [*prefix, *self.command(*flags, **replacements)]
        probe = self.enter_context(Probe(command, **self.user | dict(popen)))
        assert probe.ask("hostname"), "the probe did not start"
        return probe

    def process(self):
        """What the pid file names. It is killed when the jail is closed."""
        process = Process(int(self.pid_file.read_text()))
        self.callback(process.close)
        return process


class Namespaces:
    """Mount and network namespaces that stand in for the host's, for a test to change."""

    def __init__(self, stack):
        command = ["unshare", "--mount", "--net", "sh", "-c", "echo; exec cat"]
        holder = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert holder.stdout.readline()
        self.proc = Path(f"/proc/{holder.pid}")
        self.prefix = ["nsenter", f"--target={holder.pid}", "--mount", "--net"]

    def run(self, script):
        return subprocess.check_output([*self.prefix, "sh", "-ec", script], text=True)


@pytest.fixture
def jail():
    with Jail() as jail:
        yield jail


@pytest.fixture(params=["root", "rootless"])
def any_jail(request):
    with Jail(rootless=request.param == "rootless") as jail:
        yield jail


@pytest.fixture
def stand_in_host():
    with contextlib.ExitStack() as stack:
        yield Namespaces(stack)
