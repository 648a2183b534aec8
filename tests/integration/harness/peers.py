"""The programs of tests/peers: each end of the agent's protocol as a plain process."""

import contextlib
import socket
import subprocess
import tempfile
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


class Peer(Listener):
    """A process whose standard input is the listener."""

    def stop(self):
        """Returns whether it was still running."""
        survived = self.process.poll() is None
        self.process.kill()
        self.process.communicate()
        self.close()
        return survived


class LocalAgent(Peer, Client):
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
    assert agent.stop(), "the agent has died"


@pytest.fixture
def liar():
    """A listener whose connections say whatever the test likes."""
    with contextlib.closing(Listener()) as listener:
        listener.socket.settimeout(DEADLINE_S)
        yield listener
