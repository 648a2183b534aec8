"""A client of the guest's agent, written from docs/agent.md. It shares no code with hutch."""

import enum
import os
import socket
import struct
from dataclasses import dataclass

from harness.monitor import DEADLINE_S

PORT = 1024
MAGIC = b"htch"
PAYLOAD_MAX = 128 * 1024


class Frame(enum.IntEnum):
    ARGUMENT, VARIABLE, DIRECTORY, TERMINAL, EXEC = range(1, 6)
    USER, ASSIGN, SHUT_DOWN, MAKE_DIRECTORY, TIME_LIMIT, WATCH_LIMITS = range(6, 12)
    COPY_IN, COPY_OUT, PRELOAD = range(12, 15)
    MOUNTS = 20
    STDIN, CLOSE, SIGNAL, RESIZE, KILL = range(32, 37)
    HELLO, STARTED, CREDIT, STDOUT, STDERR, SCREEN, LIMITS = range(128, 135)
    CHANGE = 148
    EXITED, KILLED, FAILED = range(160, 163)


class Tree(enum.IntEnum):
    DIRECTORY, FILE, SYMLINK, HARD_LINK, SPECIAL, DATA, HOLE, END = range(40, 48)


class Limit(enum.IntFlag):
    MEMORY, DISK, PROCESSES = 1, 2, 4


def words(*values):
    return struct.pack(f"<{len(values)}I", *values)


def frame(kind, payload=b""):
    return words(kind, len(payload)) + payload


def entry(kind, name=b"", link=None, mode=0o755, nanoseconds=0):
    text = name if link is None else name + b"\0" + os.fsencode(link)
    return frame(kind, struct.pack("<IQI", mode, 1, nanoseconds) + text)


def dial(uds_path, port=PORT):
    """A socket connected to a guest's vsock port, or None if nothing listens there."""
    stream = socket.socket(socket.AF_UNIX)
    line = b""
    try:
        stream.connect(os.fspath(uds_path))
        stream.settimeout(DEADLINE_S)
        stream.sendall(b"CONNECT %d\n" % port)
        while not line.endswith(b"\n") and (byte := stream.recv(1)):
            line += byte
    except ConnectionError:
        pass
    finally:
        if not line:
            stream.close()
    assert not line or line.startswith(b"OK "), f"CONNECT was answered with {line!r}"
    return stream if line else None


@dataclass
class Result:
    status: int  # as a shell's: 128 + N for a signal, and 125 to 127 with a `failure`
    stdout: bytes
    stderr: bytes
    screen: bytes
    failure: str
    out_of_memory: bool
    limits: Limit  # None unless they were watched

    @property
    def text(self):
        """Standard output as a string, stripped."""
        return self.stdout.decode().strip()


class Session:
    """One command, on a connected socket of its own."""

    def __init__(self, stream):
        self.socket = stream
        self.reader = stream.makefile("rb")
        self.output = {kind: bytearray() for kind in (Frame.STDOUT, Frame.STDERR, Frame.SCREEN)}
        self.credit = 0
        self.pid = self.result = self.limits = None
        kind, payload = self.receive()
        assert (kind, payload[:4]) == (Frame.HELLO, MAGIC)
        (self.version,) = struct.unpack_from("<I", payload, 4)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.reader.close()
        self.socket.close()

    def send(self, kind, payload=b""):
        self.socket.sendall(frame(kind, payload))

    def _read(self, length):
        data = self.reader.read(length)
        assert len(data) == length, "the connection to the agent ended"
        return data

    def receive(self):
        kind, length = struct.unpack("<2I", self._read(8))
        assert length <= PAYLOAD_MAX
        return Frame(kind), self._read(length)

    def _finish(self, status, failure="", out_of_memory=False):
        self.result = Result(status, *map(bytes, self.output.values()), failure, out_of_memory,
                             self.limits)

    def step(self):
        """Takes in one frame."""
        kind, payload = self.receive()
        if kind in self.output:
            self.output[kind] += payload
            return
        (word,) = struct.unpack_from("<I", payload)
        if kind == Frame.STARTED:
            self.pid = word
        elif kind == Frame.CREDIT:
            self.credit += word
        elif kind == Frame.LIMITS:
            self.limits = Limit(word)
        elif kind == Frame.EXITED:
            self._finish(word)
        elif kind == Frame.KILLED:
            self._finish(128 + word, out_of_memory=payload[4:8] == words(1))
        else:
            assert kind == Frame.FAILED
            self._finish(word, failure=payload[4:].decode(errors="replace"))

    def start(self, argv, env=None, cwd=None, terminal=None, user=None, watch_limits=False):
        """`terminal` is (rows, columns, a bit for each standard stream)."""
        frames = [frame(Frame.ARGUMENT, os.fsencode(argument)) for argument in argv]
        for name, value in (env or {}).items():
            frames.append(frame(Frame.VARIABLE, os.fsencode(f"{name}={value}")))
        if cwd:
            frames.append(frame(Frame.DIRECTORY, os.fsencode(cwd)))
        if terminal:
            frames.append(frame(Frame.TERMINAL, words(*terminal)))
        if user:
            frames.append(frame(Frame.USER, user.encode()))
        if watch_limits:
            frames.append(frame(Frame.WATCH_LIMITS))
        self.socket.sendall(b"".join(frames) + frame(Frame.EXEC))
        while not self.pid and not self.result:
            self.step()
        return self

    def write(self, data):
        """Sends input as credit allows, until all is sent or the command has ended."""
        data = memoryview(data)
        while data and not self.result:
            if length := min(len(data), self.credit, PAYLOAD_MAX):
                self.send(Frame.STDIN, bytes(data[:length]))
                self.credit -= length
                data = data[length:]
            else:
                self.step()

    def close_input(self):
        self.send(Frame.CLOSE, words(0))

    def signal(self, number):
        self.send(Frame.SIGNAL, words(number))

    def wait_for(self, data):
        """Waits until these bytes have come out, on any of the outputs."""
        while not any(data in output for output in self.output.values()):
            assert not self.result, f"the command ended without {data!r}: {self.result}"
            self.step()

    def wait(self):
        while not self.result:
            self.step()
        return self.result

    def communicate(self, input=b""):
        self.write(input)
        self.close_input()
        return self.wait()


class Client:
    """Runs commands, for a subclass whose session() gives a new Session."""

    def spawn(self, command, **options):
        """Starts a shell command, or a list of arguments. Returns its Session, to close."""
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        return self.session().start(argv, **options)

    def request(self, kind, payload=b""):
        """Makes a request that is no command. Returns a Result."""
        with self.session() as session:
            session.send(kind, payload)
            return session.wait()

    def run(self, command, input=b"", **options):
        """Returns a Result, with `status`, `stdout` and `stderr`."""
        with self.spawn(command, **options) as session:
            return session.communicate(input)
