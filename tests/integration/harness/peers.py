"""The agent as a plain process of this host, and terminals to run its clients on."""

import contextlib
import fcntl
import os
import pty
import select
import socket
import struct
import subprocess
import tempfile
import termios
from pathlib import Path

import pytest

from harness.agent import Client, Session
from harness.monitor import BUILD, DEADLINE_S

COPY = BUILD / "tests/peers/copy"
RELAY = BUILD / "tests/peers/relay"


class Listener:
    def __init__(self):
        self.directory = tempfile.TemporaryDirectory(prefix="hutch-", dir="/tmp")
        self.path = Path(self.directory.name) / "socket"
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.bind(str(self.path))
        self.socket.listen(128)

    def close(self):
        self.socket.close()
        self.directory.cleanup()


class LocalAgent(Listener, Client):
    def __init__(self, *wrapper):
        super().__init__()
        # A shell that runs the tests in the background ignores some signals, which is inherited.
        self.process = subprocess.Popen(
            [*wrapper, "env", "--default-signal", BUILD / "tests/peers/agent"],
            stdin=self.socket, cwd=self.directory.name)

    def session(self):
        stream = socket.socket(socket.AF_UNIX)
        stream.connect(str(self.path))
        stream.settimeout(DEADLINE_S)
        return Session(stream)


@pytest.fixture
def local_agent():
    agent = LocalAgent()
    yield agent
    survived = agent.process.poll() is None
    agent.process.kill()
    agent.process.wait()
    agent.close()
    assert survived, "the agent has died"


@pytest.fixture
def liar():
    """A listener whose connections say whatever the test likes."""
    with contextlib.closing(Listener()) as listener:
        listener.socket.settimeout(DEADLINE_S)
        yield listener


class Terminal:
    """A pseudo-terminal, as the person at it sees it."""

    def __init__(self, rows=24, columns=80):
        self.master, self.slave = pty.openpty()
        self.screen = b""
        self.process = None
        self.resize(rows, columns)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.process:
            self.process.kill()
            self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def start(self, *argv, **popen):
        streams = dict(stdin=self.slave, stdout=self.slave, stderr=self.slave)
        self.process = subprocess.Popen(["setsid", "--ctty", *argv], **streams | popen)
        return self.process

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    @property
    def modes(self):
        return termios.tcgetattr(self.slave)

    def type(self, keys):
        os.write(self.master, keys)

    def wait_for(self, text):
        while text not in self.screen:
            assert select.select([self.master], [], [], DEADLINE_S)[0], f"{self.screen!r}"
            self.screen += os.read(self.master, 65536)
