"""
A small internet with no route out, for a gateway to connect to: addresses, servers and DNS, in a
network namespace of their own. And the gateway itself, with the test as its keeper and its guest.
"""

import contextlib
import ctypes
import os
import socket
import struct
import subprocess
import tempfile
import threading
from collections import namedtuple
from pathlib import Path

import pytest

from harness.monitor import BUILD, DEADLINE_S
from harness.tap import ip

# Making a network namespace takes root, which everyone is in the lab.
NEEDS_ROOT = [pytest.mark.lab] if os.geteuid() else []

PUBLIC, PUBLIC_2, PUBLIC_V6 = "203.0.113.1", "203.0.113.2", "2001:db8::1"
PRIVATE, LINK_LOCAL, PRIVATE_V6 = "10.11.12.13", "169.254.77.1", "fd00:77::1"
NAME_SERVER = "203.0.113.53"

CLONE_NEWNET = 0x40000000
libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def in_network(path=None):
    """Moves this thread, and what it starts, to that network namespace or to a new one."""
    with open("/proc/thread-self/ns/net") as before, open(path or os.devnull) as target:
        failed = libc.setns(target.fileno(), CLONE_NEWNET) if path else libc.unshare(CLONE_NEWNET)
        assert not failed, os.strerror(ctypes.get_errno())
        try:
            yield
        finally:
            assert libc.setns(before.fileno(), CLONE_NEWNET) == 0


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def in_background(function, *args):
    def run():
        with contextlib.suppress(OSError):
            function(*args)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def read_all(stream):
    return b"".join(iter(lambda: stream.recv(1 << 20), b""))


def read_exactly(stream, length):
    data = b""
    while len(data) < length:
        more = stream.recv(length - len(data))
        assert more, f"the stream ended after {data!r}"
        data += more
    return data


def echo(stream):
    with stream:
        while data := stream.recv(1 << 16):
            stream.sendall(data)


def close(listener):
    """Shutting it down wakes a thread that waits on it."""
    with contextlib.suppress(OSError):
        listener.shutdown(socket.SHUT_RDWR)
    listener.close()


class Internet:
    def __init__(self):
        ip("link set lo up")
        for address in (PUBLIC, PUBLIC_2, PUBLIC_V6, PRIVATE, LINK_LOCAL, PRIVATE_V6, NAME_SERVER):
            ip(f"address add {address} dev lo" + (" nodad" if ":" in address else ""))
        # A name's addresses, or a function that gives them. For None, there is no reply.
        self.records = {}
        self.questions = []
        self.sockets = [socket.socket(type=socket.SOCK_DGRAM)]
        self.sockets[0].bind((NAME_SERVER, 53))
        in_background(self._serve_names, self.sockets[0])

    def _serve_names(self, server):
        while (received := server.recvfrom(512))[0]:
            query, client = received
            labels, end = [], 12
            while query[end]:
                labels.append(query[end + 1:end + 1 + query[end]].decode())
                end += 1 + query[end]
            name, kind = ".".join(labels).lower(), query[end + 1:end + 5]
            family = socket.AF_INET if kind[1] == 1 else socket.AF_INET6
            self.questions.append(name)
            found = self.records.get(name, [])
            if found is None:
                continue
            found = found(family) if callable(found) else found
            packed = [socket.inet_pton(family, it) for it in found if family_of(it) == family]
            flags = 0x8180 if name in self.records else 0x8183
            server.sendto(query[:2] + struct.pack(">5H", flags, 1, len(packed), 0, 0) +
                          query[12:end + 5] +
                          b"".join(b"\xc0\x0c" + kind + struct.pack(">IH", 0, len(it)) + it
                                   for it in packed), client)

    def listen(self, address, port=0):
        listener = socket.create_server((address, port), family=family_of(address), backlog=1024)
        listener.settimeout(DEADLINE_S)
        self.sockets.append(listener)
        return listener

    def serve(self, handler, address, port=0):
        """Runs handler(stream) in a thread for each connection. Returns the port."""
        def accept():
            while True:
                in_background(handler, listener.accept()[0])

        listener = self.listen(address, port)
        listener.settimeout(None)
        in_background(accept)
        return listener.getsockname()[1]

    @staticmethod
    def resolving(directory, name_server=NAME_SERVER):
        """A prefix for a command, which then has this name server and `directory/hosts`."""
        (directory / "resolv.conf").write_text(f"nameserver {name_server}\nsearch corp.test\n")
        (directory / "hosts").write_text("127.0.0.1 localhost\n")
        return ["unshare", "--mount", "sh", "-ec",
                'for f in hosts resolv.conf; do mount --bind "$0/$f" /etc/$f; done; exec "$@"',
                directory]


@contextlib.contextmanager
def own_internet():
    with in_network():
        world = Internet()
        try:
            yield world
        finally:
            for it in world.sockets:
                close(it)


@pytest.fixture
def internet():
    with own_internet() as world:
        yield world


RULE, APPLY, APPLIED, REPORT = range(1, 5)
CONNECTED, DENIED, REFUSED, UNREACHABLE = range(4)
EVENTS = ["connected", "closed", "revoked", "denied host", "denied address", "denied site",
          "denied hidden", "denied malformed", "unresolved", "unreachable", "over limit",
          "bad request"]
Report = namedtuple("Report", "event port error sent received host address site")


def request(host, port, version=1):
    return struct.pack("<HH256s", version, port, host.encode())


class Gateway:
    def __init__(self, *options):
        self.temporary = tempfile.TemporaryDirectory(prefix="hutch-", dir="/tmp")
        self.directory = Path(self.temporary.name)
        self.path = self.directory / "socket"
        self.reports = []
        self.keeper, theirs = socket.socketpair()
        self.keeper.settimeout(DEADLINE_S)
        with theirs, socket.create_server(str(self.path), family=socket.AF_UNIX,
                                          backlog=1024) as listener:
            self.process = subprocess.Popen(
                [*Internet.resolving(self.directory), BUILD / "hutch-gateway", *options],
                stdin=theirs, stdout=listener)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.keeper.close()
        try:
            assert self.process.wait(DEADLINE_S) == 0
        finally:
            self.process.kill()
            self.temporary.cleanup()

    def _read_frame(self):
        kind, length = struct.unpack("<II", read_exactly(self.keeper, 8))
        payload = read_exactly(self.keeper, length)
        if kind == REPORT:
            event, *numbers = struct.unpack_from("<3I2Q", payload)
            self.reports.append(Report(EVENTS[event], *numbers,
                                       *payload[28:-1].decode().split("\0")))
        return kind

    def allow(self, *rules):
        for kind, payload in [*((RULE, rule.encode()) for rule in rules), (APPLY, b"")]:
            self.keeper.sendall(struct.pack("<II", kind, len(payload)) + payload)
        while self._read_frame() != APPLIED:
            pass

    def next_report(self):
        while not self.reports:
            self._read_frame()
        return self.reports.pop(0)

    def next_end(self):
        while (report := self.next_report()).event == "connected":
            pass
        return report

    def stream(self, first_bytes=b""):
        stream = socket.socket(socket.AF_UNIX)
        stream.connect(str(self.path))
        stream.settimeout(DEADLINE_S)
        if first_bytes:
            stream.sendall(first_bytes)
        return stream

    def verdict(self, host, port):
        with self.stream(request(host, port)) as stream:
            return read_exactly(stream, 1)[0]

    def connect(self, host, port):
        stream = self.stream(request(host, port))
        assert read_exactly(stream, 1)[0] == CONNECTED, self.next_end()
        return stream


@pytest.fixture
def gateway(internet):
    with Gateway() as it:
        yield it
