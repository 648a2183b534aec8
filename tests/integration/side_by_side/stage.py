"""Where one monitor after another goes through a sequence."""

import contextlib
import io
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.bare import BARE_KERNEL, BareGuest
from harness.monitor import wait_until

# Most of a sequence's time is spent waiting for the kernel to take down a VM or a TAP.
AT_ONCE = 8

DISKS = {"disk": 4096, "disk2": 8192, "empty": 0}


class Stage(contextlib.ExitStack):
    """
    A directory with `kernel`, `directory` and the DISKS, in which the program goes by the name
    `firecracker`. Each process has a network namespace of its own, and may make TAPs there.
    """

    def __init__(self, program):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp(prefix="hutch-", dir="/tmp"))
        self.callback(shutil.rmtree, self.directory)
        self.callback(self.stop)
        self.monitor = self.connection = None
        (self.directory / "firecracker").symlink_to(program)
        (self.directory / "kernel").symlink_to(BARE_KERNEL)
        (self.directory / "directory").mkdir()
        for name, size in DISKS.items():
            (self.directory / name).write_bytes(bytes(size))

    def stop(self):
        for part in filter(None, (self.connection, self.monitor)):
            part.close()
        self.monitor = self.connection = None
        for name in ("api", "vsock"):
            (self.directory / name).unlink(missing_ok=True)

    def launch(self, *flags):
        self.stop()
        self.monitor = BareGuest(
            *flags, command=["unshare", "--map-root-user", "--net", "./firecracker"],
            socket_path=self.directory / "api", cwd=self.directory, wait=False)

    def _try_to_connect(self):
        # Firecracker's socket is there a moment before it listens.
        with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
            return self.monitor.connect()
        assert self.monitor.process.poll() is None, self.monitor.console

    def connect(self):
        """The one connection to the monitor, which is launched if none has been."""
        if not self.monitor:
            self.launch("--api-sock", "api")
        self.connection = self.connection or wait_until(self._try_to_connect, "the API")
        return self.connection

    def request(self, method, path, body):
        return self.connect().request(method, path, body)

    def guest(self):
        """The monitor, once its guest takes commands."""
        self.monitor.wait_for_console("shell:\n")
        return self.monitor


def perform(program, steps):
    """The outcome of each step. One that breaks down has its exception's text, as do the rest."""
    outcomes = []
    with Stage(program) as stage:
        try:
            for step in steps:
                outcomes.append(step.act(stage))
        except (AssertionError, OSError) as error:
            outcomes += [f"broke down: {error}"] * (len(steps) - len(outcomes))
    return outcomes


def perform_all(program, sequences):
    """The outcomes of each sequence, by its name."""
    # A Monitor prints its console as it closes.
    with contextlib.redirect_stdout(io.StringIO()), ThreadPoolExecutor(AT_ONCE) as pool:
        return dict(zip(sequences, pool.map(lambda s: perform(program, s), sequences.values())))
