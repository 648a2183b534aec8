"""A Linux guest that has each kind of drive twice, once on each engine."""

import hashlib
import random
import re
from dataclasses import dataclass
from pathlib import Path

from harness.host import host
from harness.linux import Guest

ENGINES = ["Sync", "Async"]


def noise(size, seed):
    return random.Random(seed).randbytes(size)


def md5(data):
    return hashlib.md5(data).hexdigest()


@dataclass
class Drive:
    path: Path  # what the monitor is given
    file: Path  # where the contents end up: the same, unless `path` is a loop device
    options: dict
    name: str = ""

    @property
    def device(self):
        return f"/dev/{self.name}"


class GuestWithDrives(Guest):
    """`makers` maps a kind to a function from a drive's id to a Drive."""

    def __init__(self, makers, **options):
        self.drives = {}
        bodies = []
        for engine in ENGINES:
            for kind, make in makers.items():
                drive_id = f"{kind}_{engine}"
                drive = self.drives[kind, engine] = make(drive_id)
                drive.name = "vd" + chr(ord("b") + len(bodies))
                bodies.append(dict(drive_id=drive_id, path_on_host=drive.path, io_engine=engine,
                                   **drive.options))
        super().__init__(drives=bodies, **options)
        self._fallocate = None

    def attribute(self, drive, name):
        return self.check(f"cat /sys/block/{drive.name}/{name}")

    def checksum(self, drive):
        """Of the whole drive, past the guest's cache."""
        return self.check(f"dd if={drive.device} bs=1M iflag=direct | md5sum").split()[0]

    def write(self, drive, data, flags=""):
        """Writes at the start, past the guest's cache. Returns an agent.Result."""
        return self.run(f"dd of={drive.device} bs=1M iflag=fullblock oflag=direct {flags}", data)

    def write_zeroes(self, drive, offset, length, unmap):
        """Busybox cannot ask for this, so the guest borrows the host's fallocate and C library."""
        if not self._fallocate:
            libraries = re.findall(r"/\S+", host("ldd", "/usr/bin/fallocate"))
            for file in ["/usr/bin/fallocate", *libraries]:
                self.install(file, f"/tmp/{Path(file).name}")
            loader = next(Path(file).name for file in libraries if "/ld-" in file)
            self._fallocate = f"/tmp/{loader} --library-path /tmp /tmp/fallocate"
        mode = "--punch-hole" if unmap else "--zero-range"
        self.check(f"{self._fallocate} {mode} -o {offset} -l {length} {drive.device}")
