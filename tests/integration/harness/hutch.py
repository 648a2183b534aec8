"""The hutch command, with a state directory of its own, and what it leaves on the host."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

from harness.monitor import BUILD, DEADLINE_S

FILES = ["hutch", "hutch-jailer", "hutch-vmm", "guest/vmlinux", "guest/rootfs.img"]


class Hutch:
    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="hutch-", dir="/tmp"))
        self.program = BUILD / "hutch"
        # Awkward on purpose, and far too long for the address of a socket.
        self.home = self.directory / "a home: with, odd=marks" / ("x" * 150)
        self.env = {"PATH": os.defpath, "HUTCH_HOME": str(self.home)}
        self.user = {}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        shutil.rmtree(self.directory)

    def install(self, replacements=()):
        """From now on, uses a copy in the installed layout; some files get other contents."""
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
            os.chown(path, user["user"], user["group"])
        self.user = user

    @contextlib.contextmanager
    def start(self, *args, **popen):
        defaults = dict(stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=self.env, cwd="/")
        with subprocess.Popen([self.program, *args], **defaults | self.user | popen) as process:
            try:
                yield process
            finally:
                process.kill()

    def __call__(self, *args, input=b"", **popen):
        with self.start(*args, **dict(stdin=PIPE) | popen) as process:
            output = process.communicate(input, DEADLINE_S)
        return subprocess.CompletedProcess(args, process.returncode, *output)

    def jails(self):
        return list(self.home.glob("jails/*"))

    def monitors(self):
        """The ids of the live processes whose root is under this state directory."""
        def has_root_here(process):
            with contextlib.suppress(OSError):
                mounts = map(str.split, (process / "mountinfo").read_text().splitlines())
                return any(m[4] == "/" and self.directory.name in m[3] for m in mounts)

        return [int(p.name) for p in Path("/proc").glob("[0-9]*") if has_root_here(p)]

    def processes(self):
        """The monitors, and any jailer that is on its way to making one."""
        def is_jailer(process):
            with contextlib.suppress(OSError):
                return bytes(self.home) in (process / "cmdline").read_bytes()

        return [int(p.name) for p in Path("/proc").glob("[0-9]*") if is_jailer(p)] + self.monitors()


@pytest.fixture
def hutch():
    """Every test that uses it also checks that no monitor and no jail is left."""
    with Hutch() as command:
        yield command
        assert (command.processes(), command.jails()) == ([], [])
