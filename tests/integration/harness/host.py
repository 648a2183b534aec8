"""The host's own tools, and the storage that a test in the lab makes with them."""

import contextlib
import subprocess
from pathlib import Path

from harness.monitor import BUILD


def host(*command, **keywords):
    """The output of a command that must succeed: text, unless the keywords say otherwise."""
    result = subprocess.run([*map(str, command)], stdout=subprocess.PIPE,
                            **dict(text=True) | keywords)
    assert result.returncode == 0, result
    return result.stdout


class Storage(contextlib.ExitStack):
    """Makes file systems and loop devices, and takes them down again."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        if not Path("/dev/loop-control").exists():
            host("/sbin/insmod", BUILD / "guest/debian/lab-modules/loop.ko")

    def mount(self, name, *arguments):
        path = self.directory / name
        path.mkdir()
        host("mount", *arguments, path)
        self.callback(host, "umount", "--lazy", path)
        return path

    def loop_device(self, file, *arguments):
        device = host("/sbin/losetup", "--find", "--show", *arguments, file).strip()
        self.callback(host, "/sbin/losetup", "--detach", device)
        return Path(device)
