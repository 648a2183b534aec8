"""Snapshots: taking and loading them, and reading their files as docs/snapshots.md describes."""

import errno
import os
import struct
import subprocess
import sys
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

PAGE = os.sysconf("SC_PAGE_SIZE")


@dataclass
class Snapshot:
    state: Path
    memory: Path

    @classmethod
    def named(cls, directory, name):
        return cls(Path(directory, f"{name}.state"), Path(directory, f"{name}.mem"))

    def with_memory(self, path):
        return replace(self, memory=path)

    def create_body(self, type="Full", **fields):
        paths = dict(snapshot_path=self.state, mem_file_path=self.memory)
        return dict(snapshot_type=type) | paths | fields

    def load_body(self, **fields):
        backend = dict(backend_type="File", backend_path=self.memory)
        return dict(snapshot_path=self.state, mem_backend=backend, resume_vm=True) | fields

    def take(self, monitor, type="Full", live=False, resume=True, **fields):
        """Pauses around the save, unless it is live."""
        if live:
            fields["live"] = True
        else:
            monitor.patch("/vm", {"state": "Paused"})
        reply = monitor.request("PUT", "/snapshot/create", self.create_body(type, **fields))
        assert reply.status == (200 if live or "drives" in fields else 204), reply.body
        if resume and not live:
            monitor.patch("/vm", {"state": "Resumed"})
        return self

    def load(self, monitor, **fields):
        monitor.put("/snapshot/load", self.load_body(**fields))
        return monitor

    def refusal(self, monitor, **fields):
        """The message of a load that must fail, and take the monitor with it."""
        fault = monitor.request("PUT", "/snapshot/load", self.load_body(**fields)).fault
        assert monitor.wait() == 1
        return fault


def data_ranges(path):
    """The (start, end) of each run of a file that is not a hole."""
    ranges = [(0, 0)]
    with open(path, "rb", buffering=0) as file:
        try:
            while True:
                start = file.seek(ranges[-1][1], os.SEEK_DATA)
                ranges.append((start, file.seek(start, os.SEEK_HOLE)))
        except OSError as error:
            assert error.errno == errno.ENXIO
    return ranges[1:]


def data_size(path):
    return sum(end - start for start, end in data_ranges(path))


def read_range(path, start, length):
    with open(path, "rb") as file:
        return os.pread(file.fileno(), length, start)


def merge(base, *diffs):
    """Writes each diff's data over the base, which need not exist."""
    with open(os.open(base, os.O_WRONLY | os.O_CREAT), "wb") as file:
        for diff in diffs:
            file.truncate(os.path.getsize(diff))
            with open(diff, "rb") as source:
                for start, end in data_ranges(diff):
                    os.pwrite(file.fileno(), os.pread(source.fileno(), end - start, start), start)
    return base


def same_bytes(one, other):
    return os.path.getsize(one) == os.path.getsize(other) and all(
        read_range(one, start, end - start) == read_range(other, start, end - start)
        for start, end in data_ranges(one) + data_ranges(other))


class Records(list):
    """A list of [tag, body]. A body is bytes until it is opened as records of its own."""

    @classmethod
    def parse(cls, data):
        records = cls()
        while data:
            tag, length = struct.unpack_from("<HI", data)
            records.append([tag, bytearray(data[6:6 + length])])
            data = data[6 + length:]
        return records

    def __bytes__(self):
        bodies = [(tag, bytes(body)) for tag, body in self]
        return b"".join(struct.pack("<HI", tag, len(body)) + body for tag, body in bodies)

    def record(self, *tags):
        """The first record with each tag in turn, from the outside in."""
        record = next(record for record in self if record[0] == tags[0])
        if len(tags) == 1:
            return record
        if not isinstance(record[1], Records):
            record[1] = Records.parse(record[1])
        return record[1].record(*tags[1:])

    def get(self, *tags):
        return self.record(*tags)[1]

    def get_integer(self, *tags):
        return int.from_bytes(self.get(*tags), "little")

    def set(self, tags, value):
        self.record(*tags)[1] = value.to_bytes(8, "little") if isinstance(value, int) else value


class StateFile:
    """A state file, to be changed and written back with a valid checksum."""

    HEADER = struct.Struct("<8sIIQ")
    MACHINE, BOOT, STAMPS, ARCH, SERIAL, VIRTIO = range(1, 7)
    DRIVE, INTERFACE, VSOCK, ENTROPY = range(0x100, 0x104)
    MMDS = 0x200
    COUNTER_HZ, REGISTERS = (ARCH, 1, 1), (ARCH, 2, 1)  # on aarch64

    def __init__(self, path):
        data = Path(path).read_bytes()
        self.magic, self.version, self.architecture, size = self.HEADER.unpack_from(data)
        assert size == len(data) and data[-4:] == struct.pack("<I", zlib.crc32(data[:-4]))
        self.records = Records.parse(data[self.HEADER.size:-4])

    def write(self, path):
        body = bytes(self.records)
        size = self.HEADER.size + len(body) + 4
        data = self.HEADER.pack(self.magic, self.version, self.architecture, size) + body
        Path(path).write_bytes(data + struct.pack("<I", zlib.crc32(data)))


class PageServer(subprocess.Popen):
    """page_server.py, in a process that is killed at the end of its `with`."""

    def __init__(self, socket_path, memory, *options):
        script = Path(__file__).with_name("page_server.py")
        super().__init__([sys.executable, script, socket_path, memory, *options],
                         stdout=subprocess.PIPE, text=True)
        self.backend = dict(backend_type="Uffd", backend_path=socket_path)
        assert self.stdout.readline() == "listening\n"

    def __exit__(self, *exception):
        self.kill()
        super().__exit__(*exception)


@pytest.fixture
def snapshots(tmp_path):
    """Names a Snapshot in a temporary directory."""
    return lambda name: Snapshot.named(tmp_path, name)
