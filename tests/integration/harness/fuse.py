"""The server of a mount as a plain process, and a client that speaks FUSE to it directly.

The client is written from <linux/fuse.h>. It makes none of the checks that a guest's kernel makes
before it sends a request, so it is what root in a guest can be.
"""

import enum
import errno
import os
import socket
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.monitor import BUILD, DEADLINE_S

SERVER = BUILD / "tests/peers/files"
ROOT = 1
IN_HEADER, OUT_HEADER = struct.Struct("<IIQQIIII"), struct.Struct("<IiQ")
ATTRIBUTES = struct.Struct("<6Q10I")
EXCHANGE, WHITEOUT = 2, 4

Op = enum.IntEnum("Op", dict(
    LOOKUP=1, FORGET=2, GETATTR=3, SETATTR=4, READLINK=5, SYMLINK=6, MKNOD=8, MKDIR=9, UNLINK=10,
    RMDIR=11, LINK=13, OPEN=14, READ=15, WRITE=16, STATFS=17, RELEASE=18, SETXATTR=21, OPENDIR=27,
    READDIR=28, ACCESS=34, CREATE=35, FALLOCATE=43, RENAME2=45))
Event = enum.IntEnum("Event", "CREATED WRITTEN MODE_CHANGED RENAMED REMOVED LINKED REFUSED "
                     "REFUSED_HIDDEN REFUSED_PROTECTED REFUSED_LINKED REFUSED_MOVE")


class Server:
    """Serves `directory` on the socket at `path`. `user` is the id to start it with."""

    def __init__(self, directory, path, *options, user=None):
        self.directory, self.path = directory, path
        self.reports = tempfile.TemporaryFile()
        with socket.socket(socket.AF_UNIX) as listener, open(SERVER, "rb") as program:
            listener.bind(str(path))
            listener.listen()
            # By descriptor, since the user may have no way into the checkout.
            self.process = subprocess.Popen(
                [f"/proc/self/fd/{program.fileno()}", "--directory", directory, *options],
                stdin=listener, stdout=self.reports, stderr=subprocess.PIPE, user=user, group=user,
                extra_groups=None if user is None else [], pass_fds=[program.fileno()])

    def stop(self):
        """Returns whether it was still running."""
        survived = self.process.poll() is None
        self.process.kill()
        self.process.communicate()
        self.reports.close()
        self.path.unlink()
        return survived

    @property
    def events(self):
        data, events = os.pread(self.reports.fileno(), 1 << 24, 0), []
        while data:
            kind, length = struct.unpack_from("<II", data)
            events.append((Event(kind), *map(os.fsdecode, data[8:8 + length].split(b"\0"))))
            data = data[8 + length:]
        return events


@dataclass
class Attributes:
    inode: int
    size: int
    mode: int
    uid: int
    gid: int

    @classmethod
    def unpack(cls, data, offset):
        fields = ATTRIBUTES.unpack_from(data, offset)
        return cls(fields[0], fields[1], fields[9], fields[11], fields[12])


def strings(*names):
    return b"".join(os.fsencode(name) + b"\0" for name in names)


class Client:
    """Methods take a node's id, or a path to look up. They raise OSError as the server answers."""

    def __init__(self, server):
        self.server = server
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(server.path))
        self.socket.settimeout(DEADLINE_S)
        self.reader = self.socket.makefile("rb")
        self.uid = self.gid = 0

    def close(self):
        self.reader.close()
        self.socket.close()

    def message(self, op, node, body=b""):
        return IN_HEADER.pack(IN_HEADER.size + len(body), op, 2, node, self.uid, self.gid, 1,
                              0) + body

    def receive(self):
        length, error, _ = OUT_HEADER.unpack(self.reader.read(OUT_HEADER.size))
        body = self.reader.read(length - OUT_HEADER.size)
        if error:
            assert not body
            raise OSError(-error, errno.errorcode[-error])
        return body

    def call(self, op, node, body=b""):
        self.socket.sendall(self.message(op, self.node(node), body))
        return self.receive()

    def entry(self, op, node, body):
        return struct.unpack_from("<Q", self.call(op, node, body))[0]

    def lookup(self, directory, name):
        return self.entry(Op.LOOKUP, directory, strings(name))

    def node(self, path):
        if isinstance(path, int):
            return path
        node = ROOT
        for name in filter(None, path.split("/")):
            node = self.lookup(node, name)
        return node

    def place(self, path):
        """A path as (its directory's node, its name). Such a pair is passed on as it is."""
        directory, name = path if isinstance(path, tuple) else os.path.split(path)
        return self.node(directory), name

    def named(self, op, path, arguments=b"", *more):
        directory, name = self.place(path)
        return self.call(op, directory, arguments + strings(name, *more))

    def stat(self, node):
        return Attributes.unpack(self.call(Op.GETATTR, node, bytes(16)), 16)

    def setattr(self, node, valid, size=0, mode=0, uid=0, mtime=0):
        self.call(Op.SETATTR, node, struct.pack("<II6Q8I", valid, 0, 0, size, 0, 0, mtime, 0,
                                                0, 0, 0, mode, 0, uid, uid, 0))

    def chmod(self, node, mode):
        self.setattr(node, 1, mode=mode)

    def chown(self, node, uid):
        self.setattr(node, 2 | 4, uid=uid)

    def truncate(self, node, size=0):
        self.setattr(node, 8, size=size)

    def touch(self, node, mtime=1):
        self.setattr(node, 32, mtime=mtime)

    def open(self, node, flags=os.O_RDONLY, op=Op.OPEN):
        """Returns (node, handle)."""
        node = self.node(node)
        return node, self.entry(op, node, struct.pack("<II", flags, 0))

    def create(self, path, mode=0o644, flags=os.O_WRONLY):
        reply = self.named(Op.CREATE, path, struct.pack("<4I", flags, mode, 0, 0))
        return struct.unpack_from("<Q", reply)[0], struct.unpack_from("<Q", reply, 128)[0]

    def release(self, file):
        self.call(Op.RELEASE, file[0], struct.pack("<Q16x", file[1]))

    def read(self, file, offset=0, size=4096, op=Op.READ):
        return self.call(op, file[0], struct.pack("<QQI20x", file[1], offset, size))

    def write(self, file, data, offset=0):
        self.call(Op.WRITE, file[0], struct.pack("<QQI20x", file[1], offset, len(data)) + data)

    def contents(self, node):
        return self.read(self.open(node))

    def listing(self, node):
        directory, names, offset = self.open(node, op=Op.OPENDIR), [], 0
        while data := self.read(directory, offset, op=Op.READDIR):
            while data:
                _, offset, length, _ = struct.unpack_from("<QQII", data)
                names.append(os.fsdecode(data[24:24 + length]))
                data = data[(24 + length + 7) & ~7:]
        return sorted(name for name in names if name not in (".", ".."))

    def mkdir(self, path, mode=0o755):
        self.named(Op.MKDIR, path, struct.pack("<II", mode, 0))

    def mknod(self, path, mode, device=0):
        self.named(Op.MKNOD, path, struct.pack("<4I", mode, device, 0, 0))

    def symlink(self, target, path):
        self.named(Op.SYMLINK, path, b"", target)

    def link(self, old, path):
        self.named(Op.LINK, path, struct.pack("<Q", self.node(old)))

    def unlink(self, path):
        self.named(Op.UNLINK, path)

    def rmdir(self, path):
        self.named(Op.RMDIR, path)

    def rename(self, old, new, flags=0):
        directory, name = self.place(new)
        self.named(Op.RENAME2, old, struct.pack("<QII", directory, flags, 0), name)


def fails(code, function, *arguments):
    with pytest.raises(OSError) as caught:
        function(*arguments)
    assert errno.errorcode[caught.value.errno] == errno.errorcode[code]


def populate(top, files):
    """Writes {path: text} under `top`."""
    for path, text in files.items():
        (top / path).parent.mkdir(parents=True, exist_ok=True)
        (top / path).write_text(text)


def survey(top):
    """All that a change under `top` would show in."""
    return {path: (status.st_mode, status.st_ino, status.st_nlink, status.st_mtime_ns,
                   path.read_bytes() if path.is_file() else None)
            for path in top.rglob("*") for status in [path.lstat()]}


@pytest.fixture
def scratch():
    """A directory with a short path that any user can enter."""
    with tempfile.TemporaryDirectory(prefix="hutch-", dir="/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name).resolve()


@pytest.fixture
def project(scratch):
    """An empty directory to mount, beside a file named `outside`."""
    (scratch / "outside").write_text("outside")
    (scratch / "project").mkdir()
    return scratch / "project"


@pytest.fixture
def serve(scratch, project):
    """Starts a server with some options, by default of `project`, and returns a Client of it."""
    clients = []

    def serve(*options, directory=project, user=None):
        clients.append(Client(Server(directory, scratch / f"socket-{len(clients)}", *options,
                                     user=user)))
        return clients[-1]

    yield serve
    for client in clients:
        client.close()
    assert all([client.server.stop() for client in clients]), "a server has died"
