"""What the replays of orchestrators share. They change their host, so they run in the lab."""

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path

from harness import agent
from harness.host import host
from harness.linux import Guest
from harness.monitor import VMM, wait_until


class Host(contextlib.ExitStack):
    """A `directory` with the monitor in it as `firecracker`. All that it sets up is undone."""

    def __init__(self):
        super().__init__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        self.firecracker = Path(shutil.copy(VMM, self.directory / "firecracker"))

    def make_netns(self, name, taps):
        """`taps` maps each one's name to its address and prefix length. Returns the path."""
        host("ip", "netns", "add", name)
        self.callback(host, "ip", "netns", "delete", name)
        host("ip", "-netns", name, "-batch", "-", input="".join(
            f"tuntap add {tap} mode tap user 0 group 0\n"
            f"address add {address} dev {tap}\n"
            f"link set {tap} up\n" for tap, address in taps.items()))
        return Path("/run/netns", name)

    def make_ext4(self, name, script):
        """A root with busybox, and that script as /init."""
        tree, image = self.directory / f"{name}.tree", self.directory / name
        for directory in "bin", "dev", "proc", "sys":
            (tree / directory).mkdir(parents=True)
        shutil.copy(shutil.which("busybox"), tree / "bin")
        # Once /proc is there, the shell finds the other commands by itself.
        for command in "mount", "sh":
            (tree / "bin" / command).symlink_to("busybox")
        (tree / "init").write_text(f"#!/bin/sh -e\nmount -t proc proc /proc\n{script}")
        (tree / "init").chmod(0o755)
        host("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", tree, image, "8M")
        return image

    def make_disk(self, name, contents):
        """Of whole sectors."""
        path = self.directory / name
        path.write_bytes(contents + bytes(-len(contents) % 512))
        return path

    def make_fifo(self, path, mode):
        """Returns it open for reading."""
        os.mkfifo(path, mode)
        return self.enter_context(open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0))


def read_metrics(fifo):
    """The lines that wait in a FIFO."""
    return [json.loads(line) for line in (fifo.read() or b"").splitlines()]


def total(metrics, group, key):
    return sum(line[group][key] for line in metrics)


class Agent(Guest):
    """The agent of a guest that someone else has started, and will stop."""

    def __init__(self, process, vsock_path, port=agent.PORT):
        self.process, self.vsock_path, self.port = process, vsock_path, port
        wait_until(self._dial, "the agent").close()

    def _dial(self):
        assert not self.process.has_ended(0), "the monitor ended"
        return agent.dial(self.vsock_path, self.port)
