"""The hutch command, with a state directory of its own, and what it leaves on the host."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

from harness.monitor import BUILD, DEADLINE_S, wait_until

# In an installation, those with a slash are under lib/hutch.
FILES = ["hutch", "hutch-jailer", "hutch-vmm", "guest/vmlinux", "guest/initrd.img",
         "guest/rootfs.img", "./hutch-gateway", "./hutch-import"]


def link_entries(source, target):
    for entry in source.glob("*"):
        if not (target / entry.name).exists():
            shutil.copytree(entry, target / entry.name, copy_function=os.link)


class Hutch:
    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="hutch-", dir="/tmp"))
        self.program = BUILD / "hutch"
        # Awkward on purpose, and far too long for the address of a socket.
        self.home = self.directory / "a home: with, odd=marks" / ("x" * 150)
        self.env = {"PATH": os.defpath, "HUTCH_HOME": str(self.home), "HUTCH_CGROUP": "none"}
        self.user = {}
        self.prefix = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.remove_sandboxes()
        shutil.rmtree(self.directory)

    def remove_sandboxes(self):
        if names := [path.name for path in self.home.glob("sandboxes/*")]:
            self("rm", "--force", *names)

    def empty_cache(self):
        shutil.rmtree(self.home / "cache", ignore_errors=True)

    @contextlib.contextmanager
    def sharing_cache(self, pool):
        """Spares a boot: it starts with what other tests have cached, and leaves them its own."""
        link_entries(pool, self.home / "cache")
        yield self
        if self.program.parent == BUILD:
            link_entries(self.home / "cache", pool)

    def install(self, replacements=()):
        """From now on, uses a copy in the installed layout; some files get other contents."""
        self.empty_cache()
        for name in FILES:
            path = self.directory / ("lib/hutch" if "/" in name else "bin") / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if name in replacements:
                path.write_bytes(replacements[name])
            else:
                shutil.copy(BUILD / name, path)
        self.program = self.directory / "bin/hutch"

    def become(self, user):
        """From now on, runs as another user, given as Popen's keywords."""
        self.install()
        for path in [self.directory, *self.directory.rglob("*")]:
            os.lchown(path, user["user"], user["group"])
        self.user = user

    @contextlib.contextmanager
    def start(self, *args, **popen):
        defaults = dict(stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=self.env, cwd="/")
        command = [*self.prefix, self.program, *args]
        with subprocess.Popen(command, **defaults | self.user | popen) as process:
            try:
                yield process
            finally:
                process.kill()

    def __call__(self, *args, input=b"", **popen):
        with self.start(*args, **dict(stdin=PIPE) | popen) as process:
            output = process.communicate(input, DEADLINE_S)
        return subprocess.CompletedProcess(args, process.returncode, *output)

    def check(self, *args, **popen):
        """The output of a command that must succeed and say nothing else."""
        done = self(*args, **popen)
        assert (done.returncode, done.stderr.decode()) == (0, ""), (args, done.stderr)
        return done.stdout.decode().strip()

    def refusal(self, *args, **popen):
        done = self(*args, **popen)
        assert (done.returncode, done.stdout) == (125, b""), done.stderr
        return done.stderr.decode()

    def sh(self, name, script):
        return self.check("exec", name, "--", "sh", "-ec", script)

    def inspect(self, name):
        return json.loads(self.check("inspect", name))

    def audit(self, name, *events):
        """The records of a log: all, or those of some events."""
        records = map(json.loads, self.check("audit", "--json", name).splitlines())
        return [record for record in records if not events or record["event"] in events]

    def states(self):
        return {item["name"]: item["state"] for item in json.loads(self.check("ls", "--json"))}

    def litter(self):
        """What should be there only while a command runs, or a sandbox exists."""
        return [*self.home.glob("sandboxes/*"), *self.home.glob("tmp/*")]

    def monitors(self):
        """The ids of the live processes whose root is under this state directory."""
        def has_root_here(process):
            with contextlib.suppress(OSError):
                mounts = map(str.split, (process / "mountinfo").read_text().splitlines())
                return any(m[4] == "/" and self.directory.name in m[3] for m in mounts)

        return [int(p.name) for p in Path("/proc").glob("[0-9]*") if has_root_here(p)]

    def processes(self):
        """The monitors and the keepers, and any jailer that is on its way to making a monitor."""
        def belongs_here(process):
            with contextlib.suppress(OSError):
                return any(bytes(self.home) in (process / name).read_bytes()
                           for name in ("cmdline", "environ"))

        others = [int(p.name) for p in Path("/proc").glob("[0-9]*") if belongs_here(p)]
        return others + self.monitors()

    def assert_nothing_left(self):
        """After removing the sandboxes that the test has kept."""
        for name, state in self.states().items():
            assert not (self.home / "sandboxes" / name / "transient").exists(), (name, state)
            self.check("rm", name)
        assert self.litter() == []
        wait_until(lambda: not self.processes(), "the last keeper to end")


def plant(hutch, entry, **members):
    """Writes an entry that has only a record, and returns its directory."""
    directory = hutch.home / entry
    directory.mkdir(parents=True)
    record = dict(version=1, created="2001-02-03T04:05:06Z", spec=dict(cpus=1)) | members
    (directory / "record.json").write_text(json.dumps(record))
    return directory


@pytest.fixture(scope="session")
def cache_pool():
    with tempfile.TemporaryDirectory(prefix="hutch-cache-", dir="/tmp") as directory:
        yield Path(directory)


def checked_hutch(cache_pool):
    """Every test that uses one also checks that no process and no file is left."""
    with Hutch() as command, command.sharing_cache(cache_pool):
        yield command
        command.assert_nothing_left()


@pytest.fixture
def hutch(cache_pool):
    yield from checked_hutch(cache_pool)


@pytest.fixture(scope="module")
def module_hutch(cache_pool):
    """For a module whose tests share a sandbox."""
    yield from checked_hutch(cache_pool)
