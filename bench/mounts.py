"""The same work on a mount and on the sandbox's own disk, timed inside one Debian sandbox."""

import atexit
import functools
import shutil
from pathlib import Path

from bench.monitors import BUILD
from bench.process import lasting_directory, shared_directory
from bench.sandboxes import hutch

MOUNT, DISK = "/mount", "/disk"
IMAGE = BUILD / "debian-image"

# Made on the disk, with its files in a pack as a clone has them.
REPOSITORY = """
    test -e /repository.tar || (
        cd $(mktemp -d); tar xf /tree.tar; git init -q --template=
        git -c core.bigFileThreshold=1 add .; git -c user.name=a -c user.email=a commit -qm a
        tar cf /repository.tar .)
    test -e .git || { tar xf /repository.tar; git status >/dev/null; }"""


@functools.cache
def sandbox() -> str:
    """It lasts as long as this process."""
    shared = lasting_directory()
    image = shared_directory() / "images/debian"
    image.mkdir(parents=True)
    shutil.copy(IMAGE / "record.json", image)
    (image / "root.img").symlink_to((IMAGE / "root.img").resolve())
    name = hutch("create", "--image=debian", "--cold", f"--mount={shared}:{MOUNT}",
                 "--unprotect=.git").strip()
    atexit.register(hutch, "rm", name)
    hutch("exec", name, "--", "sh", "-ec", f"mkdir {DISK}; tar cf /tree.tar -C /usr/include linux")
    return name


def timed(place: str, preparation: str, command: str) -> float:
    script = f"cd {place}\n{preparation}; date +%s%N; {command} >/dev/null; date +%s%N"
    began_ns, ended_ns = map(int, hutch("exec", sandbox(), "--", "sh", "-ec", script).split())
    return (ended_ns - began_ns) / 1e6


def unpack(place: str, directory: Path) -> float:
    return timed(place, "cd $(mktemp -d -p .)", "tar xf /tree.tar --no-same-owner")


def git_status(place: str, directory: Path) -> float:
    """The pause outlasts the time for which the guest keeps a mount's names."""
    return timed(place, f"{REPOSITORY}; sleep 1", "git status")
